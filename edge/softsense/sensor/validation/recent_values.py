"""Each tag's last values, which the checks of a tag against its own past all start from."""

from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Floats, Ints, as_row
from softsense.sensor.rows import BEFORE_ANY_STAMP, carry_forward, times_of_newest

RECENT_ROWS = 96  # as far as any of those checks looks back
SAME = 1e-12  # of the trained range: the means of different numbers of equal samples differ in their last digit


class Movement(NamedTuple):
    """How the tags moved in some new rows. All but `history` are (rows, tags)."""

    history: Floats  # (RECENT_ROWS + rows, tags): each tag's newest value as of each row, ending with the new rows
    moved: Bools  # It has a value that differs from its last.
    repeated: Bools  # It has a value, and that is its last one again.
    step: Floats  # how far it moved, without sign
    # A tag may go further after a wait than in one row: by the root of the rows since it last moved, as a random walk
    # does. So a gap, a coarse step or a slow analyser's new value is no jump.
    wait_factor: Floats

    @property
    def values(self) -> Floats:
        return self.history[RECENT_ROWS:]

    def rows_ago(self, rows: int) -> Floats:
        return self.history[RECENT_ROWS - rows : -rows]


class RecentValues:
    """Follows one series of rows. `width` is each tag's trained range."""

    def __init__(self, width: Floats, period: int) -> None:
        self._same = as_row(SAME * width)
        self._period = np.array(period, np.float64)
        self._history = np.full((RECENT_ROWS, len(width)), np.nan)
        self._moved_at = np.full(len(width), BEFORE_ANY_STAMP)

    def update(self, times: Ints, values: Floats) -> Movement:
        """Take the next (rows,) times and (rows, tags) values, with NaN for a value that is no measurement."""
        has_value = ~np.isnan(values)
        last_values = carry_forward(self._history[-1], values, has_value)
        step = np.abs(values - last_values[:-1])
        repeated = step <= self._same
        moved = has_value ^ repeated
        moved_at = times_of_newest(self._moved_at, times, moved)
        history = np.concatenate((self._history, last_values[1:]))
        self._history = history[-RECENT_ROWS:].copy()
        self._moved_at = moved_at[-1].copy()
        wait_factor = np.sqrt((times[:, None] - moved_at[:-1]) / self._period)
        return Movement(history, moved, repeated, step, wait_factor)

    def export_state(self) -> Arrays:
        return {"recent_values": self._history, "moved_at": self._moved_at}

    def restore_state(self, state: Arrays) -> None:
        self._history = state["recent_values"]
        self._moved_at = state["moved_at"]
