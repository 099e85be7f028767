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
ABSURD = 5.0  # times the most that may be corrected; such a value is an error code, however often it comes
SLIPS = (-3, -2, -1, 1, 2, 3)
SCALE_RATE, TAIL_RATE = 0.05, 0.06  # how fast the interval follows the errors' size, and its own misses
MIN_SCALE, MIN_Z, MAX_Z = 0.05, 1.5, 4.0
MISSES = 0.05
TRAINING_WORTH = 4
MAX_WALK = 4.0  # times its first variance, however long no reference has come
LASTING_ROWS = 50  # a part with a longer memory counts as bias


class Comparison(NamedTuple):
    time: int  # of the sample
    from_analyser: bool
    value: float
    raw: float
    terms: Floats


class FilterState(NamedTuple):
    mean: Floats
    covariance: Floats
    time: int | None = None  # of the newest sample in it
    scale: float = 1.0  # of the real errors' variance to the filter's
    z: float = 1.96  # standard errors that hold 95% of them
    bias: float = 0.0
    references: int = 0
    wild: float = 0.0  # the newest error, if it was beyond belief
    wild_since: int = 0  # the first of an unbroken run of those
    agreed_since: int = 0  # and of those that agree with the newest
    disputed: bool = False  # wild errors stand unexplained, or have not yet been caught up with


class CorrectionLimits(NamedTuple):
    step: float
    total: float
    calibration: int  # how long an analyser may read wildly without meaning it


class ErrorFilter:
    def __init__(self, drift: Drift, terms: int, period: int, reins: CorrectionLimits) -> None:
        parts = [drift.lasting, *drift.passing]
        self._noise, self._reins, self._levels = drift.noise, reins, len(parts)
        self._variance = np.array([part.variance for part in parts] + [drift.lasting.variance] * terms)
        self._memory = np.array([math.inf] + [part.memory for part in drift.passing] + [drift.weights_memory] * terms)
        self._walk, self._lasting = drift.lasting.variance / drift.lasting.memory, self._memory > LASTING_ROWS * period
        self.terms = terms
        self.start = FilterState(np.zeros(len(self._variance)), np.diag(self._variance))

    def expect(self, belief: FilterState, times: Ints, terms: Floats) -> tuple[Floats, Floats]:
        """The error, and half its 95% interval, at each of `times`."""
        assert belief.time is not None
        elapsed, loads = np.abs(times - belief.time), np.hstack((np.ones((len(times), self._levels)), terms))
        kept = loads * np.exp(elapsed[:, None] / -self._memory)
        variance = ((kept @ (belief.covariance - self.start.covariance)) * kept).sum(axis=1) + loads**2 @ self._variance
        variance += self._walked(belief, elapsed) + self._noise
        return kept @ belief.mean, belief.z * np.sqrt(belief.scale * variance)

    def fold(self, belief: FilterState, seen: Comparison) -> tuple[FilterState, Judgement, float]:
        """The belief with one more reference in it; what was made of that; and the error that had been expected."""
        elapsed = 0 if belief.time is None else seen.time - belief.time
        kept, loads = np.exp(elapsed / -self._memory), np.concatenate((np.ones(self._levels), seen.terms))
        mean = belief.mean * kept
        covariance = (belief.covariance - self.start.covariance) * kept * kept[:, None] + self.start.covariance
        covariance[0, 0] += self._walked(belief, elapsed)
        expected, variance = float(loads @ mean), float(loads @ covariance @ loads) + self._noise
        surprise, sd = seen.value - seen.raw - expected, math.sqrt(max(belief.scale, 1) * variance)
        if wild := abs(surprise) > BELIEVABLE * sd:
            belief, borne_out = self._doubt(belief, seen, surprise, sd)
            if not borne_out:
                return belief, "doubted", expected
            # The plant has changed in a way that training never showed, so the bias is unknown again.
            covariance[0, 0] += (unknown := min(abs(surprise), self._reins.total) ** 2)
            variance += unknown
        link, step = covariance @ loads, abs(surprise) * (1 - self._noise / variance)
        discount = max(1.0, 0.0 if wild else abs(surprise) / sd / FULL_WEIGHT, step / self._reins.step)
        mean = mean + link * (surprise / variance / discount)
        covariance -= np.outer(link, link) / (variance * discount)
        left = (surprise - math.copysign(step / discount, surprise)) * wild
        scale, z = (belief.scale, belief.z) if wild else _calibrated(belief, surprise**2 / variance)
        bias = float(loads @ (mean * self._lasting))
        new = FilterState(
            mean, covariance, seen.time, scale, z, bias, belief.references + 1, left, *belief[-3:-1], wild
        )
        return new, "limited" if discount > 1 else "used", expected

    def refold(self, belief: FilterState, comparisons: Sequence[Comparison]) -> FilterState:
        for seen in comparisons:
            belief = self.fold(belief, seen)[0]
        return belief

    def _doubt(self, belief: FilterState, seen: Comparison, surprise: float, sd: float) -> tuple[FilterState, bool]:
        """Note a wild error, and say whether those before it bear it out."""
        agrees, wait = abs(surprise - belief.wild) < AGREEING * abs(belief.wild), self._reins.calibration
        since, agreed = belief.wild_since if belief.wild else seen.time, belief.agreed_since if agrees else seen.time
        if seen.from_analyser:
            agrees, disputed = agrees and seen.time - agreed >= wait, seen.time - since >= wait
        else:  # one misplaced decimal point is no reason to doubt the sensor
            slip = any(abs(seen.value * 10**power - seen.value + surprise) < FULL_WEIGHT * sd for power in SLIPS)
            disputed = bool(belief.wild) or not slip
        noted = belief._replace(wild=surprise, wild_since=since, agreed_since=agreed, disputed=disputed)
        return noted, agrees and abs(seen.value - seen.raw) < ABSURD * self._reins.total

    def _walked(self, belief: FilterState, elapsed: Ints | int) -> Floats:
        room = max(MAX_WALK * self._variance[0] - belief.covariance[0, 0], 0)
        walked: Floats = np.minimum(self._walk * elapsed, room)
        return walked


def _calibrated(belief: FilterState, squared: float) -> tuple[float, float]:
    """Each miss widens the interval by as much as nineteen hits narrow it, so it misses one time in twenty."""
    missed = squared > belief.z**2 * belief.scale
    # At first it widens faster: training's scale is worth only a few references from the plant as it now is.
    rate = max(SCALE_RATE, 1 / (belief.references + TRAINING_WORTH)) if squared > belief.scale else SCALE_RATE
    scale = belief.scale + rate * (min(squared, FULL_WEIGHT**2 * belief.scale) - belief.scale)
    return max(scale, MIN_SCALE), min(max(belief.z * math.exp(TAIL_RATE * (missed - MISSES)), MIN_Z), MAX_Z)
