"""A table is played against the clock, with faults on a timetable. Times are in ms."""

import time
from dataclasses import dataclass
from typing import Literal

import numpy as np

from softsense.arrays import Floats
from softsense.times import SECOND
from softsense_train.historian.grid import usual_step
from softsense_train.historian.table import Table

# The first three change one tag, and "zeros" changes all. "busy" and "silent" are for the server to act out.
Fault = Literal["nan", "frozen", "spike", "zeros", "busy", "silent"]
SPIKE_FACTOR = 1e6  # takes a value far outside any trained range


@dataclass(frozen=True)
class Timetable:
    """The faults take turns. Each turn lasts `every`, and its fault is in force for the last `length` of that."""

    faults: tuple[Fault, ...] = ()
    every: int = 60 * SECOND
    length: int = 10 * SECOND


class Playback:
    """Plays a table's rows over and over, at `speed` times their own pace. Gaps in the table are skipped."""

    def __init__(self, table: Table, speed: float = 1.0, timetable: Timetable | None = None) -> None:
        self.table = table
        self._timetable = timetable or Timetable()
        self._step = usual_step(table.times) / speed
        # Each row is shown from half a step early, so that a scan on the grid never races the change of row.
        self._start = (time.time() * SECOND // self._step - 0.5) * self._step

    def row_at(self, stamp: float) -> int:
        return max(int((stamp - self._start) // self._step), 0) % len(self.table.times)

    def now(self) -> tuple[Floats, Fault | None]:
        """Give the (tags,) values to serve and the fault in force. Each round of the faults strikes the next tag."""
        stamp = time.time() * SECOND
        values = self.table.values[self.row_at(stamp)].copy()
        timetable = self._timetable
        turn, into_turn = divmod(stamp - self._start, timetable.every)
        if not timetable.faults or into_turn < timetable.every - timetable.length:
            return values, None
        rounds, place = divmod(int(turn), len(timetable.faults))
        fault = timetable.faults[place]
        column = rounds % len(values)
        if fault == "nan":
            values[column] = np.nan
        elif fault == "frozen":
            fault_start = stamp - into_turn + timetable.every - timetable.length
            values[column] = self.table.values[self.row_at(fault_start), column]
        elif fault == "spike":
            values[column] *= SPIKE_FACTOR
        elif fault == "zeros":
            values *= 0
        return values, fault
