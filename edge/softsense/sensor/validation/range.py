"""The range check. It also computes the derived tags, since they have ranges too."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Bools, Flags, Floats, as_row
from softsense.errors import InputError
from softsense.sensor.expression import Expression
from softsense.sensor.reasons import OUT_OF_RANGE, flag_where
from softsense.sensor.rows import Rows
from softsense.sensor.spec import Input
from softsense.sensor.validation.harmless import harmless_errors

# Both are in widths of the trained range. A healthy plant often steps a little outside any training set, so a
# margin stays good. Beyond it the value is limited and uncertain; far beyond it, it is no measurement at all.
MARGIN = 0.25
FAR = 3.0
MAX_EXCUSED = 1.0  # Further out than this, the plant is in another state, even if the model hardly uses that tag.
CONSTANT_TAG_WIDTHS = 100  # A tag that never moved in training has no width, so its size is taken to be this many.


class Ranges:
    """For each input, a value is used as it is from `low` to `high`, and is a measurement from `lowest` to `highest`.

    `half_interval` is the model's. A value just outside its range is no fault if it can hardly move the estimate.
    """

    def __init__(self, inputs: Sequence[Input], half_interval: float = 0.0) -> None:
        trained_low = np.array([entry.low for entry in inputs], np.float64)
        trained_high = np.array([entry.high for entry in inputs], np.float64)
        moved = trained_high > trained_low
        self.width = np.where(moved, trained_high - trained_low, np.abs(trained_high) / CONSTANT_TAG_WIDTHS)

        self.lowest = trained_low - FAR * self.width
        self.highest = trained_high + FAR * self.width
        for column, entry in enumerate(inputs):
            if entry.limits:
                self.lowest[column], self.highest[column] = entry.limits

        margin = np.where([entry.guard for entry in inputs], 0, MARGIN * self.width)
        self.low = np.maximum(trained_low - margin, self.lowest)
        self.high = np.minimum(trained_high + margin, self.highest)

        excused = np.minimum(harmless_errors(inputs, half_interval), MAX_EXCUSED * self.width)
        self._fault_below = as_row(np.clip(trained_low - excused, self.lowest, self.low))
        self._fault_above = as_row(np.clip(trained_high + excused, self.high, self.highest))
        self._inside = as_row(self.low), as_row(self.high)
        self._measurable = as_row(self.lowest), as_row(self.highest)

    def is_inside(self, values: Floats) -> Bools:
        """Tell which of (rows, inputs) values are used as they are."""
        return _is_between(values, *self._inside)

    def is_measurement(self, values: Floats) -> Bools:
        """Tell which of (rows, inputs) values are numbers that the plant may really have had."""
        return _is_between(values, *self._measurable)

    def is_outside(self, values: Floats) -> Bools:
        """Tell which of (rows, inputs) values are numbers so far outside the range that it matters."""
        is_outside: Bools = np.isfinite(values) & ((values < self._fault_below) | (values > self._fault_above))
        return is_outside


class RangeCheck:
    """Turns rows of measured tags into rows of the model's inputs. It keeps no state."""

    def __init__(self, inputs: Sequence[Input], half_interval: float = 0.0) -> None:
        self._ranges = Ranges(inputs, half_interval)
        self.measured_columns = {entry.tag: i for i, entry in enumerate(inputs) if entry.expression is None}
        self.derived = {i: Expression(entry.expression) for i, entry in enumerate(inputs) if entry.expression}
        for expression in self.derived.values():
            unknown = set(expression.tags) - set(self.measured_columns)
            if unknown:
                raise InputError(f"the expression {expression.text!r} names {min(unknown)!r}, not a measured input")

    def apply(self, measured: Rows, earlier_flags: Flags | None = None) -> tuple[Rows, Flags]:
        """Give rows with a column for each input, and each cell's flags, which include any `earlier_flags`.

        A value outside its range is limited to the range, and one that is no measurement becomes NaN. A derived tag
        takes on the flags of the tags that it is made from.
        """
        rows = self._with_derived(measured) if self.derived else measured
        flags = np.zeros(rows.values.shape, np.uint16)
        if earlier_flags is not None and np.count_nonzero(earlier_flags):
            flags[:, list(self.measured_columns.values())] = earlier_flags
        is_inside = self._ranges.is_inside(rows.values)
        if np.count_nonzero(is_inside) == is_inside.size and not self.derived:
            return rows, flags

        usable = self._ranges.is_measurement(rows.values)
        flags |= flag_where(self._ranges.is_outside(rows.values), OUT_OF_RANGE)
        for column, expression in self.derived.items():
            sources = self._source_columns(expression)
            flags[:, column] |= np.bitwise_or.reduce(flags[:, sources], axis=1)
            usable[:, column] &= usable[:, sources].all(axis=1)
        limited = np.where(usable, np.clip(rows.values, self._ranges.low, self._ranges.high), np.nan)
        return Rows(rows.time, limited, rows.cover * usable), flags

    def _with_derived(self, measured: Rows) -> Rows:
        values: Floats = np.empty((len(measured), len(self._ranges.low)))
        cover = np.empty_like(values)
        measured_columns = list(self.measured_columns.values())
        values[:, measured_columns] = measured.values
        cover[:, measured_columns] = measured.cover
        by_tag = {tag: values[:, column] for tag, column in self.measured_columns.items()}
        for column, expression in self.derived.items():
            values[:, column] = expression(by_tag)
            cover[:, column] = cover[:, self._source_columns(expression)].min(axis=1)
        return Rows(measured.time, values, cover)

    def _source_columns(self, expression: Expression) -> list[int]:
        return [self.measured_columns[tag] for tag in expression.tags]


def _is_between(values: Floats, low: Floats, high: Floats) -> Bools:
    is_between: Bools = (values >= low) & (values <= high)
    return is_between
