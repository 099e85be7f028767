"""The sensor. Training, `predict` and the gateway all get their estimates from this one class."""

import math
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError
from softsense.sensor import reasons as why
from softsense.sensor.correction.analyser import Analyser
from softsense.sensor.correction.corrector import Corrector
from softsense.sensor.correction.references import Reference
from softsense.sensor.estimates import Estimates, Quality
from softsense.sensor.row_pipeline import Model, PipelineSetup, RawEstimates, RowPipeline
from softsense.sensor.rows import Rows, SampleBuffer, reduce_samples
from softsense.sensor.spec import Spec
from softsense.sensor.upkeep import Upkeep

_NONE = np.empty(0)
_NO_ESTIMATES = Estimates(np.empty(0, np.int64), _NONE, _NONE, _NONE, _NONE, np.empty(0, np.uint8), [])


class Sensor:
    """Takes stamped samples and is advanced to a time; gives an estimate for each row that held a sample.

    A sample of nothing but NaN still makes its row, so a caller that hears nothing from the plant gets `bad`
    estimates rather than silence. Stamps and durations are milliseconds.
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
        self.spec, self.model, self._layout = spec, model, PipelineSetup(spec)
        self.grid = spec.grid if phase is None else replace(spec.grid, phase=phase)
        self.step = self.grid.period if update_every is None else update_every
        self._samples = SampleBuffer(self.grid, self.step)
        self._analyser = Analyser(upkeep.analyser, self.grid) if upkeep.analyser else None
        analysed = self._analyser.tags if self._analyser else []
        self.tags = tuple(dict.fromkeys([*self._layout.tags, *analysed]))
        self._analysed = [self.tags.index(tag) for tag in analysed]
        self._floor = -math.inf if spec.output.minimum is None else spec.output.minimum
        self._lanes: dict[int, RowPipeline] = {}
        self.correction = Corrector(spec, self.step, model.terms, upkeep)

    def add_samples(self, times: ArrayLike, values: ArrayLike) -> None:
        """Take (samples,) stamps, oldest first, and (samples, tags) values with NaN for a failed reading."""
        stamps, readings = np.array(times, np.int64), np.array(values, np.float64, order="C")
        if stamps.ndim != 1 or readings.shape != (len(stamps), len(self.tags)):
            raise InputError(f"values have shape {readings.shape}; give a row a stamp, with the columns {self.tags}")
        self._samples.add(stamps, readings[:, : len(self._layout.tags)])
        if self._analyser:
            self._analyser.add(stamps, readings[:, self._analysed])

    def add_reference(self, reference: Reference) -> None:
        self.correction.add(reference)

    def advance(self, time: int) -> Estimates:
        """Declare that every sample up to `time` has been given, and estimate the rows that have now ended."""
        lanes = self._samples.close(int(time))
        for reference in self._analyser.close(int(time)) if self._analyser else ():
            self.correction.add(reference, from_analyser=True)
        return self._from_rows(lanes)

    def take(self, time: int, sample: ArrayLike) -> Estimates:
        """Add one sample, and advance to its time."""
        time, values = int(time), np.array(sample, np.float64)
        if self._analyser or values.shape != (len(self.tags),) or not self._samples.close_alone(time):
            self.add_samples([time], values[None])
            return self.advance(time)
        phase = time % self.grid.period
        return self._clean_row(phase, time, values) or self._run_lanes(
            {phase: reduce_samples(np.array([time]), values[None], self.grid)}
        )

    def replay(self, times: ArrayLike, values: ArrayLike) -> Estimates:
        """Take recorded samples, and advance to the end of the row that holds the last of them."""
        self.add_samples(times, values)
        last = np.asarray(times)[-1:].tolist()
        return self.advance(last[0] + (self.grid.phase - last[0]) % self.step) if last else _NO_ESTIMATES

    def export_state(self) -> dict[str, Arrays]:
        """The samples and rows that it holds, for a sensor of the same model and settings to go on from."""
        parts = {"samples": self._samples, "analyser": self._analyser, **{str(k): v for k, v in self._lanes.items()}}
        return {name: part.export_state() for name, part in parts.items() if part}

    def restore_state(self, state: Mapping[str, Arrays]) -> None:
        for name, own in state.items():
            part = {"samples": self._samples, "analyser": self._analyser}.get(name) or self._lane(int(name))
            part.restore_state(own)

    def _from_rows(self, lanes: Mapping[int, Rows]) -> Estimates:
        for phase, rows in lanes.items() if len(lanes) == 1 else ():
            if (
                len(rows) == 1
                and rows.cover.min() == 1
                and (found := self._clean_row(phase, rows.time.item(), rows.values[0]))
            ):
                return found
        return self._run_lanes(lanes)

    def _clean_row(self, phase: int, time: int, values: Floats) -> Estimates | None:
        if (outputs := self._lane(phase).clean_row(time, values)) is None:
            return None
        times, listed, half = np.array([time]), outputs.tolist()[0], self.spec.output.interval
        if math.isfinite(listed[0]) and self.spec.verdict != "no_skill" and self.correction.passes(time, listed):
            value = max(listed[0], self._floor)
            numbers = np.array((value, max(value - half, self._floor), value + half))
            return Estimates(times, numbers[:1], numbers[1:2], numbers[2:], numbers[:1], np.zeros(1, np.uint8), [()])
        flags = np.zeros((1, len(self._layout.blamed)), np.uint16)
        return self._estimates(RawEstimates(times, outputs, flags, np.zeros(1, bool), np.zeros(1)))

    def _run_lanes(self, lanes: Mapping[int, Rows]) -> Estimates:
        parts = [part for phase, rows in lanes.items() for part in self._lane(phase)(rows)]
        if len(parts) < 2:
            return self._estimates(parts[0]) if parts else _NO_ESTIMATES
        joined = list(map(np.concatenate, zip(*parts, strict=True)))
        order = joined[0].argsort() if len(lanes) > 1 else slice(None)
        return self._estimates(RawEstimates(*(part[order] for part in joined)))

    def _lane(self, phase: int) -> RowPipeline:
        if phase not in self._lanes:
            self._lanes[phase] = RowPipeline(self._layout, self.model.fresh())
        return self._lanes[phase]

    def _estimates(self, found: RawEstimates) -> Estimates:
        times, outputs, flags, stopped, doubt = found
        worst, bad = np.bitwise_or.reduce(flags, axis=1), ~np.isfinite(outputs[:, 0])
        outputs[bad] = np.nan
        whole = stopped * np.uint16(why.NOT_RUNNING) | (bad & (worst < why.FAILED)) * np.uint16(why.MODEL_FAILED)
        if self.spec.verdict == "no_skill":
            whole |= why.NO_SKILL
        raw, corrected = outputs[:, 0], self.correction(times, outputs, worst, stopped)
        value, interval, whole = raw + corrected.change, np.hypot(corrected.interval, doubt), whole | corrected.flags
        quality = np.where(bad, Quality.BAD.value, (worst | whole) > 0).astype(np.uint8)
        reasons = why.spell_reasons(flags, whole, self._layout.blamed)
        value, raw = np.maximum(value, self._floor), np.maximum(raw, self._floor)
        return Estimates(
            times, value, np.maximum(value - interval, self._floor), value + interval, raw, quality, reasons
        )
