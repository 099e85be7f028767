"""Each tag against its own habit: steps that are too long, and values that stay too long."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Floats, Ints
from softsense.sensor.rows import carry_forward
from softsense.sensor.spec import Input

SAME = 1e-12  # of the trained range: the means of different numbers of equal samples differ in their last digit
AT_REST = 1e-3  # of it, from a value at which the tag may stay
_NEVER = 2**62


class SpikeFreezeFlags(NamedTuple):
    """(rows, tags) each."""

    jumped: Bools  # far from both of the two rows before, so the way back from a spike is none
    stuck: Bools  # it has not moved since it jumped
    frozen: Bools


class SpikeFreezeCheck:
    """One lane's. Takes rows of measured tags, with NaN for a value that is no measurement."""

    def __init__(self, inputs: Sequence[Input], period: int) -> None:
        self._period, count = period, len(inputs)
        width = np.array([entry.high - entry.low for entry in inputs])
        self._same, self._near = SAME * width, AT_REST * width
        self.spike = np.array([entry.spike or np.inf for entry in inputs])
        self._repeats = np.array([-(-entry.frozen_after // period) or _NEVER for entry in inputs])
        self._rests = [(i, value) for i, entry in enumerate(inputs) for value in entry.rests_at]
        self._time = -_NEVER
        self.newest = self._older = self._known = np.full(count, np.nan)  # two rows, and each tag's last value
        self._run = self._no_run = np.zeros(count, np.int64)
        self._began_jumping = np.zeros(count, bool)

    def __call__(self, times: Ints, values: Floats) -> SpikeFreezeFlags:
        rows, follows = (
            np.vstack((self._older, self.newest, values)),
            np.diff(times, prepend=self._time) == self._period,
        )
        jumped = (np.abs(values - rows[1:-1]) > self.spike) & ~(np.abs(values - rows[:-2]) <= self.spike)
        jumped &= follows[:, None]
        valid = ~np.isnan(values)
        known = carry_forward(self._known, values, valid)
        repeated = np.abs(values - known[:-1]) <= self._same
        began, count = valid & ~repeated, repeated.cumsum(axis=0)
        run = count - carry_forward(-self._run, count, began)[1:]
        began_jumping = carry_forward(self._began_jumping, jumped, began)[1:]
        self._time, self._older, self.newest, self._known = int(times[-1]), *rows[-2:].copy(), known[-1].copy()
        self._run, self._began_jumping = run[-1].copy(), began_jumping[-1].copy()
        for column, value in self._rests:
            repeated[:, column] &= np.abs(values[:, column] - value) > self._near[column]
        return SpikeFreezeFlags(
            jumped, repeated & began_jumping & (self._repeats < _NEVER), repeated & (run >= self._repeats)
        )

    def step(self, time: int, values: Floats) -> bool:
        """Take one whole row that is known not to have jumped, unless it needs the longer look of a call."""
        if time - self._time != self._period or np.count_nonzero(self._began_jumping):
            return False
        repeated, run = np.abs(values - self.newest) <= self._same, self._no_run
        if np.count_nonzero(repeated):
            run = (self._run + 1) * repeated
            if np.count_nonzero(run >= self._repeats):
                return False
        self._time, self._older, self.newest, self._known, self._run = time, self.newest, values, values, run
        return True

    def export_state(self) -> Arrays:
        return {
            "habit_time": np.array(self._time),
            "habit_rows": np.array([self._older, self.newest, self._known]),
            "habit_run": self._run,
            "habit_jumped": self._began_jumping,
        }

    def restore_state(self, state: Arrays) -> None:
        self._time, self._run, self._began_jumping = int(state["habit_time"]), state["habit_run"], state["habit_jumped"]
        self._older, self.newest, self._known = state["habit_rows"]
