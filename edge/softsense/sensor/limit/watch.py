"""The pre-alarm and the alarm. The judged value is the estimate itself, or its average so far."""

from dataclasses import replace

import numpy as np

from softsense.arrays import Arrays, Bools, Floats, Ints
from softsense.errors import InputError
from softsense.sensor.estimates import Alarm, Estimates, LimitStatus, Quality
from softsense.sensor.limit.averages import Averages, SoFar
from softsense.sensor.limit.chance import chance_of_passing
from softsense.sensor.limit.settings import LimitSettings
from softsense.sensor.rows import carry_forward
from softsense.sensor.spec import Z_95, Spec
from softsense.times import format_duration

USUAL_HYSTERESIS = 0.25  # of the model's half interval: more than an estimate's jitter, and less than its error
MAX_USUAL_HYSTERESIS = 0.05  # of the limit, so that a model with a wide interval still lets an alarm end
PRE_ALARM_ENDS = 0.5  # of the chance that raises it


class LimitWatch:
    """Follows one sensor's estimates, which are `step` apart. It raises `InputError` if they are not for now."""

    def __init__(self, settings: LimitSettings, spec: Spec, step: int) -> None:
        if spec.horizon:  # Its alarm would end that long before the plant is back inside the limit.
            horizon = format_duration(spec.horizon)
            raise InputError(
                f"a limit needs an estimate for now, but the model only forecasts {horizon} ahead; "
                f"train it with --ahead {horizon} in place of --horizon"
            )
        self.settings = settings
        self._step = step
        self._noise = spec.drift.noise if spec.drift and not settings.average else 0.0
        usual_hysteresis = min(USUAL_HYSTERESIS * spec.output.interval, MAX_USUAL_HYSTERESIS * abs(settings.level))
        self._hysteresis = usual_hysteresis if settings.hysteresis is None else settings.hysteresis
        self.averages = Averages(settings, step) if settings.average else None
        self._is_raised = np.zeros(2, bool)  # the pre-alarm, and the alarm
        # A gateway knows these two things of the next estimates, and the sensor does not.
        self.clock_shift = 0  # the plant's clock less the sensor's
        self.best_quality = Quality.GOOD  # that they will be published with

    def update(self, estimates: Estimates, stopped: Bools) -> LimitStatus:
        """Take the next estimates, with the rows in which the plant was not running."""
        if self.best_quality == Quality.BAD:
            estimates = replace(estimates, value=np.full(len(estimates), np.nan), forecast=None)
        leads, path, variances = with_forecast(estimates)
        nothing = np.full(len(estimates), np.nan)
        so_far = SoFar(average=nothing, availability=nothing, good_share=nothing)
        judged = estimates.value
        projection = path[:, -1]
        allowance = nothing
        if self.averages:
            times = estimates.time + self.clock_shift
            is_good = np.maximum(estimates.quality, self.best_quality) == Quality.GOOD
            so_far = self.averages.add(times, estimates.value, is_good, stopped)
            judged = so_far.average
            projection, allowance = self._at_the_end(self.averages, times, leads, path)
            path, variances = _averaged(self.averages, times, leads, path, variances)

        chance = chance_of_passing(self._margin(path), variances, self._noise)
        return LimitStatus(
            state=self._states(judged, chance),
            chance=chance,
            average=so_far.average,
            availability=so_far.availability,
            good_share=so_far.good_share,
            projection=projection,
            allowance=allowance,
        )

    def export_state(self) -> Arrays:
        averages = self.averages.export_state() if self.averages else {}
        return {**averages, "limit": self._limit(), "raised": self._is_raised}

    def restore_state(self, state: Arrays, shift: int = 0) -> None:
        """Go on from an exported state, with its stamps moved by `shift`. What no longer applies is left out."""
        if self.averages:
            self.averages.restore_state(state, shift)
        if np.array_equal(state["limit"], self._limit()):
            self._is_raised = state["raised"]

    def _limit(self) -> Floats:
        return np.array([self.settings.sign, self.settings.level, self.settings.average or 0])

    def _margin(self, values: Floats) -> Floats:
        """Give how far the values are inside the limit."""
        return self.settings.sign * (self.settings.level - values)

    def _at_the_end(self, averages: Averages, times: Ints, leads: Ints, path: Floats) -> tuple[Floats, Floats]:
        """Give the projected average, and the level that the time until then may average without passing the limit.

        An average by the clock ends with its period, and a rolling one with the forecast.
        """
        if self.settings.rolling:
            remaining = np.full(len(times), max(leads[-1], self._step))
        else:
            remaining = (averages.window_start(times) + (self.settings.average or 0) - times) // self._step * self._step
        end = averages.project(times, leads, path, remaining[:, None])
        allowed_sum = self.settings.level * (end.past_count + end.future_count) - end.past_sum
        allowance = allowed_sum / np.where(end.future_count > 0, end.future_count, np.nan)
        return end.average[:, 0], allowance[:, 0]

    def _states(self, judged: Floats, chance: Floats) -> Ints:
        """Each alarm stays as it is until its value has clearly come back. Without an estimate, nothing is normal."""
        margin = self._margin(judged)
        raises = np.column_stack((chance >= self.settings.pre_alarm, margin < 0))
        ends = np.column_stack((chance < PRE_ALARM_ENDS * self.settings.pre_alarm, margin >= self._hysteresis))
        is_raised = carry_forward(self._is_raised, raises, raises | ends)[1:]
        self._is_raised = is_raised[-1].copy()

        states = np.where(is_raised[:, 0], Alarm.PRE_ALARM, Alarm.NORMAL)
        states[np.isnan(chance)] = Alarm.UNKNOWN
        states[is_raised[:, 1] & ~np.isnan(judged)] = Alarm.ALARM
        return states


def with_forecast(estimates: Estimates) -> tuple[Ints, Floats, Floats]:
    """Give the leads from 0 on, and the (rows, leads) values and variances at them."""
    leads = np.zeros(1, np.int64)
    values = estimates.value[:, None]
    highs = estimates.high[:, None]
    if estimates.forecast:
        leads = np.append(leads, estimates.forecast.leads)
        values = np.hstack((values, estimates.forecast.value))
        highs = np.hstack((highs, estimates.forecast.high))
    return leads, values, ((highs - values) / Z_95) ** 2


def _averaged(averages: Averages, times: Ints, leads: Ints, path: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Give the average at each lead, and its variance. The error for now is taken to be in all of the window."""
    ahead = averages.project(times, leads, path, np.broadcast_to(leads, path.shape))
    future_share = ahead.future_count / np.maximum(ahead.past_count + ahead.future_count, 1)
    return ahead.average, variances[:, :1] + future_share**2 * (variances - variances[:, :1])
