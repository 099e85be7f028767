"""The least dose that keeps the forecast inside the limit.

The forecast holds the dose where it is, and the dose acts only through the linear signed member. So a step in the dose
adds its step response to the forecast, and each lead gives a least step in closed form.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.advice.response import step_response
from softsense.sensor.advice.settings import AdviceSettings
from softsense.sensor.estimates import Advice, AdviceState, Estimates, Quality
from softsense.sensor.limit.settings import LimitSettings
from softsense.sensor.row_pipeline import Model
from softsense.sensor.spec import Z_95, Feature, Spec
from softsense.times import MINUTE, format_duration

MIN_RESPONSE = (
    0.5  # of the settled one. To fix an earlier lead would take a dose that overshoots by more than it fixes.
)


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
    """Gives the advice that goes with some estimates, which are `step` apart. It keeps no state."""

    def __init__(
        self, settings: AdviceSettings, limit: LimitSettings, spec: Spec, model: Model, leads: Sequence[int], step: int
    ) -> None:
        self._settings = settings
        self._limit = limit
        self._max_move = settings.rate * step / MINUTE
        self._standard_errors = NormalDist().inv_cdf(settings.confidence)
        signed = [member for member in spec.members if member.settings.get("kind") == "signed"]
        if not any(feature.tag == settings.input for member in signed for feature in member.features):
            raise InputError(f"advice needs a model that was trained with --manipulated for {settings.input!r}")
        *response, gain = step_response(model, settings.input, [*leads, spec.look_back])
        self._is_affected = np.abs(response) > MIN_RESPONSE * abs(gain)
        if not self._is_affected.any():
            raise InputError(f"advice needs a longer forecast; train with --ahead {format_duration(spec.look_back)}")
        self._response = np.abs(response)[self._is_affected]
        self._helping = -limit.sign * np.sign(gain)  # 1 where a higher dose moves the value away from the limit

    def advise(self, estimates: Estimates, present: Floats) -> Advice:
        forecast = estimates.forecast
        assert forecast
        value = forecast.value[:, self._is_affected]
        standard_error = (forecast.high[:, self._is_affected] - value) / Z_95
        excess = self._limit.sign * (value - self._limit.level) + self._standard_errors * standard_error
        needed = present + self._helping * (excess / self._response).max(axis=1)
        bounded = np.clip(needed, self._settings.low, self._settings.high)
        dose = np.clip(bounded, present - self._max_move, present + self._max_move)
        dose = np.clip(dose, self._settings.low, self._settings.high)
        state = np.where(self._helping * (needed - bounded) > 0, AdviceState.AT_BOUND, AdviceState.ADVISED)
        is_withheld = (estimates.quality != Quality.GOOD) | forecast.is_unfamiliar[:, self._is_affected].any(axis=1)
        state[is_withheld] = AdviceState.WITHHELD
        return Advice(state=state, dose=np.where(is_withheld, np.nan, dose), present=present)
