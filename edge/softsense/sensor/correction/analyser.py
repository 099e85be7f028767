"""An analyser's samples become references: one a row, for the rows in which it was really measuring."""

import math

import numpy as np

from softsense.arrays import Arrays, Floats, Ints
from softsense.sensor.correction.references import Reference
from softsense.sensor.expression import Expression
from softsense.sensor.features.windows import MIN_COVER
from softsense.sensor.rows import BEFORE_ANY_STAMP, Rows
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
        self.reading_columns = 2 if self._conversion else 1
        self._invalid_at = BEFORE_ANY_STAMP  # when `valid_when` last failed
        self._last_reading = np.nan

    def readings(self, times: Ints, values: Floats) -> Floats:
        """Take the next (samples, tags) values, and give (samples, reading_columns), with NaN where it is not valid.

        The condition is tested on samples, as a mean would hide a short blow-back.
        """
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
        return readings

    def references(self, rows: Rows) -> list[Reference]:
        """Take the next rows, whose last columns are made of `readings`. One that repeats the last is a held output."""
        references = []
        raw_readings = rows.values[:, -self.reading_columns].tolist()
        values = rows.values[:, -1].tolist()
        covers = rows.cover[:, -1].tolist()
        for end, reading, value, cover in zip(rows.time.tolist(), raw_readings, values, covers, strict=True):
            if cover < MIN_COVER:
                continue
            if not math.isclose(reading, self._last_reading, rel_tol=SAME_READING):
                references.append(Reference(time=end - self._delay, value=value, reported=end))
            self._last_reading = reading
        return references

    def export_state(self) -> Arrays:
        return {"invalid_at": np.array(self._invalid_at), "last": np.array(self._last_reading)}

    def restore_state(self, state: Arrays) -> None:
        self._invalid_at = int(state["invalid_at"])
        self._last_reading = float(state["last"])
