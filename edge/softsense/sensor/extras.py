"""What a sensor gives beside its estimates, where that is asked for. What is not asked for is not even imported."""

from typing import TYPE_CHECKING

import numpy as np

from softsense.sensor.correction.corrector import Correction
from softsense.sensor.estimates import Estimates
from softsense.sensor.row_pipeline import ESTIMATE, Model, RawEstimates
from softsense.sensor.spec import Feature, Spec
from softsense.sensor.upkeep import Upkeep

if TYPE_CHECKING:
    from softsense.sensor.advice.advisor import Advisor
    from softsense.sensor.forecast.path import PathBuilder
    from softsense.sensor.forecast.track_record import TrackRecord
    from softsense.sensor.limit.watch import LimitWatch


class Extras:
    """`model` is the one to run. Its outputs are the plain model's for now and each lead, the effects, and the dose."""

    def __init__(self, spec: Spec, model: Model, step: int, upkeep: Upkeep, explain: bool) -> None:
        self.model = model
        self.leads: tuple[int, ...] = ()
        self.limit: LimitWatch | None = None
        self.track_record: TrackRecord | None = None
        self._advisor: Advisor | None = None
        self._path_builder: PathBuilder | None = None
        self._explained = tuple(entry.tag for entry in spec.selected) if explain else ()
        if spec.forecast or upkeep.leads:
            self._set_up_forecast(spec, step, upkeep)
        self._plain_outputs = self.model.outputs

        if explain:
            from softsense.sensor.effects import ExplainedModel

            estimate_columns = slice(ESTIMATE, None, model.outputs)
            self.model = ExplainedModel(self.model, self._explained, estimate_columns, spec.output.minimum)
        self._effect_columns = slice(self._plain_outputs, self.model.outputs)
        if upkeep.limit:
            from softsense.sensor.limit import watch

            self.limit = watch.LimitWatch(upkeep.limit, spec, step)
        if self.limit and upkeep.advice:
            from softsense.sensor.advice import advisor

            self._advisor = advisor.Advisor(upkeep.advice, self.limit, spec, model, self.leads, step)
            self.model = advisor.DoseReader(self.model, Feature(upkeep.advice.input, 0, spec.grid.period))

    def add_to(self, estimates: Estimates, raw: RawEstimates, correction: Correction) -> None:
        by_lead = (len(estimates), 1 + len(self.leads), -1)
        if self._path_builder:
            outputs = raw.outputs[:, : self._plain_outputs].reshape(by_lead)
            estimates.forecast = self._path_builder(estimates, outputs, correction)
        if self._explained:
            effects = raw.outputs[:, self._effect_columns].reshape(by_lead)
            effects[np.isnan(estimates.value)] = np.nan
            estimates.effects = effects[:, 0]
            estimates.inputs = self._explained
            if estimates.forecast:
                estimates.forecast.effects = effects[:, 1:]
        if self.limit:
            estimates.limit = self.limit.update(estimates, raw.stopped)
        if self._advisor:
            estimates.advice = self._advisor.advise(estimates, raw.outputs[:, -1])

    def _set_up_forecast(self, spec: Spec, step: int, upkeep: Upkeep) -> None:
        from softsense.sensor.forecast import model, path, track_record

        self.leads = model.path_leads(spec) if upkeep.leads is None else model.checked_leads(spec, upkeep.leads)
        assert spec.forecast
        self.model = model.ForecastModel(self.model, spec.forecast, self.leads)
        if self.leads and upkeep.analyser:
            self.track_record = track_record.TrackRecord(self.leads, step, spec.grid.period, upkeep.analyser.delay)
        if self.leads:
            self._path_builder = path.PathBuilder(spec, self.leads, self.track_record)
