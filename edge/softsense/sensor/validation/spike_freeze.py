"""Each tag is checked against its own past: for steps that are too long, and values that stay too long."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Floats, Ints
from softsense.sensor.rows import BEFORE_ANY_STAMP, carry_forward
from softsense.sensor.spec import Input

# Both are shares of the trained range.
SAME = 1e-12  # Values this close are equal: the means of different numbers of equal samples differ in the last digit.
AT_REST = 1e-3  # This close to a value at which the tag may stay, it is resting there.
_NEVER = 2**62  # rows


class SpikeFreezeFlags(NamedTuple):
    """Each field is (rows, tags)."""

    jumped: Bools  # It is far from both of the two rows before, so the way back from a spike is no second spike.
    stuck: Bools  # It has not moved since it jumped.
    frozen: Bools  # It has repeated one value for longer than it ever did in training.


class SpikeFreezeCheck:
    """Follows one series of rows of measured tags."""

    def __init__(self, inputs: Sequence[Input], period: int) -> None:
        count = len(inputs)
        width = np.array([entry.high - entry.low for entry in inputs])
        self._period = period
        self._same = SAME * width
        self._near_rest = AT_REST * width
        self._max_step = np.array([entry.spike or np.inf for entry in inputs])
        self._max_repeats = np.array([-(-entry.frozen_after // period) or _NEVER for entry in inputs])
        self._resting_values = [(column, value) for column, entry in enumerate(inputs) for value in entry.rests_at]
        self._no_repeats = np.zeros(count, np.int64)

        self._time = BEFORE_ANY_STAMP
        self.newest_row = np.full(count, np.nan)
        self._older_row = np.full(count, np.nan)
        self._last_value = np.full(count, np.nan)  # each tag's newest value, however long ago
        self._repeats = self._no_repeats  # how often it has repeated that value
        self._began_with_jump = np.zeros(count, bool)  # whether it came to that value by a jump

    def check(self, times: Ints, values: Floats) -> SpikeFreezeFlags:
        """Take the next (rows,) times and (rows, tags) values, with NaN for a value that is no measurement."""
        jumped = self._update_jumps(times, values)

        has_value = ~np.isnan(values)
        last_values = carry_forward(self._last_value, values, has_value)
        repeated = np.abs(values - last_values[:-1]) <= self._same
        moved = has_value & ~repeated
        # A run's length is the number of repeats so far, less that number when the tag last moved.
        total_repeats = repeated.cumsum(axis=0)
        repeats = total_repeats - carry_forward(-self._repeats, total_repeats, moved)[1:]
        began_with_jump = carry_forward(self._began_with_jump, jumped, moved)[1:]
        self._last_value = last_values[-1].copy()
        self._repeats = repeats[-1].copy()
        self._began_with_jump = began_with_jump[-1].copy()

        for column, value in self._resting_values:
            repeated[:, column] &= np.abs(values[:, column] - value) > self._near_rest[column]
        return SpikeFreezeFlags(
            jumped=jumped,
            stuck=repeated & began_with_jump & (self._max_repeats < _NEVER),
            frozen=repeated & (repeats >= self._max_repeats),
        )

    def try_fast_path(self, time: int, values: Floats) -> bool:
        """Take one full row that is known not to have jumped. On False, the row needs `check` instead."""
        if time - self._time != self._period or np.count_nonzero(self._began_with_jump):
            return False
        repeated = np.abs(values - self.newest_row) <= self._same
        repeats = self._no_repeats
        if np.count_nonzero(repeated):
            repeats = (self._repeats + 1) * repeated
            if np.count_nonzero(repeats >= self._max_repeats):
                return False
        self._time = time
        self._older_row = self.newest_row
        self.newest_row = values
        self._last_value = values
        self._repeats = repeats
        return True

    def export_state(self) -> Arrays:
        return {
            "habit_time": np.array(self._time),
            "habit_rows": np.array([self._older_row, self.newest_row, self._last_value]),
            "habit_run": self._repeats,
            "habit_jumped": self._began_with_jump,
        }

    def restore_state(self, state: Arrays) -> None:
        self._time = int(state["habit_time"])
        self._older_row, self.newest_row, self._last_value = state["habit_rows"]
        self._repeats = state["habit_run"]
        self._began_with_jump = state["habit_jumped"]

    def _update_jumps(self, times: Ints, values: Floats) -> Bools:
        rows = np.vstack((self._older_row, self.newest_row, values))
        far_from_last = np.abs(values - rows[1:-1]) > self._max_step
        near_the_one_before = np.abs(values - rows[:-2]) <= self._max_step
        # Across a gap in time, the plant may have gone anywhere.
        follows_directly = np.diff(times, prepend=self._time) == self._period
        self._time = int(times[-1])
        self._older_row, self.newest_row = rows[-2:].copy()
        jumped: Bools = far_from_last & ~near_the_one_before & follows_directly[:, None]
        return jumped
