"""A Kalman filter of the model's error: what references say of it, and how sure that is at any later time.

The error is a sum of parts that training measured (`spec.Drift`). They are the elements of the state x:

    x[0]                a lasting bias, which is a random walk
    x[1 : levels]       parts that pass at different speeds, each a first-order Gauss-Markov process
    x[levels :]         small changes to the weights of the model's terms, which fade in the same way

A reference measures `value - raw = H x + noise`, where H is a 1 for each level and then the terms of that row. Over a
time dt, each part keeps the share F = exp(-dt / memory) of itself. So the gain suits a reference a second or one a
week, with no tuning. The symbols are the usual ones (Kalman, 1960): P is the covariance of x, R the noise's variance,
and S the variance of the innovation, which is the measured error less the predicted one.

Three things are added to the textbook filter. A large innovation counts for less, as in Huber's robust estimate. A
very large one is an outlier, and counts for nothing until others agree with it. And the interval is rescaled as
references come, so that it misses one in twenty.

The filter is slow to believe. Saying at once that a reference disagrees is the job of `evidence`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.sensor.correction.references import ReferenceStatus
from softsense.sensor.spec import Z_95, ErrorModel

# The first two are in standard errors of the innovation.
FULL_WEIGHT_LIMIT = 3.0  # Up to here a reference counts in full.
OUTLIER_LIMIT = 6.0  # Beyond this it does not count until another bears it out.
AGREEMENT = 0.5  # Two outliers bear each other out when they differ by less than this share.
ERROR_CODE_TOTALS = 5.0  # An error of this many times `max_total` is an error code, however often it comes.

MISS_RATE = 0.05  # of the 95% interval
SCALE_RATE = 0.05  # The interval follows the size of the last twenty innovations or so.
Z_RATE = 0.06  # One miss widens it by 6%.
MIN_SCALE = 0.05  # A run of lucky references must not close the interval.
MIN_Z = 1.5  # No usual distribution holds 95% in fewer standard errors than this,
MAX_Z = 4.0  # or needs many more than this.
TRAINING_WORTH = 4  # Training's scale is worth only this many references from the plant as it now is.

MAX_BIAS_VARIANCE = 4.0  # times its first variance, however long no reference has come
LASTING_ROWS = 50  # A part with a longer memory than this counts as bias.


class Comparison(NamedTuple):
    """A reference beside the raw estimate for its sample time."""

    time: int  # of the sample
    from_analyser: bool
    value: float
    raw: float
    terms: Floats  # (terms,) of that estimate


class FilterState(NamedTuple):
    """All that the filter has learned. Saved state holds the fields from `time` on, in this order."""

    mean: Floats  # x
    covariance: Floats  # P
    time: int | None = None  # of the newest sample that counted
    scale: float = 1.0  # the ratio of the real innovations' variance to S
    z: float = Z_95  # how many standard errors hold 95% of them
    bias: float = 0.0  # the error at `time` from x[0] and from every other part with a long memory
    references: int = 0  # how many have calibrated the interval
    outlier: float = 0.0  # what is left of the newest innovation, if it was an outlier
    agreed_since: int = 0  # the time of the first outlier in an unbroken run of those that agree with the newest


class Update(NamedTuple):
    state: FilterState
    status: ReferenceStatus  # used, limited or doubted
    predicted_error: float  # what the earlier references had led the filter to expect


class CorrectionLimits(NamedTuple):
    max_step: float  # what one reference may change, in the target's units
    max_total: float  # what all of them may
    longest_calibration: int  # how long an analyser may read wildly without meaning it


class ErrorFilter:
    """The filter's equations. It keeps no state: each method takes a `FilterState`, so the past can be replayed."""

    def __init__(
        self, drift: ErrorModel, terms: int, period: int, limits: CorrectionLimits, history: tuple[int, int] | None
    ) -> None:
        self._fitted_times = range(history[0], history[1] + 1) if history else range(0)
        levels = [drift.lasting, *drift.passing]
        self.terms = terms
        self._levels = len(levels)
        self._level_ones = np.ones(len(levels))
        self._limits = limits
        self._noise = drift.noise  # R
        self._variance = np.array([part.variance for part in levels] + [drift.lasting.variance] * terms)
        self._memory = np.array([math.inf] + [part.memory for part in drift.passing] + [drift.weights_memory] * terms)
        self._decay_rates = -1 / self._memory
        self._max_bias_variance = MAX_BIAS_VARIANCE * drift.lasting.variance
        self._bias_variance_rate = drift.lasting.variance / drift.lasting.memory
        self._is_lasting = (self._memory > LASTING_ROWS * period).astype(np.float64)
        self.initial_state = FilterState(mean=np.zeros(len(self._variance)), covariance=np.diag(self._variance))

    def predict(self, state: FilterState, times: Ints, terms: Floats) -> tuple[Floats, Floats]:
        """Give the model's error, and half its 95% interval, at (rows,) times with these (rows, terms)."""
        assert state.time is not None
        elapsed = np.abs(times - state.time)
        H = np.empty((len(times), len(self._variance)))
        H[:, : self._levels] = 1
        H[:, self._levels :] = terms
        HF = H * np.exp(elapsed[:, None] * self._decay_rates)
        # As in `_time_update`, P returns to its initial value as fast as x fades.
        learned = state.covariance - self.initial_state.covariance
        variance = np.add.reduce(HF.dot(learned) * HF, axis=1) + (H * H).dot(self._variance)
        variance += np.minimum(self._bias_variance_rate * elapsed, self._room_for_bias(state)) + self._noise
        return HF.dot(state.mean), state.z * math.sqrt(state.scale) * np.sqrt(variance)

    def update(self, state: FilterState, comparison: Comparison) -> Update:
        """Take one more reference into the state. It must be no older than those that are in it."""
        x, P = self._time_update(state, comparison.time)
        H = np.concatenate((self._level_ones, comparison.terms))
        predicted_error = float(H.dot(x))
        cross_covariance = P.dot(H)
        S = float(H.dot(cross_covariance)) + self._noise
        innovation = comparison.value - comparison.raw - predicted_error
        standard_error = math.sqrt(max(state.scale, 1) * S)

        is_outlier = abs(innovation) > OUTLIER_LIMIT * standard_error
        if is_outlier:
            is_borne_out = self._is_borne_out(state, comparison, innovation)
            agreed_since = state.agreed_since if _agrees(state, innovation) else comparison.time
            state = state._replace(outlier=innovation, agreed_since=agreed_since)
            if not is_borne_out:
                return Update(state, ReferenceStatus.DOUBTED, predicted_error)
            # The plant has changed in a way that training never showed, so the bias is unknown again.
            unknown_bias = min(abs(innovation), self._limits.max_total) ** 2
            P[0, 0] += unknown_bias
            cross_covariance[0] += unknown_bias
            S += unknown_bias

        # The gain is K = P H' / S, divided by a discount where the innovation or the step would be too large.
        full_step = abs(innovation) * (1 - self._noise / S)
        discount = max(1.0, full_step / self._limits.max_step)
        if not is_outlier:
            discount = max(discount, abs(innovation) / standard_error / FULL_WEIGHT_LIMIT)
        x = x + cross_covariance * (innovation / S / discount)
        P -= cross_covariance[:, None] * cross_covariance / (S * discount)

        outlier = innovation - math.copysign(full_step / discount, innovation) if is_outlier else 0.0
        calibration = state.scale, state.z, state.references
        # An error on a row that the model has seen flatters it.
        if not is_outlier and comparison.time not in self._fitted_times:
            calibration = _calibrated_interval(state, innovation**2 / S)
        scale, z, references = calibration
        state = FilterState(
            mean=x,
            covariance=P,
            time=comparison.time,
            scale=scale,
            z=z,
            bias=float(H.dot(x * self._is_lasting)),
            references=references,
            outlier=outlier,
            agreed_since=state.agreed_since,
        )
        return Update(state, ReferenceStatus.LIMITED if discount > 1 else ReferenceStatus.USED, predicted_error)

    def replay(self, state: FilterState, comparisons: Sequence[Comparison]) -> FilterState:
        for comparison in comparisons:
            state = self.update(state, comparison).state
        return state

    def _time_update(self, state: FilterState, time: int) -> tuple[Floats, Floats]:
        """Give x and P at a later time. The process noise is what takes each fading part back to its first variance."""
        elapsed = 0 if state.time is None else time - state.time
        F = np.exp(elapsed * self._decay_rates)
        initial = self.initial_state.covariance
        P = (state.covariance - initial) * (F * F[:, None]) + initial
        P[0, 0] += min(self._bias_variance_rate * elapsed, self._room_for_bias(state))
        return state.mean * F, P

    def _room_for_bias(self, state: FilterState) -> float:
        """Give the variance that the lasting bias may still gain."""
        variance: float = state.covariance.item(0)
        return max(self._max_bias_variance - variance, 0.0)

    def _is_borne_out(self, state: FilterState, comparison: Comparison, innovation: float) -> bool:
        """Tell whether the outliers before this one bear it out. An analyser's must agree for longer than span gas."""
        if not _agrees(state, innovation):
            return False
        if comparison.from_analyser and comparison.time - state.agreed_since < self._limits.longest_calibration:
            return False
        return abs(comparison.value - comparison.raw) < ERROR_CODE_TOTALS * self._limits.max_total


def _agrees(state: FilterState, innovation: float) -> bool:
    """Tell whether an innovation is much like the outlier just before it, if there was one."""
    return abs(innovation - state.outlier) < AGREEMENT * abs(state.outlier)


def _calibrated_interval(state: FilterState, normalised_square: float) -> tuple[float, float, int]:
    """Give `scale`, `z` and `references` after one more innovation, which comes as its square over S.

    `scale` is a moving mean of those squares. `z` follows the misses: each one widens the interval by as much as
    nineteen hits narrow it, as in adaptive conformal inference (Gibbs and Candès, 2021).
    """
    rate = SCALE_RATE
    if normalised_square > state.scale:  # At first it widens faster.
        rate = max(SCALE_RATE, 1 / (state.references + TRAINING_WORTH))
    limited_square = min(normalised_square, FULL_WEIGHT_LIMIT**2 * state.scale)
    scale = state.scale + rate * (limited_square - state.scale)

    missed = normalised_square > state.z**2 * state.scale
    z = state.z * math.exp(Z_RATE * (missed - MISS_RATE))
    return max(scale, MIN_SCALE), min(max(z, MIN_Z), MAX_Z), state.references + 1
