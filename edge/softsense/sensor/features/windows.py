"""Features: the mean of each window, and what was wrong inside it."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Flags, Floats, Ints
from softsense.sensor.reasons import GAPS, WARMING_UP
from softsense.sensor.spec import Feature

MIN_COVER = 0.9
_ROUNDING = 1e-9


class Windows:
    """Reads windows out of a (rows, inputs) history. Each method takes the history and the rows to read at."""

    def __init__(self, features: Sequence[Feature], tags: Sequence[str], period: int) -> None:
        column_of = {tag: i for i, tag in enumerate(tags)}
        self._inputs = len(tags)
        self._columns = np.array([column_of[feature.tag] for feature in features])
        self._widths = np.array([feature.width // period for feature in features])
        self._starts, self._sizes = np.cumsum(self._widths) - self._widths, self._widths.astype(np.float64)
        lags = np.concatenate([np.arange(f.delay // period, (f.delay + f.width) // period) for f in features])
        self._offsets = np.repeat(self._columns, self._widths) - lags * self._inputs
        self.rows_back = int(lags.max())
        self.cells = len(lags)
        self._newest_cells = self._cells(np.array([-1]))

    def means(self, history: Floats, rows: Ints | None = None) -> Floats:
        """Without `rows`, at the last one."""
        # Each window is summed on its own. A running sum would depend on where a block began, and would carry
        # one huge value's rounding error for ever.
        cells = self._newest_cells if rows is None else self._cells(rows)
        means: Floats = np.add.reduceat(history.take(cells), self._starts, axis=1) / self._sizes
        return means

    def flags(self, flags: Flags, cover: Floats, rows: Ints) -> Flags:
        """(rows, inputs): the flags of every cell in an input's windows and of its newest one, and thin cover."""
        cells = self._cells(rows)
        by_feature = np.bitwise_or.reduceat(flags.take(cells), self._starts, axis=1)
        thin = np.add.reduceat(cover.take(cells), self._starts, axis=1) < (MIN_COVER - _ROUNDING) * self._sizes
        by_feature[thin & (by_feature & WARMING_UP == 0)] |= GAPS
        by_input = flags[rows]
        np.bitwise_or.at(by_input.T, self._columns, by_feature.T)
        return by_input

    def _cells(self, rows: Ints) -> Ints:
        cells: Ints = (rows * self._inputs)[:, None] + self._offsets
        return cells
