"""A table played against the clock, with faults on a timetable."""

import time
from dataclasses import dataclass
from typing import Literal

import numpy as np

from softsense.arrays import Floats
from softsense.times import SECOND
from softsense_train.historian.grid import usual_step
from softsense_train.historian.table import Table

Fault = Literal["nan", "frozen", "spike", "zeros", "busy", "silent"]
SPIKE = 1e6


@dataclass(frozen=True)
class Timetable:
    """The last `length` ms of each `every` has the next of the faults."""

    faults: tuple[Fault, ...] = ()
    every: int = 60 * SECOND
    length: int = 10 * SECOND


class Playback:
    """Plays the samples over and over, at `speed` times their own pace."""

    def __init__(self, table: Table, speed: float = 1.0, timetable: Timetable | None = None) -> None:
        self.table, self._timetable = table, timetable or Timetable()
        # Gaps are skipped, and each sample is shown from half a step early, so a scan on the grid never races it.
        self.step = usual_step(table.times) / speed
        self._start = (time.time() * SECOND // self.step - 0.5) * self.step

    def row_at(self, stamp: float) -> int:
        return max(int((stamp - self._start) // self.step), 0) % len(self.table.times)

    def now(self) -> tuple[Floats, Fault | None]:
        """The values to serve, and the fault in force. A fault of one tag moves on to the next each time round."""
        stamp, (faults, every, length) = time.time() * SECOND, vars(self._timetable).values()
        values, (turn, into) = self.table.values[self.row_at(stamp)].copy(), divmod(stamp - self._start, every)
        if not faults or into < every - length:
            return values, None
        fault, tag = faults[int(turn) % len(faults)], int(turn) // len(faults) % len(values)
        frozen = self.table.values[self.row_at(stamp - into + every - length), tag]
        values[tag] = {"nan": np.nan, "frozen": frozen, "spike": values[tag] * SPIKE}.get(fault, values[tag])
        return values * (fault != "zeros"), fault
