"""The sensor. Training, `predict` and the gateway all get their estimates from this one class."""

import math
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError
from softsense.sensor import reasons
from softsense.sensor.correction.analyser import Analyser
from softsense.sensor.correction.corrector import Corrector
from softsense.sensor.correction.references import Reference
from softsense.sensor.estimates import NO_ESTIMATES, Estimates, Quality
from softsense.sensor.row_pipeline import Model, PipelineSetup, RawEstimates, RowPipeline
from softsense.sensor.rows import Rows, SampleBuffer, reduce_samples
from softsense.sensor.spec import Spec
from softsense.sensor.upkeep import Upkeep


class Sensor:
    """Takes stamped samples, is advanced to a time, and gives an estimate for each row that held a sample.

    A sample of nothing but NaN still makes its row, so a caller that hears nothing from the plant gets `bad`
    estimates and not silence.

    The model's rows are one period long. With `update_every` shorter than that, the rows overlap. They then form
    several ordinary series, each with its own phase on the clock, and each series has its own `RowPipeline`.
    """

    def __init__(
        self,
        spec: Spec,
        model: Model,
        update_every: int | None = None,
        phase: int | None = None,
        upkeep: Upkeep | None = None,
    ) -> None:
        upkeep = upkeep or Upkeep()
        self.spec = spec
        self.model = model
        self.grid = spec.grid if phase is None else replace(spec.grid, phase=phase)
        self.step = self.grid.period if update_every is None else update_every  # from one estimate to the next

        self._setup = PipelineSetup(spec)
        self._samples = SampleBuffer(self.grid, self.step)
        self._pipelines: dict[int, RowPipeline] = {}  # by phase
        self._analyser = Analyser(upkeep.analyser, self.grid) if upkeep.analyser else None
        self.correction = Corrector(spec, self.step, model.terms, upkeep)
        self._minimum = -math.inf if spec.output.minimum is None else spec.output.minimum

        analyser_tags = self._analyser.tags if self._analyser else []
        self.tags = tuple(dict.fromkeys([*self._setup.tags, *analyser_tags]))  # the columns of a sample
        self._analyser_columns = [self.tags.index(tag) for tag in analyser_tags]

    def add_samples(self, times: ArrayLike, values: ArrayLike) -> None:
        """Take (samples,) stamps, oldest first, and (samples, tags) values with NaN for a failed reading."""
        stamps = np.array(times, np.int64)
        readings = np.array(values, np.float64, order="C")
        if stamps.ndim != 1 or readings.shape != (len(stamps), len(self.tags)):
            raise InputError(f"values have shape {readings.shape}; give a row a stamp, with the columns {self.tags}")
        self._samples.add(stamps, readings[:, : len(self._setup.tags)])
        if self._analyser:
            self._analyser.add(stamps, readings[:, self._analyser_columns])

    def add_reference(self, reference: Reference) -> None:
        """Take a lab result. It corrects the estimates from the time at which it was reported."""
        self.correction.add(reference)

    def advance(self, time: int) -> Estimates:
        """Declare that every sample up to `time` has been given, and estimate the rows that have now ended."""
        rows_by_phase = self._samples.close(int(time))
        if self._analyser:
            for reference in self._analyser.close(int(time)):
                self.correction.add(reference, from_analyser=True)
        if len(rows_by_phase) == 1:
            (rows,) = rows_by_phase.values()
            is_one_full_row = len(rows) == 1 and rows.cover.min() == 1
            estimates = self._try_fast_path(rows.time.item(), rows.values[0]) if is_one_full_row else None
            if estimates:
                return estimates
        return self._estimate(rows_by_phase)

    def take(self, time: int, sample: ArrayLike) -> Estimates:
        """Add one sample, and advance to its time."""
        time = int(time)
        values = np.array(sample, np.float64)
        if self._analyser or values.shape != (len(self.tags),) or not self._samples.try_close_single(time):
            self.add_samples([time], values[None])
            return self.advance(time)
        estimates = self._try_fast_path(time, values)
        if estimates:
            return estimates
        row = reduce_samples(np.array([time]), values[None], self.grid)
        return self._estimate({time % self.grid.period: row})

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
        state = {"samples": self._samples.export_state()}
        if self._analyser:
            state["analyser"] = self._analyser.export_state()
        for phase, pipeline in self._pipelines.items():
            state[str(phase)] = pipeline.export_state()
        return state

    def restore_state(self, state: Mapping[str, Arrays]) -> None:
        for name, arrays in state.items():
            if name == "samples":
                self._samples.restore_state(arrays)
            elif name == "analyser" and self._analyser:
                self._analyser.restore_state(arrays)
            else:
                self._pipeline(int(name)).restore_state(arrays)

    def _pipeline(self, phase: int) -> RowPipeline:
        if phase not in self._pipelines:
            self._pipelines[phase] = RowPipeline(self._setup, self.model.fresh())
        return self._pipelines[phase]

    def _estimate(self, rows_by_phase: Mapping[int, Rows]) -> Estimates:
        """Run each series of rows through its pipeline, and correct the results in the order of time."""
        blocks: list[RawEstimates] = []
        for phase, rows in rows_by_phase.items():
            blocks += self._pipeline(phase).run(rows)
        if not blocks:
            return NO_ESTIMATES
        return self._correct_and_judge(RawEstimates.merged(blocks))

    def _correct_and_judge(self, raw: RawEstimates) -> Estimates:
        """Apply the correction, and give each estimate its interval, quality and reasons."""
        input_flags = np.bitwise_or.reduce(raw.flags, axis=1)
        has_no_value = ~np.isfinite(raw.outputs[:, 0])
        raw.outputs[has_no_value] = np.nan
        raw_value = raw.outputs[:, 0]

        correction = self.correction.correct(raw.time, raw.outputs, input_flags, raw.stopped)
        value = np.maximum(raw_value + correction.change, self._minimum)
        half_interval = np.hypot(correction.half_interval, raw.extra_interval)

        sensor_flags = correction.flags
        sensor_flags[raw.stopped] |= reasons.NOT_RUNNING
        sensor_flags[has_no_value & (input_flags < reasons.FAILED)] |= reasons.MODEL_FAILED
        if self.spec.verdict == "no_skill":
            sensor_flags |= reasons.NO_SKILL
        is_flagged = (input_flags | sensor_flags) > 0
        quality = np.where(has_no_value, Quality.BAD.value, is_flagged).astype(np.uint8)

        return Estimates(
            time=raw.time,
            value=value,
            low=np.maximum(value - half_interval, self._minimum),
            high=value + half_interval,
            raw=np.maximum(raw_value, self._minimum),
            quality=quality,
            reasons=reasons.spell_reasons(raw.flags, sensor_flags, self._setup.flag_tags),
        )

    def _try_fast_path(self, time: int, values: Floats) -> Estimates | None:
        """Estimate one full row without the arrays of the general way, if nothing about it needs a flag.

        A gateway's rows come one at a time and are nearly all like that. On None, the row has not been taken in.
        """
        outputs = self._pipeline(time % self.grid.period).try_fast_path(time, values)
        if outputs is None:
            return None
        times = np.array([time])
        raw_value, *terms = outputs.tolist()[0]
        may_be_good = math.isfinite(raw_value) and self.spec.verdict != "no_skill"
        if not (may_be_good and self.correction.try_fast_path(time, raw_value, terms)):
            no_flags = np.zeros((1, len(self._setup.flag_tags)), np.uint16)
            raw = RawEstimates(times, outputs, no_flags, stopped=np.zeros(1, bool), extra_interval=np.zeros(1))
            return self._correct_and_judge(raw)
        value = max(raw_value, self._minimum)
        half_interval = self.spec.output.interval
        numbers = np.array((value, max(value - half_interval, self._minimum), value + half_interval))
        return Estimates(
            time=times,
            value=numbers[:1],
            low=numbers[1:2],
            high=numbers[2:],
            raw=numbers[:1],
            quality=np.zeros(1, np.uint8),
            reasons=[()],
        )
