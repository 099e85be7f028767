"""An analyser's samples to references: one a row, for the rows in which it was really measuring."""

import numpy as np

from softsense.arrays import Arrays, Floats, Ints
from softsense.sensor.correction.references import Reference
from softsense.sensor.expression import Expression
from softsense.sensor.features.windows import MIN_COVER
from softsense.sensor.rows import SampleBuffer
from softsense.sensor.spec import Grid
from softsense.sensor.upkeep import AnalyserSettings

HOLD_OFF_ROWS = 3  # an analyser needs a while to flush its line


class Analyser:
    def __init__(self, settings: AnalyserSettings, grid: Grid) -> None:
        self._settings, self._samples = settings, SampleBuffer(grid, grid.period)
        self._valid = Expression(settings.valid_when) if settings.valid_when else None
        self._hold_off = HOLD_OFF_ROWS * grid.period if settings.hold_off is None else settings.hold_off
        self.tags = list(dict.fromkeys([settings.tag, *(self._valid.tags if self._valid else ())]))
        self._invalid_at, self._last = -(2**62), np.nan

    def add(self, times: Ints, values: Floats) -> None:
        """Take (samples, tags) values. The condition is tested on samples: a mean would hide a short blow-back."""
        readings = values[:, :1]
        if self._valid and len(times):
            holds = np.nan_to_num(self._valid(dict(zip(self.tags, values.T, strict=True)))) != 0
            invalid_at = np.maximum.accumulate(np.where(holds, self._invalid_at, times))
            self._invalid_at = int(invalid_at[-1])
            readings = np.where((times - invalid_at > self._hold_off)[:, None], readings, np.nan)
        self._samples.add(times, readings)

    def close(self, time: int) -> list[Reference]:
        """A reading that repeats the one before is a held output, and no news."""
        references = []
        for rows in self._samples.close(time).values():
            whole = rows.cover[:, 0] >= MIN_COVER
            values = np.append(self._last, rows.values[whole, 0])
            new, self._last = ~np.isclose(values[1:], values[:-1], 1e-12, 0), values[-1]
            for end, value in zip(rows.time[whole][new].tolist(), values[1:][new].tolist(), strict=True):
                references.append(Reference(end - self._settings.delay, value, end))
        return references

    def export_state(self) -> Arrays:
        return {**self._samples.export_state(), "invalid_at": np.array(self._invalid_at), "last": np.array(self._last)}

    def restore_state(self, state: Arrays) -> None:
        self._samples.restore_state(state)
        self._invalid_at, self._last = int(state["invalid_at"]), float(state["last"])
