"""Scan times: steady ticks, stamped with the wall clock's grid."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from softsense.times import SECOND

# Time services slew small errors, which moves the steady clock too. A larger difference is a step.
MIN_STEP = 500
MIN_FIRST_SCAN = 100
_SINCE_BOOT = getattr(time, "CLOCK_BOOTTIME", None)
TIME_ERROR = 5  # Linux's word that no time service has the clock in hand


def monotonic_ms() -> float:
    """A clock that no one can set. Where the system has one, it also runs while the machine sleeps."""
    return (time.monotonic() if _SINCE_BOOT is None else time.clock_gettime(_SINCE_BOOT)) * SECOND


def wall_ms() -> float:
    return time.time() * SECOND


@dataclass(frozen=True, slots=True)
class Scan:
    stamp: int  # a multiple of the scan time, in ms since 1970 UTC
    start: float  # the same moment on the steady clock
    deadline: float  # a reading later than this no longer belongs to the stamp
    missed: range = range(0)  # stamps of the scans just before, which a stall left out
    stepped: int = 0  # how far the wall clock was set since the last scan


class ScanClock:
    def __init__(
        self, scan: int, steady: Callable[[], float] = monotonic_ms, wall: Callable[[], float] = wall_ms
    ) -> None:
        self._scan, self._steady, self._wall = scan, steady, wall
        self._offset = wall() - steady()
        self._next = self._grid_time() + scan
        self._stepped = 0
        self.overruns = self.steps = 0

    def start_at_once(self) -> None:
        """Make up the scan that has just begun, if there is still time to connect and read within it."""
        if self._next - self._offset - self._steady() > MIN_FIRST_SCAN:
            self._next -= self._scan

    def seconds_to_next(self) -> float:
        before, wall, after = self._steady(), self._wall(), self._steady()
        # The clock is read between two ticks, so a pause of this thread cannot pass for a step.
        if not before - MIN_STEP < wall - self._offset < after + MIN_STEP:
            step = wall - after - self._offset
            overdue = max(after + self._offset - self._next, 0) // self._scan
            self._offset += step
            self._next = self._grid_time() + self._scan - int(overdue) * self._scan
            self._stepped += round(step)
            self.steps += 1
        return (self._next - self._offset - after) / SECOND

    def begin(self) -> Scan:
        """Start the scan that is due."""
        stamp = max(self._grid_time(), self._next)
        missed = range(self._next, stamp, self._scan)
        self.overruns += len(missed)
        start = stamp - self._offset
        scan = Scan(stamp, start, start + self._scan, missed, self._stepped)
        self._next, self._stepped = stamp + self._scan, 0
        return scan

    def _grid_time(self) -> int:
        return int((self._steady() + self._offset) // self._scan) * self._scan


@dataclass(frozen=True)
class Moment:
    """A time, noted so that another run can tell how long ago it was."""

    boot: str  # empty where the system does not say
    steady: float
    wall: float
    synchronised: bool

    def age(self, now: "Moment") -> float | None:
        """Milliseconds until `now`, or None where that is not certain: a Pi's clock stops while it is off."""
        if self.boot and self.boot == now.boot:
            return now.steady - self.steady
        return now.wall - self.wall if self.synchronised and now.synchronised and now.wall > self.wall else None


def this_moment() -> Moment:
    boot, synchronised = "", False
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        import ctypes

        synchronised = 0 <= ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) < TIME_ERROR
    return Moment(boot, monotonic_ms(), wall_ms(), synchronised)
