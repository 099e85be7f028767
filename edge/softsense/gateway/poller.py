"""A source's thread. It reads when the scan loop asks, and delivers the values that arrive in time."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from queue import SimpleQueue

from softsense.arrays import Floats
from softsense.gateway.clock.scan_clock import Scan, monotonic_ms
from softsense.sources import Doubt, Source
from softsense.sources.faults import Fault, FaultKind

log = logging.getLogger(__name__)

Group = tuple[str, int]  # a source's name, and the group's number in it

LATE = Fault(FaultKind.OTHER, "no answer within the scan time", of_link=True)


@dataclass(frozen=True, slots=True)
class Reading:
    """The values of one group of tags in one scan. `values` has shape (tags in the group,), with NaN for a failure."""

    scan: Scan
    group: Group
    values: Floats
    doubts: Mapping[str, Doubt]


class Poller:
    """Runs one source in a thread of its own, so that a slow or hung device holds up nothing else.

    `deliver` is called from that thread. Only `join` waits.
    """

    def __init__(self, name: str, source: Source, deliver: Callable[[Reading], None]) -> None:
        self.name = name
        self.source = source
        self.groups = [(name, i) for i in range(len(source.groups))]
        self._deliver = deliver
        self._requested: Scan | None = None  # only the newest request counts, so none pile up behind a hung device
        self._served: Scan | None = None
        self._wake_ups = SimpleQueue[bool]()
        self._jobs: dict[str, Callable[[], None]] = {}
        self._stopping = False
        self._crash_logged = False
        self._thread = threading.Thread(target=self._run, name=f"source {name}", daemon=True)

    def start(self) -> None:
        log.info("%s reads %s", self.name, "; ".join(self.source.describe()) or "nothing")
        self._thread.start()

    def request(self, scan: Scan) -> None:
        """Have the thread read every tag for this scan."""
        self._requested = scan
        self._wake()

    def submit(self, key: str, job: Callable[[], None]) -> None:
        """Have the thread run a job, in place of any with the same key that it has not yet begun."""
        self._jobs[key] = job
        self._wake()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        self._stopping = True
        self._wake()

    def join(self, deadline: float) -> None:
        """Wait for the thread to end, at most until `deadline` in seconds of `time.monotonic`."""
        if self._thread.is_alive():
            self._thread.join(max(deadline - time.monotonic(), 0))

    def faults(self, late_groups: set[Group]) -> dict[str, Fault]:
        """Give the fault of each tag that failed in the last scan. One that the source knows says more than `LATE`."""
        faults: dict[str, Fault] = {}
        for group, tags in zip(self.groups, self.source.groups, strict=True):
            if group in late_groups:
                faults |= dict.fromkeys(tags, LATE)
        return faults | dict(self.source.faults())

    def _wake(self) -> None:
        if self._wake_ups.empty():
            self._wake_ups.put(True)

    def _run(self) -> None:
        while self._wake_ups.get() and not self._stopping:
            try:
                self._work()
            except Exception:  # a fault in one source must cost no more than its tags
                if not self._crash_logged:
                    log.exception("%s failed unexpectedly; trying again at each scan", self.name)
                self._crash_logged = True
            if self._stopping:
                break
        self.source.close()

    def _work(self) -> None:
        """Run the waiting jobs. Then read for the newest scan, unless that has been tried."""
        for key in list(self._jobs):
            job = self._jobs.pop(key)
            job()
        scan = self._requested
        if scan is not None and scan is not self._served:
            self._served = scan
            self._read(scan)

    def _read(self, scan: Scan) -> None:
        for group, values in self.source.read():
            if monotonic_ms() < scan.deadline:
                self._deliver(Reading(scan, self.groups[group], values, self.source.doubts()))
            elif self._requested is not scan:
                break  # the rest would be late too, and a newer scan is waiting
