"""Each tag is checked against its own past: for steps that are too long, and values that stay too long."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Floats, Ints, as_row
from softsense.sensor.rows import carry_forward
from softsense.sensor.spec import Input
from softsense.sensor.validation.recent_values import RECENT_ROWS, SAME, Movement

AT_REST = 1e-3  # of the trained range; this close to a value at which the tag may stay, it is resting there
_NEVER = 2**62  # rows

# A transmitter that has saturated lies still beyond its trained range. There, the tag's habits are no excuse.
SATURATED_BEYOND = 0.1  # of that range
SATURATED_REPEATS = 6

# A PLC may give in coarse steps what the historian had interpolated. Such a tag repeats itself far more than in
# training, and is frozen only once its run is too long for its own recent habit.
COARSER = 1.5  # times the smallest steps of training
MIN_COARSE_RUNS = 3  # Fewer recent runs of repeats may have been faults, and are no habit.
COARSE_FREEZE_CHANCE = 1e-5  # of a healthy coarse tag repeating itself for as long as it is allowed to
MAX_REPEAT_CHANCE = 0.95


class SpikeFreezeFlags(NamedTuple):
    """Each field is (rows, tags)."""

    jumped: Bools  # It is far from both of the two rows before, so the way back from a spike is no second spike.
    stuck: Bools  # It has not moved since it jumped, or it lies still beyond its range.
    frozen: Bools  # It has repeated one value for longer than it ever did in training.


def rows_by_chance(repeat_chance: float, false_alarm_chance: float) -> float:
    """Give the length of a run that has only `false_alarm_chance`, if each row repeats the last by `repeat_chance`."""
    return math.log(false_alarm_chance) / math.log(repeat_chance)


class SpikeFreezeCheck:
    """Follows one series of rows of measured tags. `harmless` is each tag's error that does not matter."""

    def __init__(self, inputs: Sequence[Input], period: int, harmless: Floats) -> None:
        self._inputs = inputs
        self._harmless = harmless
        self._max_step = as_row([entry.spike or np.inf for entry in inputs])
        self._max_repeats = np.array([-(-entry.frozen_after // period) or _NEVER for entry in inputs])
        low, high = np.transpose([(entry.low, entry.high) for entry in inputs])
        self._middle = (low + high) / 2
        self._saturated_distance = (0.5 + SATURATED_BEYOND) * (high - low)
        self._resting_values = [(column, value) for column, entry in enumerate(inputs) for value in entry.rests_at]

        self._no_repeats = np.zeros(len(inputs), np.int64)
        self._repeats = self._no_repeats  # how often each tag has repeated its newest value
        self._began_with_jump = np.zeros(len(inputs), bool)  # whether it came to that value by a jump
        self._allowed_repeats = self._max_repeats  # for that run, which is more for a coarse tag

    def check(self, movement: Movement) -> SpikeFreezeFlags:
        max_step = self._max_step * movement.wait_factor
        jumped = movement.step > max_step
        if np.count_nonzero(jumped):
            jumped &= ~(np.abs(movement.values - movement.rows_ago(2)) <= max_step)

        if np.count_nonzero(movement.moved) == movement.moved.size:  # No run goes on, so none needs counting.
            self._repeats = self._no_repeats
            self._began_with_jump = jumped[-1].copy()
            return SpikeFreezeFlags(jumped, stuck=movement.repeated, frozen=movement.repeated)

        # A run's length is the number of repeats so far, less that number when the tag last moved.
        total_repeats = movement.repeated.cumsum(axis=0)
        repeats = total_repeats - carry_forward(-self._repeats, total_repeats, movement.moved)[1:]
        began_with_jump = carry_forward(self._began_with_jump, jumped, movement.moved)[1:]
        self._repeats = repeats[-1].copy()
        self._began_with_jump = began_with_jump[-1].copy()

        suspect = movement.repeated & ~self._is_resting(movement.values)
        too_long = suspect & (repeats >= self._max_repeats)
        if np.count_nonzero(too_long):
            too_long &= repeats >= self._update_allowed_repeats(movement, too_long & (repeats == self._max_repeats))
        saturated = (repeats >= SATURATED_REPEATS) & (np.abs(movement.values - self._middle) > self._saturated_distance)
        stuck = suspect & (began_with_jump | saturated) & (self._max_repeats < _NEVER)
        return SpikeFreezeFlags(jumped, stuck=stuck, frozen=too_long)

    def export_state(self) -> Arrays:
        return {"habit_run": self._repeats, "habit_jumped": self._began_with_jump, "allowed_run": self._allowed_repeats}

    def restore_state(self, state: Arrays) -> None:
        self._repeats = state["habit_run"]
        self._began_with_jump = state["habit_jumped"]
        self._allowed_repeats = state["allowed_run"]

    def _is_resting(self, values: Floats) -> Bools:
        is_resting = np.zeros(values.shape, bool)
        for column, value in self._resting_values:
            entry = self._inputs[column]
            is_resting[:, column] |= np.abs(values[:, column] - value) <= AT_REST * (entry.high - entry.low)
        return is_resting

    def _update_allowed_repeats(self, movement: Movement, reaches_limit: Bools) -> Ints:
        """Decide how long each run may get, in the row in which it reaches the trained limit."""
        decided = np.zeros(reaches_limit.shape, np.int64)
        for row, column in np.argwhere(reaches_limit).tolist():
            decided[row, column] = self._coarse_limit(movement.history[row : row + RECENT_ROWS + 1, column], column)
        allowed = carry_forward(self._allowed_repeats, decided, reaches_limit)[1:]
        self._allowed_repeats = allowed[-1].copy()
        return allowed

    def _coarse_limit(self, recent: Floats, column: int) -> int:
        """Give the repeats that a tag's recent values allow if they come in harmless coarse steps, and else 0."""
        entry = self._inputs[column]
        steps = np.abs(np.diff(recent[~np.isnan(recent)]))
        moved = steps > SAME * (entry.high - entry.low)
        runs_ended = np.count_nonzero(moved[1:] & ~moved[:-1])
        if runs_ended < MIN_COARSE_RUNS:
            return 0
        resolution = steps[moved].min()
        rounding_error = resolution / math.sqrt(12)  # the standard deviation of an even spread over one step
        if resolution <= COARSER * entry.resolution or rounding_error > self._harmless[column]:
            return 0
        repeat_chance = min(1 - moved.mean(), MAX_REPEAT_CHANCE)
        return int(rows_by_chance(repeat_chance, COARSE_FREEZE_CHANCE))
