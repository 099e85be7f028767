"""A stuck instrument whose last digit still flickers. It never repeats itself, but it stays in too narrow a band."""

from collections.abc import Iterator, Sequence

import numpy as np

from softsense.arrays import Bools, Floats
from softsense.sensor.spec import Input
from softsense.sensor.validation.recent_values import RECENT_ROWS, SAME, Movement

# The band is tested over each of these numbers of rows. A lively tag shows its fault in the first, and a slow one
# needs the last. Each is twice the one before, and the first is three times a power of two.
QUIET_ROWS = (12, 24, 48)
_QUIET_ROWS = np.array(QUIET_ROWS)


def rolling_ranges(values: Floats) -> Iterator[Floats]:
    """For each of `QUIET_ROWS`, yield the range of every stretch of that many (rows, tags) values, oldest first.

    The highest of 2n rows is the higher of two stretches of n, so each doubling costs one pass.
    """
    both = np.concatenate((values, -values), axis=1)  # The lowest value is minus the highest of the negated ones.
    highest = np.maximum(np.maximum(both[:-2], both[1:-1]), both[2:])
    rows = 3
    while rows < QUIET_ROWS[-1]:
        highest = np.maximum(highest[:-rows], highest[rows:])
        rows *= 2
        if rows in QUIET_ROWS:
            yield highest[:, : values.shape[1]] + highest[:, values.shape[1] :]


class FlickerCheck:
    """It keeps no state. A tag whose freeze check is off is not tested."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._same = SAME * np.array([entry.high - entry.low for entry in inputs])
        self._min_ranges = np.zeros((len(QUIET_ROWS), len(inputs)))
        for column, entry in enumerate(inputs):
            if entry.frozen_after and entry.quiet_ranges:
                self._min_ranges[:, column] = entry.quiet_ranges

    def check(self, movement: Movement) -> Bools:
        """Tell which (rows, tags) cells end a stretch that moved, but by less than the healthy tag ever does."""
        rows = len(movement.step)
        flickers = np.zeros(movement.step.shape, bool)
        if rows < QUIET_ROWS[0] and not self._shared_rows_are_quiet(movement):
            return flickers

        stretch = movement.history[-(rows + QUIET_ROWS[-1] - 1) :]
        for ranges, min_range in zip(rolling_ranges(stretch), self._min_ranges, strict=True):
            flickers |= (ranges[-rows:] < min_range) & (ranges[-rows:] > self._same)
        return flickers & ~np.isnan(movement.step)

    def _shared_rows_are_quiet(self, movement: Movement) -> bool:
        """The stretches that end in a few new rows share most of their rows. Any movement there clears them all."""
        backwards = movement.history[RECENT_ROWS : RECENT_ROWS - QUIET_ROWS[-1] : -1]
        ranges = np.maximum.accumulate(backwards) - np.minimum.accumulate(backwards)
        return bool(np.count_nonzero(ranges.take(_QUIET_ROWS - len(movement.step), axis=0) < self._min_ranges))
