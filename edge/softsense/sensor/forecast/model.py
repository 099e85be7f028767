"""The raw forecast: the same model on windows that have slid forward, and a trend."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.row_pipeline import ESTIMATE, Model
from softsense.sensor.spec import Feature, Forecasting, Spec
from softsense.times import format_duration

MAX_PATH_LEADS = 30  # More would cost a gateway more, and draw the same line.


def path_leads(spec: Spec) -> tuple[int, ...]:
    """Give the leads of a model's usual path: every row ahead, or evenly spread ones that end with the last."""
    if spec.forecast is None:
        return ()
    period = spec.grid.period
    rows = spec.forecast.ahead // period
    stride = -(-rows // MAX_PATH_LEADS)
    return (*range(stride * period, spec.forecast.ahead, stride * period), spec.forecast.ahead)


def checked_leads(spec: Spec, leads: Sequence[int]) -> tuple[int, ...]:
    """Give these leads once each and in order, or raise `InputError` if the model cannot forecast one."""
    ahead = spec.forecast.ahead if spec.forecast else 0
    for lead in leads:
        if not ahead:
            raise InputError(f"the model does not forecast; train it with --ahead {format_duration(lead)}")
        if not 0 < lead <= ahead or lead % spec.grid.period:
            raise InputError(
                f"the model cannot forecast {format_duration(lead)} ahead; give a whole number of its "
                f"{format_duration(spec.grid.period)} rows, up to {format_duration(ahead)}"
            )
    return tuple(sorted(set(map(int, leads))))


def slid(features: Sequence[Feature], lead: int) -> list[Feature]:
    """Give the same windows as they will be after a lead. A negative delay is a time that is still to come."""
    return [Feature(feature.tag, feature.delay - lead, feature.width) for feature in features]


def at_leads(forecast: Forecasting, by_learned_lead: Floats, leads: Sequence[int]) -> Floats:
    """Interpolate (learned leads, columns) figures, which are 0 for now, to (leads, columns)."""
    learned = [0, *(entry.lead for entry in forecast.leads)]
    return np.transpose([np.interp(leads, learned, [0, *column]) for column in by_learned_lead.T])


class ForecastModel:
    """A `Model` whose outputs are those of `model` for now, and then the same again for each of the `leads`.

    It reads the trend's windows even with no lead, so that an estimate's quality does not depend on the leads.
    """

    def __init__(self, model: Model, forecast: Forecasting, leads: Sequence[int]) -> None:
        self._now = model
        self._ahead = model.fresh()
        self._leads = len(leads)
        self._trend_columns = slice(len(model.features), len(model.features) + len(forecast.features))
        trends = at_leads(forecast, np.array([(entry.intercept, *entry.weights) for entry in forecast.leads]), leads)
        self._trend_intercepts = trends[:, 0]
        self._trend_weights = trends[:, 1:].T
        slid_features = [feature for lead in leads for feature in slid(model.features, lead)]
        self.features: Sequence[Feature] = (*model.features, *forecast.features, *slid_features)
        self.terms = model.terms
        self.outputs = (1 + len(leads)) * model.outputs
        self.typical = model.typical

    def __call__(self, features: Floats) -> Floats:
        now = self._now(features[:, : self._trend_columns.start])
        if not self._leads:
            return now
        rows = len(features)
        slid_features = features[:, self._trend_columns.stop :].reshape(rows * self._leads, -1)
        ahead = self._ahead(slid_features).reshape(rows, self._leads, -1)
        ahead[:, :, ESTIMATE] += features[:, self._trend_columns] @ self._trend_weights + self._trend_intercepts
        return np.hstack((now, ahead.reshape(rows, -1)))

    def fresh(self) -> "ForecastModel":
        other = copy(self)
        other._now = self._now.fresh()
        other._ahead = self._ahead.fresh()
        return other
