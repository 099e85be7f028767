"""Rows of measured tags to rows of checked inputs: ranges are applied and derived tags computed."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Flags, Floats
from softsense.errors import InputError
from softsense.sensor.expression import Expression
from softsense.sensor.reasons import OUT_OF_RANGE
from softsense.sensor.rows import Rows
from softsense.sensor.spec import Input

# Both in widths of the trained range. A healthy plant often steps a little outside any training set, so a
# margin stays good. Beyond it the value is limited and uncertain; far beyond it, it is no measurement at all.
MARGIN = 0.25
FAR = 3.0


class Ranges:
    """For each input: a value is good from `low` to `high`, and a measurement at all from `lowest` to `highest`."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        low, high = np.array([(entry.low, entry.high) for entry in inputs]).T
        # A tag that never moved in training has no width; its size stands in.
        self.width = np.where(high > low, high - low, np.abs(high) / 100)
        far = zip(low - FAR * self.width, high + FAR * self.width, strict=True)
        self.lowest, self.highest = np.array([entry.limits or own for entry, own in zip(inputs, far, strict=True)]).T
        margin = np.where([entry.guard for entry in inputs], 0, MARGIN * self.width)
        self.low, self.high = np.maximum(low - margin, self.lowest), np.minimum(high + margin, self.highest)


class RangeCheck:
    def __init__(self, inputs: Sequence[Input]) -> None:
        self._bounds = Ranges(inputs)
        self._measured = {entry.tag: i for i, entry in enumerate(inputs) if entry.expression is None}
        self.derived = {i: Expression(entry.expression) for i, entry in enumerate(inputs) if entry.expression}
        for expression in self.derived.values():
            if unknown := set(expression.tags) - set(self._measured):
                raise InputError(f"the expression {expression.text!r} names {min(unknown)!r}, not a measured input")

    def __call__(self, rows: Rows, screened: Flags | None = None) -> tuple[Rows, Flags]:
        """Give rows with a column for each input, NaN where unusable, and each cell's flags, with those `screened`."""
        if self.derived:
            rows = self._with_derived(rows)
        values, bounds = rows.values, self._bounds
        flags = (np.isfinite(values) & ((values < bounds.low) | (values > bounds.high))) * np.uint16(OUT_OF_RANGE)
        if screened is not None:
            flags[:, list(self._measured.values())] |= screened
        usable = (values >= bounds.lowest) & (values <= bounds.highest)
        for column, expression in self.derived.items():
            sources = [self._measured[tag] for tag in expression.tags]
            flags[:, column] |= np.bitwise_or.reduce(flags[:, sources], axis=1)
            usable[:, column] &= usable[:, sources].all(axis=1)
        limited = np.where(usable, np.clip(values, bounds.low, bounds.high), np.nan)
        return Rows(rows.time, limited, rows.cover * usable), flags

    def _with_derived(self, rows: Rows) -> Rows:
        values: Floats = np.empty((len(rows), len(self._bounds.low)))
        cover = np.empty_like(values)
        measured = list(self._measured.values())
        values[:, measured], cover[:, measured] = rows.values, rows.cover
        columns = {tag: values[:, i] for tag, i in self._measured.items()}
        for column, expression in self.derived.items():
            values[:, column] = expression(columns)
            cover[:, column] = cover[:, [self._measured[tag] for tag in expression.tags]].min(axis=1)
        return Rows(rows.time, values, cover)
