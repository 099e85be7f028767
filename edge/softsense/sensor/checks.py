"""Rows of measured tags to rows of checked inputs: ranges are applied and derived tags computed."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Flags, Floats
from softsense.errors import InputError
from softsense.sensor.expression import Expression
from softsense.sensor.reasons import OUT_OF_RANGE, UNSEEN
from softsense.sensor.rows import Rows
from softsense.sensor.spec import Input

# Both in widths of the trained range. A healthy plant often steps a little outside any training set, so a
# margin stays good. Beyond it the value is limited and uncertain; far beyond it, it is no measurement at all.
MARGIN = 0.25
FAR = 3.0


class InputChecks:
    def __init__(self, inputs: Sequence[Input]) -> None:
        low, high = np.array([(entry.low, entry.high) for entry in inputs]).T
        # A tag that never moved in training has no width; its size stands in.
        width = np.where(high > low, high - low, np.abs(high) / 100)
        far = zip(low - FAR * width, high + FAR * width, strict=True)
        self._lowest, self._highest = np.array([entry.limits or own for entry, own in zip(inputs, far, strict=True)]).T
        self._low = np.maximum(low - MARGIN * width, self._lowest)
        self._high = np.minimum(high + MARGIN * width, self._highest)
        self._guards = np.flatnonzero([entry.guard for entry in inputs])
        self._rest = low[self._guards], high[self._guards]
        self._measured = {entry.tag: i for i, entry in enumerate(inputs) if entry.expression is None}
        self._derived = {i: Expression(entry.expression) for i, entry in enumerate(inputs) if entry.expression}
        for expression in self._derived.values():
            if unknown := set(expression.tags) - set(self._measured):
                raise InputError(f"the expression {expression.text!r} names {min(unknown)!r}, not a measured input")

    def __call__(self, rows: Rows) -> tuple[Rows, Flags]:
        """Give rows with a column for each input, NaN where unusable, and the flags of each cell."""
        if self._derived:
            rows = self._with_derived(rows)
        flags = np.zeros(rows.values.shape, np.uint8)
        if len(self._guards):
            rows = self._without_guards(rows, flags)
        values = rows.values
        if ((values >= self._low) & (values <= self._high)).all():
            return rows, flags
        flags[np.isfinite(values) & ((values < self._low) | (values > self._high))] = OUT_OF_RANGE
        usable = (values >= self._lowest) & (values <= self._highest)
        for column, expression in self._derived.items():
            sources = [self._measured[tag] for tag in expression.tags]
            flags[:, column] |= np.bitwise_or.reduce(flags[:, sources], axis=1)
            usable[:, column] &= usable[:, sources].all(axis=1)
        limited = np.where(usable, np.clip(values, self._low, self._high), np.nan)
        return Rows(rows.time, limited, rows.cover * usable), flags

    def _without_guards(self, rows: Rows, flags: Flags) -> Rows:
        """Flag the guards that have moved, then put every guard at rest so that no other check minds them."""
        values, cover, (low, high) = rows.values.copy(), rows.cover.copy(), self._rest
        seen = values[:, self._guards]
        flags[:, self._guards] = UNSEEN * (np.isfinite(seen) & ((seen < low) | (seen > high)))
        values[:, self._guards], cover[:, self._guards] = low, 1
        return Rows(rows.time, values, cover)

    def _with_derived(self, rows: Rows) -> Rows:
        values: Floats = np.empty((len(rows), len(self._low)))
        cover = np.empty_like(values)
        measured = list(self._measured.values())
        values[:, measured], cover[:, measured] = rows.values, rows.cover
        columns = {tag: values[:, i] for tag, i in self._measured.items()}
        for column, expression in self._derived.items():
            values[:, column] = expression(columns)
            cover[:, column] = cover[:, [self._measured[tag] for tag in expression.tags]].min(axis=1)
        return Rows(rows.time, values, cover)
