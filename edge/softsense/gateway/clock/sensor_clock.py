"""A live sensor's own clock, which runs on unbroken when the wall clock is set or the gateway restarts."""

import math

from softsense.gateway.clock.scan_clock import Scan

MAX_MADE_UP = 1_000  # scans after a stall; anything older is simply a gap
MAX_OVERLAP = 0.1  # of a step


class SensorClock:
    """Rows must end on the wall clock's grid, so the two clocks differ by whole steps: by `shift`.

    When the wall clock moves by part of a step, the sensor's has to give. It waits out a slight overlap; otherwise
    it skips ahead, and until that jump has left the windows, every dead time is off by it.
    """

    def __init__(self, scan: int, step: int, period: int, look_back: int) -> None:
        self._scan, self._step, self._period, self._look_back = scan, step, period, look_back
        self.shift = 0
        self.newest: int | None = None
        self.lead = 0.0  # how far it is ahead of the steady clock
        self.misaligned_until = -math.inf
        self.resuming = False

    def resume(self, newest: int, lead: float) -> None:
        self.newest, self.lead, self.resuming = newest, lead, True

    def join(self, newest: int, lead: float) -> None:
        """Go on from scans that were stamped by the wall clock as it is now."""
        self.newest, self.lead = newest, lead

    def downtime(self, scan: Scan) -> list[int]:
        """On resuming: the scans that were not made, in the rows at either end, which alone are partly filled."""
        assert self.newest is not None
        self._align(scan, scan.stamp - scan.start - self.lead)
        down, edge = range(scan.stamp - self.shift - self._scan, self.newest, -self._scan), self._period // self._scan
        self.newest, self.resuming = max([self.newest, *down[:1]]), False
        return sorted({*down[:edge], *down[-edge:]})

    def stamps(self, scan: Scan) -> list[int]:
        """This scan's stamp, after those of any that were missed; or none, while an overlap is waited out."""
        if scan.stepped and self.newest is not None:
            self._align(scan, scan.stamp - scan.start - self.lead)
        now = scan.stamp - self.shift
        if now - self._scan == self.newest:
            self.newest, self.lead = now, now - scan.start
            return [now]
        due = range(now, now - 1 if self.newest is None else self.newest, -self._scan)
        self.newest, self.lead = now if due else self.newest, now - scan.start
        return list(due[: max(MAX_MADE_UP, self._step // self._scan + 1)][::-1])

    def _align(self, scan: Scan, apart: float) -> None:
        slack = max(MAX_OVERLAP * self._step, self._scan / 2)
        self.shift = int((apart + slack) // self._step) * self._step
        self.lead = scan.stamp - self.shift - scan.start
        if abs(apart - self.shift) > slack:
            self.misaligned_until = scan.stamp - self.shift + self._look_back
