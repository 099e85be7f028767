"""The sensor. Training, `predict` and the gateway all get their estimates from this one class."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from softsense.arrays import Arrays
from softsense.errors import InputError, choose_from
from softsense.sensor.correction.analyser import Analyser
from softsense.sensor.correction.corrector import Corrector
from softsense.sensor.correction.references import Reference
from softsense.sensor.estimates import NO_ESTIMATES, Estimates
from softsense.sensor.extras import Extras
from softsense.sensor.familiarity import novelty_of
from softsense.sensor.quality import Judge
from softsense.sensor.row_columns import RowColumns
from softsense.sensor.row_pipeline import Model, PipelineSetup, RawEstimates, RowPipeline
from softsense.sensor.rows import Rows, SampleBuffer
from softsense.sensor.spec import Spec
from softsense.sensor.upkeep import Upkeep


class Sensor:
    """Takes stamped samples, is advanced to a time, and gives an estimate for each row that held a sample.

    A sample of nothing but NaN still makes its row, so a caller that hears nothing from the plant gets `bad`
    estimates and not silence.

    The model's rows are one period long. With `update_every` shorter than that, the rows overlap. They then form
    several ordinary series, each with its own phase on the clock, and each series has its own `RowPipeline`.

    With `explain`, the estimates also hold each input's effect.
    """

    def __init__(
        self,
        spec: Spec,
        model: Model,
        update_every: int | None = None,
        phase: int | None = None,
        upkeep: Upkeep | None = None,
        explain: bool = False,
    ) -> None:
        upkeep = upkeep or Upkeep()
        self.spec = spec
        self.model = model
        self.grid = spec.grid if phase is None else replace(spec.grid, phase=phase)
        self.step = self.grid.period if update_every is None else update_every  # from one estimate to the next

        self._extras = Extras(spec, model, self.step, upkeep, explain)
        self.leads = self._extras.leads
        self.limit = self._extras.limit
        self._setup = PipelineSetup(spec, self._extras.model.features)
        self._pipelines: dict[int, RowPipeline] = {}  # by phase
        self._analyser = Analyser(upkeep.analyser, self.grid, spec.output.expression) if upkeep.analyser else None
        self._columns = RowColumns(self._setup.tags, self._analyser, spec.modes, upkeep.modes)
        self._samples = SampleBuffer(self.grid, self.step, prepare=self._columns)
        self.correction = Corrector(spec, self.step, model.terms, upkeep)
        self._judge = Judge(spec, self._setup.flag_tags)

        self.tags = self._columns.wired  # the columns of a sample
        self.mode_codes = upkeep.modes

    def add_samples(self, times: ArrayLike, values: ArrayLike) -> None:
        """Take (samples,) stamps, oldest first, and (samples, tags) values with NaN for a failed reading."""
        stamps = np.array(times, np.int64)
        readings = np.array(values, np.float64, order="C")
        if stamps.ndim != 1 or readings.shape != (len(stamps), len(self.tags)):
            raise self._wrong_shape(readings.shape)
        self._samples.add(stamps, readings)

    def add_reference(self, reference: Reference) -> None:
        """Take a lab result. It corrects the estimates from the time at which it was reported."""
        self.correction.add(reference)

    def standing_steps(self) -> list[str]:
        """Give the tags that have made a step which no reference or person has yet accepted."""
        agreed_at = self.correction.agreed_at
        return [
            tag
            for column, tag in enumerate(self._setup.limits.tags)
            if any(pipeline.steps.is_standing(column, agreed_at) for pipeline in self._pipelines.values())
        ]

    def accept_step(self, tag: str) -> None:
        """Take a person's word that a tag's step is real."""
        standing = self.standing_steps()
        if tag not in standing:
            raise InputError(f"no step of {tag!r} is waiting to be accepted; {choose_from(standing, tag)}")
        for pipeline in self._pipelines.values():
            pipeline.steps.accept(self._setup.limits.tags.index(tag))

    def restore_steps(self, state: Mapping[str, Arrays], shift: int) -> None:
        """Take only the standing steps from an exported state, with their stamps moved by `shift`."""
        for name, arrays in state.items():
            if name.isdigit() and "steps" in arrays:
                self._pipeline(int(name)).steps.restore_state(arrays, shift)

    def advance(self, time: int) -> Estimates:
        """Declare that every sample up to `time` has been given, and estimate the rows that have now ended."""
        return self._estimate(self._samples.close(int(time)))

    def take(self, time: int, sample: ArrayLike) -> Estimates:
        """Add one sample, and advance to its time."""
        values = np.array(sample, np.float64)
        if values.shape != (len(self.tags),):
            raise self._wrong_shape((1, *values.shape))
        return self._estimate(self._samples.take(int(time), values))

    def replay(self, times: ArrayLike, values: ArrayLike) -> Estimates:
        """Take recorded samples, and advance to the end of the row that holds the last of them."""
        self.add_samples(times, values)
        stamps = np.asarray(times)
        if not len(stamps):
            return NO_ESTIMATES
        last = int(stamps[-1])
        return self.advance(last + (self.grid.phase - last) % self.step)

    def export_state(self) -> dict[str, Arrays]:
        """Give the samples and rows that it holds, for a sensor of the same model and settings to go on from."""
        state = self._columns.export_state(self._samples.export_state(), self.grid)
        if self._extras.track_record:
            state["track_record"] = self._extras.track_record.export_state()
        for phase, pipeline in self._pipelines.items():
            state[str(phase)] = pipeline.export_state()
        return state

    def restore_state(self, state: Mapping[str, Arrays]) -> None:
        for name, arrays in state.items():
            if name == "samples":
                self._samples.restore_state(self._columns.restore_state(state))
            elif name == "track_record":
                if self._extras.track_record:
                    self._extras.track_record.restore_state(arrays)
            elif not (name == "analyser" and self._analyser):
                self._pipeline(int(name)).restore_state(arrays)

    def _wrong_shape(self, shape: tuple[int, ...]) -> InputError:
        return InputError(f"values have shape {shape}; give a row a stamp, with the columns {self.tags}")

    def _pipeline(self, phase: int) -> RowPipeline:
        if phase not in self._pipelines:
            self._pipelines[phase] = RowPipeline(self._setup, self._extras.model.fresh())
        return self._pipelines[phase]

    def _estimate(self, rows_by_phase: Mapping[int, Rows]) -> Estimates:
        """Run each series of rows through its pipeline, and correct the results in the order of time."""
        if not rows_by_phase:
            return NO_ESTIMATES
        blocks: list[RawEstimates] = []
        for phase, rows in rows_by_phase.items():
            if self._analyser and phase == self.grid.phase % self.grid.period:  # Its rows do not overlap.
                for reference in self._analyser.references(rows):
                    self.correction.add(reference, from_analyser=True)
            blocks += self._pipeline(phase).run(rows.columns(self._columns.of_pipeline))
        raw = RawEstimates.merged(blocks)
        novelty = novelty_of(self.spec, raw)
        correction = self.correction.correct(raw, novelty, self.leads)
        estimates = self._judge.estimates(raw, novelty, correction)
        self._extras.add_to(estimates, raw, correction)
        return estimates
