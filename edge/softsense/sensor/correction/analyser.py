"""An analyser's samples become references: one a row, for the rows in which it was really measuring."""

import math

import numpy as np

from softsense.arrays import Arrays, Floats, Ints
from softsense.sensor.correction.references import Reference
from softsense.sensor.expression import Expression
from softsense.sensor.features.windows import MIN_COVER
from softsense.sensor.rows import BEFORE_ANY_STAMP, SampleBuffer
from softsense.sensor.spec import Grid
from softsense.sensor.upkeep import AnalyserSettings

HOLD_OFF_ROWS = 3  # An analyser needs a while to flush its line.
SAME_READING = 1e-12  # relative; the means of different numbers of equal samples differ in their last digit


class Analyser:
    """Reads the columns of `tags`: the analyser's own tag, and then any others that its `valid_when` names.

    Where the analyser's tag is a part of a derived `target`, its readings are converted by that expression.
    """

    def __init__(self, settings: AnalyserSettings, grid: Grid, target: str | None = None) -> None:
        self._delay = settings.delay
        self._valid_when = Expression(settings.valid_when) if settings.valid_when else None
        self._hold_off = HOLD_OFF_ROWS * grid.period if settings.hold_off is None else settings.hold_off
        condition_tags = self._valid_when.tags if self._valid_when else []
        expression = Expression(target) if target else None
        self._conversion = expression if expression and settings.tag in expression.tags else None
        conversion_tags = self._conversion.tags if self._conversion else []
        self.tags = list(dict.fromkeys([settings.tag, *condition_tags, *conversion_tags]))
        self._samples = SampleBuffer(grid, grid.period)
        self._invalid_at = BEFORE_ANY_STAMP  # when `valid_when` last failed
        self._last_reading = np.nan

    def add(self, times: Ints, values: Floats) -> None:
        """Take (samples, tags) values. The condition is tested on samples, as a mean would hide a short blow-back."""
        columns = {tag: values[:, column] for column, tag in enumerate(self.tags)}
        readings = values[:, :1]
        if self._conversion:  # The raw reading goes along, since only that shows a held output.
            readings = np.column_stack((readings, self._conversion(columns)))
        if self._valid_when and len(times):
            is_valid = np.nan_to_num(self._valid_when(columns)) != 0
            invalid_at = np.maximum.accumulate(np.where(is_valid, self._invalid_at, times))
            self._invalid_at = int(invalid_at[-1])
            has_flushed = times - invalid_at > self._hold_off
            readings = np.where(has_flushed[:, None], readings, np.nan)
        self._samples.add(times, readings)

    def close(self, time: int) -> list[Reference]:
        """Give the references of the rows that end by `time`. A reading that repeats the last is a held output."""
        references = []
        for rows in self._samples.close(time).values():
            for end, readings, cover in zip(rows.time.tolist(), rows.values.tolist(), rows.cover.tolist(), strict=True):
                if cover[-1] < MIN_COVER:
                    continue
                if not math.isclose(readings[0], self._last_reading, rel_tol=SAME_READING):
                    references.append(Reference(time=end - self._delay, value=readings[-1], reported=end))
                self._last_reading = readings[0]
        return references

    def export_state(self) -> Arrays:
        return {
            **self._samples.export_state(),
            "invalid_at": np.array(self._invalid_at),
            "last": np.array(self._last_reading),
        }

    def restore_state(self, state: Arrays) -> None:
        self._samples.restore_state(state)
        self._invalid_at = int(state["invalid_at"])
        self._last_reading = float(state["last"])
