"""A Kalman filter of the model's error: what references say of it, and how sure that is at any later time.

The error is a sum of parts that training measured: a lasting bias, parts that pass at different speeds, and small
changes to the output weights. Each has its own memory, so the gain suits a reference a second or one a week.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.sensor.spec import Drift

Judgement = Literal["used", "limited", "doubted"]

# In standard errors. Up to the first a reference counts in full, and beyond the second not until others bear it out.
FULL_WEIGHT, BELIEVABLE = 3.0, 6.0
AGREEING = 0.5  # two wild errors bear each other out when they differ by less than this share
SCALE_RATE, TAIL_RATE = 0.05, 0.06  # how fast the interval follows the errors' size, and its own misses
LEAST_SCALE, LEAST_Z, MOST_Z = 0.05, 1.5, 4.0
MISSES = 0.05
TRAINING_WORTH = 4
MOST_WALK = 4.0  # times its first variance, however long no reference has come
LASTING_ROWS = 50  # a part with a longer memory counts as bias


class Comparison(NamedTuple):
    time: int  # of the sample
    value: float
    error: float  # the reference less the raw estimate
    wait: int  # how long wild errors must agree before they are believed
    terms: Floats


class Belief(NamedTuple):
    mean: Floats
    covariance: Floats
    time: int | None = None  # of the newest sample in it
    scale: float = 1.0  # of the real errors' variance to the filter's
    z: float = 1.96  # standard errors that hold 95% of them
    bias: float = 0.0
    wild: float = 0.0  # the newest error, if it was beyond belief
    wild_since: int = 0
    shifted: bool = False  # wild errors have been borne out, and not yet caught up with
    references: int = 0


class Tracker:
    def __init__(self, drift: Drift, terms: int, period: int, max_step: float) -> None:
        parts = [drift.lasting, *drift.passing]
        self._noise, self._max_step, self._levels = drift.noise, max_step, len(parts)
        self._variance = np.array([part.variance for part in parts] + [drift.lasting.variance] * terms)
        self._memory = np.array([math.inf] + [part.memory for part in drift.passing] + [drift.weights_memory] * terms)
        self._walk, self._lasting = drift.lasting.variance / drift.lasting.memory, self._memory > LASTING_ROWS * period
        self.start = Belief(np.zeros(len(self._variance)), np.diag(self._variance))

    def expect(self, belief: Belief, times: Ints, terms: Floats) -> tuple[Floats, Floats]:
        """The error, and half its 95% interval, at each of `times`."""
        assert belief.time is not None
        elapsed, loads = np.abs(times - belief.time), np.hstack((np.ones((len(times), self._levels)), terms))
        kept = loads * np.exp(elapsed[:, None] / -self._memory)
        variance = ((kept @ (belief.covariance - self.start.covariance)) * kept).sum(axis=1) + loads**2 @ self._variance
        variance += self._walked(belief, elapsed) + self._noise
        return kept @ belief.mean, belief.z * np.sqrt(belief.scale * variance)

    def fold(self, belief: Belief, seen: Comparison) -> tuple[Belief, Judgement, float]:
        """The belief with one more reference in it; what was made of that; and the error that had been expected."""
        elapsed = 0 if belief.time is None else seen.time - belief.time
        kept, loads = np.exp(elapsed / -self._memory), np.concatenate((np.ones(self._levels), seen.terms))
        mean = belief.mean * kept
        covariance = (belief.covariance - self.start.covariance) * kept * kept[:, None] + self.start.covariance
        covariance[0, 0] += self._walked(belief, elapsed)
        expected, variance = float(loads @ mean), float(loads @ covariance @ loads) + self._noise
        surprise = seen.error - expected
        size = abs(surprise) / math.sqrt(max(belief.scale, 1) * variance)
        if wild := size > BELIEVABLE:
            agrees = abs(surprise - belief.wild) < AGREEING * abs(belief.wild)
            since = belief.wild_since if agrees else seen.time
            if not (agrees and seen.time - since >= seen.wait):
                return belief._replace(wild=surprise, wild_since=since), "doubted", expected
            # The plant has changed in a way that training never showed, so the bias is unknown again.
            covariance[0, 0] += surprise**2
            variance, belief = variance + surprise**2, belief._replace(wild_since=since)
        link = covariance @ loads
        step = abs(surprise) * (1 - self._noise / variance)
        discount = max(1.0, 0.0 if wild else size / FULL_WEIGHT, step / self._max_step)
        mean, covariance = (
            mean + link * (surprise / variance / discount),
            covariance - np.outer(link, link) / (variance * discount),
        )
        left = surprise - math.copysign(step / discount, surprise)
        scale, z = (belief.scale, belief.z) if wild else _calibrated(belief, surprise**2 / variance)
        bias, judgement = float(loads @ (mean * self._lasting)), "limited" if discount > 1 else "used"
        new = Belief(
            mean, covariance, seen.time, scale, z, bias, left * wild, belief.wild_since, wild, belief.references + 1
        )
        return new, judgement, expected  # type: ignore[return-value]

    def refold(self, belief: Belief, comparisons: Sequence[Comparison]) -> Belief:
        for seen in comparisons:
            belief = self.fold(belief, seen)[0]
        return belief

    def _walked(self, belief: Belief, elapsed: Ints | int) -> Floats:
        room = max(MOST_WALK * self._variance[0] - belief.covariance[0, 0], 0)
        walked: Floats = np.minimum(self._walk * elapsed, room)
        return walked


def _calibrated(belief: Belief, squared: float) -> tuple[float, float]:
    """Each miss widens the interval by as much as nineteen hits narrow it, so it misses one time in twenty."""
    missed = squared > belief.z**2 * belief.scale
    # At first it widens faster: training's scale is worth only a few references from the plant as it now is.
    rate = max(SCALE_RATE, 1 / (belief.references + TRAINING_WORTH)) if squared > belief.scale else SCALE_RATE
    scale = belief.scale + rate * (min(squared, FULL_WEIGHT**2 * belief.scale) - belief.scale)
    return max(scale, LEAST_SCALE), min(max(belief.z * math.exp(TAIL_RATE * (missed - MISSES)), LEAST_Z), MOST_Z)
