"""The least dose that keeps the forecast inside the limit.

The forecast holds the dose where it is, and the dose acts only through the linear signed member. So a step in the dose
adds its step response to the forecast, and each lead gives a least step in closed form. The largest of those is
advised, and all is worked out anew for the next estimate, as in dynamic matrix control (Cutler and Ramaker, 1980).
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError, choose_from
from softsense.sensor.advice.response import dose_step_response
from softsense.sensor.advice.settings import AdviceSettings
from softsense.sensor.estimates import Advice, AdviceState, Estimates, Quality
from softsense.sensor.limit.averages import Averages
from softsense.sensor.limit.watch import LimitWatch, with_forecast
from softsense.sensor.row_pipeline import Model
from softsense.sensor.spec import Feature, Spec
from softsense.times import MINUTE, format_duration

MIN_RESPONSE = 0.5  # of the settled one; a dose that fixed an earlier lead would overshoot by more than it fixes
ROLLING_ENDS = 12  # of a rolling average that are checked, from the first lead that the dose affects to its length
NEXT_PERIOD_LEADS = 3  # The next hour or day counts from this many times that first lead before it starts.


class DoseReader:
    """A `Model` with one more output: the newest row of the dose."""

    def __init__(self, model: Model, dose: Feature) -> None:
        self._model = model
        self.features: Sequence[Feature] = (*model.features, dose)
        self.terms = model.terms
        self.outputs = model.outputs + 1
        self.typical = model.typical

    def __call__(self, features: Floats) -> Floats:
        return np.hstack((self._model(features[:, :-1]), features[:, -1:]))

    def fresh(self) -> "DoseReader":
        return DoseReader(self._model.fresh(), self.features[-1])


class Advisor:
    """Follows one sensor's estimates, which are `step` apart. It raises `InputError` if the model cannot advise."""

    def __init__(
        self, settings: AdviceSettings, limit: LimitWatch, spec: Spec, model: Model, leads: Sequence[int], step: int
    ) -> None:
        _check_gain(spec, settings.input)
        self._settings = settings
        self._limit = limit
        self._step = step
        self._max_move = settings.rate * step / MINUTE
        self._standard_errors = NormalDist().inv_cdf(settings.confidence)
        self._last_dose = np.nan

        all_leads = np.arange(0, spec.look_back + 1, spec.grid.period)
        response = dose_step_response(model, settings.input, all_leads.tolist())
        self._helping = -limit.settings.sign * np.sign(response[-1])  # 1 where more dose moves away from the limit
        response = np.abs(response)
        first_affected = int(all_leads[np.argmax(response >= MIN_RESPONSE * response[-1])])
        _check_leads(spec, leads, first_affected, settings.input)

        # These have an entry for now, and one for each lead.
        path_leads = np.array([0, *leads])
        self._is_affected = path_leads >= first_affected
        self._first_affected = int(path_leads[self._is_affected][0])
        self._response = np.interp(path_leads, all_leads, response)
        # What the moves after this one can still do for a lead, if the dose then goes on at its rate limit.
        times_left = [np.arange(self._first_affected, lead, step) for lead in path_leads]
        later_responses = np.array([np.interp(times, all_leads, response).sum() for times in times_left])
        self._later_moves = self._max_move * later_responses

    def advise(self, estimates: Estimates, present: Floats) -> Advice:
        """Take the estimates that the limit has just taken, with the (rows,) dose as it was measured."""
        assert estimates.forecast
        leads, path, variances = with_forecast(estimates)
        if self._limit.averages:
            times = estimates.time + self._limit.clock_shift
            steps = self._steps_for_average(self._limit.averages, times, leads, path, variances)
        else:
            excess = self._excess(path, variances) - self._later_moves
            steps = excess[:, self._is_affected] / self._response[self._is_affected]
        needed = present + self._helping * steps.max(axis=1)

        is_unfamiliar = estimates.forecast.is_unfamiliar[:, self._is_affected[1:]].any(axis=1)
        quality = np.maximum(estimates.quality, self._limit.best_quality)
        is_withheld = (quality != Quality.GOOD) | is_unfamiliar | ~np.isfinite(needed)
        bounded = np.clip(needed, self._settings.low, self._settings.high)
        dose = self._rate_limited(bounded, present, is_withheld)
        state = np.where(self._helping * (bounded - dose) > 0, AdviceState.AT_RATE_LIMIT, AdviceState.ADVISED)
        state[self._helping * (needed - bounded) > 0] = AdviceState.AT_BOUND
        state[is_withheld] = AdviceState.WITHHELD
        return Advice(state=state, dose=dose, present=present)

    def _excess(self, values: Floats, variances: Floats) -> Floats:
        """Give how far past the limit the values may be, at the stated confidence."""
        limit = self._limit.settings
        excess: Floats = limit.sign * (values - limit.level) + self._standard_errors * np.sqrt(variances)
        return excess

    def _steps_for_average(
        self, averages: Averages, times: Ints, leads: Ints, path: Floats, variances: Floats
    ) -> Floats:
        """Give the (rows, ends) lasting steps that would each bring one coming average to the limit."""
        ends = self._ends(averages, times)
        held = averages.project(times, leads, path, ends)
        response = averages.project(times, leads, path + self._response, ends).average - held.average
        future_share = held.future_count / (held.past_count + held.future_count)
        variance = variances[:, :1] + future_share**2 * (variances[:, -1:] - variances[:, :1])
        steps: Floats = self._excess(held.average, variance) / response
        return steps

    def _ends(self, averages: Averages, times: Ints) -> Ints:
        """Give the (rows, ends) leads at which those averages end that the dose can still affect."""
        length = self._limit.settings.average or 0
        if self._limit.settings.rolling:
            spread_out = np.geomspace(self._first_affected, self._first_affected + length, ROLLING_ENDS)
            ends = np.broadcast_to(spread_out.round().astype(np.int64), (len(times), ROLLING_ENDS))
        else:
            reached = times[:, None] + self._first_affected * np.array([1, NEXT_PERIOD_LEADS])
            ends = averages.window_start(reached) + length - times[:, None]
        return ends // self._step * self._step

    def _rate_limited(self, wanted: Floats, present: Floats, is_withheld: Bools) -> Floats:
        """Move at most at the rate limit, and stay within a minute's move of the present dose.

        Moves start from the last advice, since a valve takes a while to follow. The bounds have the last word.
        """
        settings = self._settings
        reach = max(settings.rate, self._max_move)
        doses = np.full(len(wanted), np.nan)
        for row, (dose, measured) in enumerate(zip(wanted.tolist(), present.tolist(), strict=True)):
            if not is_withheld[row]:
                last = measured if np.isnan(self._last_dose) else self._last_dose
                dose = min(max(dose, last - self._max_move), last + self._max_move)
                dose = min(max(dose, measured - reach), measured + reach)
                doses[row] = min(max(dose, settings.low), settings.high)
            self._last_dose = doses[row]
        return doses


def _check_gain(spec: Spec, tag: str) -> None:
    doses = [dose.tag for dose in spec.doses]
    if tag not in doses:
        remedy = choose_from(doses, tag) if doses else "train it again with --manipulated for that tag"
        raise InputError(f"advice.input is {tag!r}, which is no manipulated input of the model; {remedy}")
    if refusal := spec.hidden_gain(tag):
        raise InputError(f"the model can give no advice. {refusal}")


def _check_leads(spec: Spec, leads: Sequence[int], first_affected: int, tag: str) -> None:
    if leads and max(leads) >= first_affected:
        return
    # Twice as far leaves room for a new fit to find the dose a little slower.
    remedy = f"train it again with --ahead {format_duration(2 * first_affected)}"
    if spec.forecast and spec.forecast.ahead >= first_affected:
        remedy = "add a lead at least that long to leads"
    raise InputError(
        f"advice needs a forecast of at least {format_duration(first_affected)}, "
        f"the time that {tag!r} takes to act; {remedy}"
    )
