"""The sensor. Training, `predict` and the gateway all get their estimates from this one class."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from softsense.arrays import Arrays, Flags, Floats, Ints
from softsense.errors import InputError
from softsense.sensor.checks import InputChecks
from softsense.sensor.correction import Correction, Reference
from softsense.sensor.estimates import Estimates, Quality
from softsense.sensor.features import Windows
from softsense.sensor.history import History
from softsense.sensor.reasons import FAILED, spell_reasons
from softsense.sensor.rows import Rows, SampleBuffer
from softsense.sensor.spec import Spec


class Model(Protocol):
    def __call__(self, features: Floats) -> Floats:
        """(rows, spec.features) to (rows,), in the target's units."""

    def fresh(self) -> "Model":
        """The same model, sharing no cache with this one."""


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
        corrected: bool = False,
    ) -> None:
        self.spec, self.tags = spec, spec.tags
        self.grid = spec.grid if phase is None else replace(spec.grid, phase=phase)
        self.step = self.grid.period if update_every is None else update_every
        self._model = model
        self._names = [entry.tag for entry in spec.inputs]
        self._samples = SampleBuffer(self.grid, self.step)
        self._checks = InputChecks(spec.inputs)
        self._windows = Windows(spec.features, self._names, self.grid.period)
        self._lanes: dict[int, tuple[History, Model]] = {}
        self._correction = Correction(self.step, spec.horizon, spec.output.interval) if corrected else None

    def add_samples(self, times: ArrayLike, values: ArrayLike) -> None:
        """Take (samples,) stamps, oldest first, and (samples, tags) values with NaN for a failed reading."""
        stamps, readings = np.array(times, np.int64), np.array(values, np.float64, order="C")
        if stamps.ndim != 1 or readings.shape != (len(stamps), len(self.tags)):
            raise InputError(f"values have shape {readings.shape}; give a row a stamp, with the columns {self.tags}")
        self._samples.add(stamps, readings)

    def add_reference(self, reference: Reference) -> None:
        if self._correction is None:
            raise InputError("this sensor keeps no past estimates to compare with; make it with corrected=True")
        self._correction.add(reference)

    def advance(self, time: int) -> Estimates:
        """Declare that every sample up to `time` has been given, and estimate the rows that have now ended."""
        lanes = [self._run_lane(phase, rows) for phase, rows in self._samples.close(int(time)).items()]
        if not lanes:
            return _NO_ESTIMATES
        if len(lanes) == 1:
            return self._estimates(*lanes[0])
        times, raw, flags = (np.concatenate(part) for part in zip(*lanes, strict=True))
        order = times.argsort()
        return self._estimates(times[order], raw[order], flags[order])

    def replay(self, times: ArrayLike, values: ArrayLike) -> Estimates:
        """Take recorded samples, and advance to the end of the row that holds the last of them."""
        self.add_samples(times, values)
        last = np.asarray(times)[-1:].tolist()
        return self.advance(last[0] + (self.grid.phase - last[0]) % self.step) if last else _NO_ESTIMATES

    def export_state(self) -> dict[str, Arrays]:
        """The samples and rows that it holds, for a sensor of the same model and `update_every` to go on from."""
        return {"samples": self._samples.export_state()} | {
            str(phase): own.export_state() for phase, (own, _) in self._lanes.items()
        }

    def restore_state(self, state: Mapping[str, Arrays]) -> None:
        for name, part in state.items():
            (self._samples if name == "samples" else self._lane(int(name))[0]).restore_state(part)

    def _lane(self, phase: int) -> tuple[History, Model]:
        if phase not in self._lanes:
            history = History(self._windows, len(self._names), self.grid.period, self.spec.hold)
            self._lanes[phase] = history, self._model.fresh()
        return self._lanes[phase]

    def _run_lane(self, phase: int, rows: Rows) -> tuple[Ints, Floats, Flags]:
        history, model = self._lane(phase)
        raw, flags = np.full(len(rows), np.nan), np.empty((len(rows), len(self._names)), np.uint8)
        done = 0
        for features, found in history.push(*self._checks(rows)):
            piece = slice(done, done := done + len(found))
            flags[piece] = found
            usable = found.max(axis=1) < FAILED
            if usable.all():
                raw[piece] = model(features)
            elif usable.any():
                raw[piece][usable] = model(features[usable])
        return rows.time, raw, flags

    def _estimates(self, times: Ints, raw: Floats, flags: Flags) -> Estimates:
        output, worst = self.spec.output, flags.max(axis=1)
        quality = np.minimum(worst, Quality.UNCERTAIN.value)
        reasons = spell_reasons(flags, self._names)
        if self.spec.verdict == "no_skill":
            quality[:] = Quality.UNCERTAIN
            reasons = [(*words, "no_skill") for words in reasons]
        bad = ~np.isfinite(raw)
        if bad.any():
            raw[bad], quality[bad] = np.nan, Quality.BAD
            for row in np.flatnonzero(bad & (worst < FAILED)):
                reasons[row] = (*reasons[row], "model_failed")
        value = raw if self._correction is None else raw + self._correction(times, raw)
        floor = -np.inf if output.minimum is None else output.minimum
        value = np.maximum(value, floor)
        low, high = np.maximum(value - output.interval, floor), value + output.interval
        return Estimates(times, value, low, high, np.maximum(raw, floor), quality, reasons)
