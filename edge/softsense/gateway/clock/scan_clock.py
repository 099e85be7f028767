"""Scans are timed by the monotonic clock, and stamped with the grid of the wall clock. All times are milliseconds."""

import ctypes
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from softsense.times import SECOND

# Time services slew small errors, which moves the monotonic clock too. A larger difference is a step.
MIN_CLOCK_STEP = 500
MIN_TIME_FOR_FIRST_SCAN = 100  # The first scan must connect to each device as well as read it.
TIME_ERROR = 5  # Linux's `adjtimex` gives this when no time service has the clock in hand.
TIMEX_BYTES = 512  # This is more than `struct timex` needs. Filled with zeros, it asks for no change.
_CLOCK_BOOTTIME = getattr(time, "CLOCK_BOOTTIME", None)


def monotonic_ms() -> float:
    """Read a clock that no one can set. Where the system has such a clock, it also runs while the machine sleeps."""
    seconds = time.monotonic() if _CLOCK_BOOTTIME is None else time.clock_gettime(_CLOCK_BOOTTIME)
    return seconds * SECOND


def wall_ms() -> float:
    return time.time() * SECOND


@dataclass(frozen=True, slots=True)
class Scan:
    """One reading of every tag."""

    stamp: int  # a multiple of the scan time, in ms since 1970 UTC
    start: float  # the same moment on the monotonic clock
    deadline: float  # A reading later than this, on the monotonic clock, no longer belongs to the stamp.
    missed: range = range(0)  # the stamps of the scans just before, which a stall left out
    stepped: int = 0  # how far the wall clock was set since the last scan


class ScanClock:
    """Says when each scan is due, and notices when the wall clock is set. `scan` is the time between two scans."""

    def __init__(
        self, scan: int, monotonic: Callable[[], float] = monotonic_ms, wall: Callable[[], float] = wall_ms
    ) -> None:
        self._scan = scan
        self._monotonic = monotonic
        self._wall = wall
        self._wall_offset = wall() - monotonic()
        self._next_stamp = self._last_grid_time() + scan
        self._stepped = 0
        self.overruns = 0  # scans that were missed
        self.steps = 0  # times that the wall clock was set

    @property
    def lead_at_last_scan(self) -> float:
        """The wall clock less the monotonic clock, without any step that no scan has yet told of."""
        return self._wall_offset - self._stepped

    def start_at_once(self) -> None:
        """Make up the scan that has just begun, if there is still time to connect and read within it."""
        if self._next_stamp - self._wall_offset - self._monotonic() > MIN_TIME_FOR_FIRST_SCAN:
            self._next_stamp -= self._scan

    def seconds_to_next(self) -> float:
        """Give the seconds until the next scan, or less than 0 if it is overdue."""
        return (self._next_stamp - self._wall_offset - self._monotonic()) / SECOND

    def follow_wall_clock(self) -> None:
        """If the wall clock has been set, move the scans to its new grid."""
        # The wall clock is read between two monotonic readings, so a pause of this thread cannot pass for a step.
        before = self._monotonic()
        wall = self._wall()
        after = self._monotonic()
        if not before - MIN_CLOCK_STEP < wall - self._wall_offset < after + MIN_CLOCK_STEP:
            self._follow_step(wall - after - self._wall_offset, now=after)

    def begin(self) -> Scan:
        """Start the scan that is due."""
        stamp = max(self._last_grid_time(), self._next_stamp)
        missed = range(self._next_stamp, stamp, self._scan)
        self.overruns += len(missed)
        start = stamp - self._wall_offset
        scan = Scan(stamp=stamp, start=start, deadline=start + self._scan, missed=missed, stepped=self._stepped)
        self._next_stamp = stamp + self._scan
        self._stepped = 0
        return scan

    def _follow_step(self, step: float, now: float) -> None:
        """Move to the wall clock's new grid. Scans that were overdue before the step stay overdue."""
        overdue_scans = int(max(now + self._wall_offset - self._next_stamp, 0) // self._scan)
        self._wall_offset += step
        self._next_stamp = self._last_grid_time() + self._scan - overdue_scans * self._scan
        self._stepped += round(step)
        self.steps += 1

    def _last_grid_time(self) -> int:
        return int((self._monotonic() + self._wall_offset) // self._scan) * self._scan


@dataclass(frozen=True)
class Moment:
    """A time, noted so that another run can tell how long ago it was. The state file has these fields in this order."""

    boot: str  # the id of this start of the machine; empty where the system does not say
    monotonic: float
    wall: float
    synchronised: bool  # A time service had the wall clock in hand.

    def age(self, now: "Moment") -> float | None:
        """Give the milliseconds until `now`, or None where that is not certain: a Pi's clock stops while it is off."""
        if self.boot and self.boot == now.boot:
            return now.monotonic - self.monotonic
        if self.synchronised and now.synchronised and now.wall > self.wall:
            return now.wall - self.wall
        return None


def this_moment() -> Moment:
    boot = ""
    synchronised = False
    with suppress(OSError):  # Only Linux has the file, and only there is the clock's state asked for.
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        clock_state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(TIMEX_BYTES))
        synchronised = 0 <= clock_state < TIME_ERROR
    return Moment(boot=boot, monotonic=monotonic_ms(), wall=wall_ms(), synchronised=synchronised)
