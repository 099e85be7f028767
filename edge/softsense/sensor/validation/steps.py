"""Steps that a tag has never made, such as a transmitter's after its span was changed.

After such a step the tag moves as usual, inside its range, so no later row shows the fault. The step therefore stands
until the tag steps back, a reference agrees with the estimate, or a person accepts it. This module follows the tags.
The sensor sets what it finds against the references.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Floats, Ints, as_row
from softsense.sensor.rows import BEFORE_ANY_STAMP
from softsense.sensor.spec import Input
from softsense.sensor.validation.recent_values import RECENT_ROWS, Movement

# A step back need not be as long as the step was: a wrong span's error changes with the tag's level. The share is
# larger over two rows, in which the healthy tag goes further.
RETURN_IN_ONE_ROW = 0.6
RETURN_IN_TWO_ROWS = 0.8
# A tag has also returned if it gets this near to its old level, as a share of the step, sooner than chance could take
# it there. Later on, the healthy movement of a wrongly scaled tag will cross that level too.
NEAR_OLD_LEVEL = 0.3
MIN_RETURN_ROWS = 4
LEVEL_ROWS = 7  # A tag's level is the median of this many rows, which a short excursion does not move.
MIN_LEVEL_CHANGE = 0.4  # of a step; a healthy trend against the step may hide some of it


class StepDoubt(NamedTuple):
    """Some rows are in doubt for one tag while the newest reference that agreed lies in a span of sample times."""

    column: int
    times: Ints  # of the rows
    agreed_from: int
    agreed_before: int


@dataclass
class _Step:
    size: float  # with its sign; 0 once the tag has returned
    old_level: float
    began: float  # the time of the first step of those that stand
    changed: float  # the time of the newest step, or of the return


class StepCheck:
    """Follows one series of rows. `harmless` is each tag's error that does not matter, or inf to leave a tag out.

    `look_back` is how long a step takes to reach the whole estimate. An earlier reference says nothing of it.
    """

    def __init__(self, inputs: Sequence[Input], period: int, look_back: int, harmless: Floats) -> None:
        self._period = period
        self._look_back = look_back
        limits = np.maximum(np.transpose([_limits(entry) for entry in inputs]), harmless)
        self._one_row_limit, self._two_row_limit = map(as_row, limits)
        self._steps: dict[int, _Step] = {}  # by column

    def check(self, times: Ints, movement: Movement, vouched_for: Bools) -> list[StepDoubt]:
        """Take the next rows. A step is the plant's own where the other tags have `vouched_for` the new value."""
        sizes = self._new_steps(movement, vouched_for)
        columns = set(self._steps)
        if sizes is not None:
            columns.update(np.flatnonzero(sizes.any(axis=0)).tolist())
        doubts = []
        for column in sorted(columns):
            column_sizes = np.zeros(len(times)) if sizes is None else sizes[:, column]
            doubts += self._follow(column, times, movement.history[RECENT_ROWS - 2 :, column], column_sizes)
        return doubts

    def is_standing(self, column: int, agreed_at: int) -> bool:
        """Tell whether a tag's step puts estimates in doubt, given the sample time of the newest agreeing reference."""
        doubts = self._doubts(column, np.empty(0, np.int64))
        return any(doubt.agreed_from <= agreed_at < doubt.agreed_before for doubt in doubts)

    def accept(self, column: int) -> None:
        self._steps.pop(column, None)

    def export_state(self) -> Arrays:
        return {"steps": np.array([[column, *astuple(step)] for column, step in self._steps.items()])}

    def restore_state(self, state: Arrays, shift: int = 0) -> None:
        for column, size, old_level, began, changed in state["steps"].tolist():
            self._steps[int(column)] = _Step(size, old_level, began + shift, changed + shift)

    def _new_steps(self, movement: Movement, vouched_for: Bools) -> Floats | None:
        """Give the (rows, tags) size of each new step, or None if there is none.

        A row is a mean, so a step in the middle of its period is shared between two rows.
        """
        over_two_rows = movement.values - movement.rows_ago(2)
        two_row_limit = self._two_row_limit * movement.wait_factor
        is_long = movement.step > self._one_row_limit * movement.wait_factor
        is_split = np.abs(over_two_rows) > two_row_limit
        if not (np.count_nonzero(is_long) or np.count_nonzero(is_split)):
            return None
        counted_before = np.abs(movement.rows_ago(1) - movement.rows_ago(2)) > self._one_row_limit
        counted_before |= np.abs(movement.rows_ago(1) - movement.rows_ago(3)) > self._two_row_limit
        sizes = np.where(is_split & movement.moved & ~counted_before, over_two_rows, 0.0)
        sizes = np.where(is_long, movement.values - movement.rows_ago(1), sizes)
        sizes[vouched_for] = 0
        # The way back from a short excursion may take several rows. It ends near where the tag was, and is no step.
        for row, column in np.argwhere(sizes).tolist():
            before = movement.history[RECENT_ROWS + row - LEVEL_ROWS : RECENT_ROWS + row, column]
            level = np.median(before[~np.isnan(before)])
            if (movement.values[row, column] - level) / sizes[row, column] < MIN_LEVEL_CHANGE:
                sizes[row, column] = 0
        return sizes

    def _follow(self, column: int, times: Ints, history: Floats, sizes: Floats) -> list[StepDoubt]:
        """Go through one tag's rows. `history` has its values, from two rows before the first."""
        doubts = []
        first_undecided = 0
        values = history.tolist()
        for row, (time, size) in enumerate(zip(times.tolist(), sizes.tolist(), strict=True)):
            step = self._steps.get(column)
            has_returned = step is not None and self._has_returned(step, column, time, values[row : row + 3])
            if not (has_returned or size):
                continue
            doubts += self._doubts(column, times[first_undecided:row])
            first_undecided = row
            if step and has_returned:
                self._note_return(column, step, time)
            elif step and step.size:
                step.size += size
                step.changed = time
            else:
                self._steps[column] = _Step(size, old_level=values[row + 2] - size, began=time, changed=time)
        return doubts + self._doubts(column, times[first_undecided:])

    def _has_returned(self, step: _Step, column: int, time: int, last_three: Sequence[float]) -> bool:
        if not step.size:
            return False
        two_ago, one_ago, value = last_three
        if (one_ago - value) / step.size > RETURN_IN_ONE_ROW or (two_ago - value) / step.size > RETURN_IN_TWO_ROWS:
            return True
        rows_for_chance = max((step.size / self._one_row_limit[0, column]) ** 2, MIN_RETURN_ROWS)
        is_soon = time - step.began <= rows_for_chance * self._period
        return bool(is_soon and (value - step.old_level) / step.size < NEAR_OLD_LEVEL)

    def _note_return(self, column: int, step: _Step, time: int) -> None:
        if time - step.began <= self._look_back:
            del self._steps[column]
        else:
            step.size = 0.0
            step.changed = time

    def _doubts(self, column: int, times: Ints) -> list[StepDoubt]:
        step = self._steps.get(column)
        if step is None:
            return []
        # After a return there is doubt only if references have meanwhile corrected the estimate for the step.
        agreed_from = BEFORE_ANY_STAMP if step.size else int(step.began) + self._look_back
        return [StepDoubt(column, times, agreed_from, agreed_before=int(step.changed) + self._look_back)]


def _limits(entry: Input) -> tuple[float, float]:
    """Give the longest change that is not a step, over one row and over two. None is shorter than a spike."""
    spike = entry.spike or math.inf
    one_row, two_rows = entry.longest_steps or (spike, 2 * spike)
    return max(one_row, spike), max(two_rows, spike)
