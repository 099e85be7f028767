"""Each running sensor has a clock that runs on unbroken when the wall clock is set or the gateway restarts."""

import math

from softsense.gateway.clock.scan_clock import Scan

MAX_MADE_UP_SCANS = 1_000  # After a stall, anything older than this is simply a gap.
MAX_OVERLAP_SHARE = 0.1  # An overlap of up to this share of a step is waited out.


class SensorClock:
    """Turns the stamps of scans into the sensor's stamps. All times are milliseconds.

    Rows must end on the wall clock's grid, so the two clocks differ by whole steps. When the wall clock moves by part
    of a step, the sensor's clock has to give way. It waits out a slight overlap. Otherwise it skips ahead, and until
    that jump has left the windows, every dead time is wrong by its length.

    `scan` is the time between scans, `step` that between estimates, and `period` the length of a row.
    """

    def __init__(self, *, scan: int, step: int, period: int, look_back: int) -> None:
        self._scan = scan
        self._step = step
        self._period = period
        self._look_back = look_back
        self.shift = 0  # the wall clock less the sensor's clock
        self.lead = 0.0  # the sensor's clock less the monotonic clock
        self.newest: int | None = None  # the sensor's newest stamp
        self.misaligned_until = -math.inf  # Estimates before this stamp of the sensor have a jump in their windows.
        self.resuming = False  # It has been restored, and has not yet seen a scan.

    def resume(self, newest: int, lead: float, misaligned_until: float) -> None:
        """Go on from an earlier run. Call `skip_downtime` with the first scan."""
        self.join(newest, lead)
        self.misaligned_until = misaligned_until
        self.resuming = True

    def join(self, newest: int, lead: float) -> None:
        """Go on from scans that were stamped by the wall clock, when that was `lead` ahead of the monotonic one."""
        self.newest = newest
        self.lead = lead

    def skip_downtime(self, scan: Scan) -> list[int]:
        """Move on to just before the first scan after a restart.

        Give the stamps of the missed scans in the rows at either end of the downtime. Only those rows are partly
        filled, so only they need to be told what they lack.
        """
        assert self.newest is not None
        self._align(scan)
        missed = range(scan.stamp - self.shift - self._scan, self.newest, -self._scan)  # newest first
        if missed:
            self.newest = missed[0]
        self.resuming = False
        scans_a_row = self._period // self._scan
        return sorted({*missed[:scans_a_row], *missed[-scans_a_row:]})

    def advance(self, scan: Scan) -> list[int]:
        """Give the stamps of any missed scans and then of this one, or none while an overlap is waited out."""
        if scan.stepped and self.newest is not None:
            self._align(scan)
        now = scan.stamp - self.shift
        self.lead = now - scan.start
        if self.newest is None or now - self._scan == self.newest:
            self.newest = now
            return [now]
        due = range(now, self.newest, -self._scan)  # newest first
        if due:
            self.newest = now
        max_scans = max(MAX_MADE_UP_SCANS, self._step // self._scan + 1)
        return list(reversed(due[:max_scans]))

    def _align(self, scan: Scan) -> None:
        """Choose the shift, in whole steps, that keeps the sensor's clock closest to running on unbroken."""
        exact_shift = scan.stamp - scan.start - self.lead
        slack = max(MAX_OVERLAP_SHARE * self._step, self._scan / 2)
        self.shift = int((exact_shift + slack) // self._step) * self._step
        self.lead = scan.stamp - self.shift - scan.start
        if abs(exact_shift - self.shift) > slack:
            self.misaligned_until = scan.stamp - self.shift + self._look_back
