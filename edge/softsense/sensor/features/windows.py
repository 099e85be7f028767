"""A feature is the mean of one input over a window of its past. This reads those means, and their flags."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Flags, Floats, Ints, as_row
from softsense.sensor.reasons import GAPS, WARMING_UP
from softsense.sensor.spec import Feature

MIN_COVER = 0.9  # A window may lose a poll or two, but with less than this it has gaps.
_ROUNDING = 1e-9


class Windows:
    """Reads every feature's window out of a (rows, inputs) history. It keeps no state.

    The cells of all windows are gathered side by side with one `take`, and each window is then one `reduceat` segment.
    """

    def __init__(self, features: Sequence[Feature], tags: Sequence[str], period: int) -> None:
        column_of = {tag: column for column, tag in enumerate(tags)}
        widths = np.array([feature.width // period for feature in features])
        delays = [feature.delay // period for feature in features]
        lags = np.concatenate([np.arange(delay, delay + width) for delay, width in zip(delays, widths, strict=True)])
        lags = np.maximum(lags, 0)  # A forecast's rows that are still to come repeat the newest one.
        self.rows_back = int(lags.max())
        self.cells = len(lags)
        self._inputs = len(tags)
        self._columns = np.array([column_of[feature.tag] for feature in features])
        self._widths = as_row(widths.astype(np.float64))
        self._segment_starts = np.cumsum(widths) - widths
        self._cell_offsets = np.repeat(self._columns, widths) - lags * self._inputs  # from the start of a flat row

    def means(self, history: Floats, rows: Ints) -> Floats:
        """Give the (rows, features) means at these rows of the history."""
        # Each window is summed on its own. A running sum would depend on where a block began, and would carry
        # one huge value's rounding error for ever.
        means: Floats = self._sums(history, self._cells(rows)) / self._widths
        return means

    def flags(self, flags: Flags, cover: Floats, rows: Ints) -> Flags:
        """Give (rows, inputs) flags: those of an input's newest cell and of every cell in its windows, and gaps."""
        cells = self._cells(rows)
        by_feature = np.bitwise_or.reduceat(flags.take(cells), self._segment_starts, axis=1)
        has_gaps = self._sums(cover, cells) < (MIN_COVER - _ROUNDING) * self._widths
        by_feature[has_gaps & (by_feature & WARMING_UP == 0)] |= GAPS
        by_input = flags[rows]
        np.bitwise_or.at(by_input.T, self._columns, by_feature.T)
        return by_input

    def _sums(self, history: Floats, cells: Ints) -> Floats:
        sums: Floats = np.add.reduceat(history.take(cells), self._segment_starts, axis=1)
        return sums

    def _cells(self, rows: Ints) -> Ints:
        """Give the (rows, cells) places in the flattened history that the windows read."""
        cells: Ints = (rows * self._inputs)[:, None] + self._cell_offsets
        return cells
