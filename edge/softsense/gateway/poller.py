"""A source's thread: it reads when the scan loop asks, and posts what arrives in time."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from queue import SimpleQueue

from softsense.arrays import Floats
from softsense.gateway.clock.scan_clock import Scan, monotonic_ms
from softsense.sources import Source

log = logging.getLogger(__name__)

Group = tuple[str, int]  # a source's name, and the group's number in it


@dataclass(frozen=True, slots=True)
class Reading:
    scan: Scan
    group: Group
    values: Floats


class Poller:
    def __init__(self, name: str, source: Source, deliver: Callable[[Reading], None]) -> None:
        self.name, self.source, self._deliver = name, source, deliver
        self.groups = [(name, i) for i in range(len(source.groups))]
        self._wanted: Scan | None = None  # only the newest request counts, so none pile up behind a hung device
        self._asked = SimpleQueue[bool]()
        self._jobs: dict[str, Callable[[], None]] = {}
        self._stopping = self._crashed = False
        self._thread = threading.Thread(target=self._run, name=f"source {name}", daemon=True)

    def start(self) -> None:
        log.info("%s reads %s", self.name, "; ".join(self.source.describe()) or "nothing")
        self._thread.start()

    def request(self, scan: Scan) -> None:
        self._wanted = scan
        self._wake()

    def submit(self, key: str, job: Callable[[], None]) -> None:
        """Have the thread run a job, in place of any with the same key that it has not yet begun."""
        self._jobs[key] = job
        self._wake()

    def alive(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        self._stopping = True
        self._wake()

    def join(self, deadline: float) -> None:
        if self._thread.is_alive():
            self._thread.join(max(deadline - time.monotonic(), 0))

    def problems(self, late_groups: set[Group]) -> Mapping[str, list[str]]:
        """The tags that failed in the last scan, by cause."""
        late = [
            tag for i, tags in zip(self.groups, self.source.groups, strict=True) if i in late_groups for tag in tags
        ]
        by_cause = defaultdict(list)
        for tag, cause in {**dict.fromkeys(late, "no answer within the scan time"), **self.source.problems()}.items():
            by_cause[cause].append(tag)
        return dict(by_cause)

    def _wake(self) -> None:
        if self._asked.empty():
            self._asked.put(True)

    def _run(self) -> None:
        served = None
        while self._asked.get() and not self._stopping:
            try:
                for key in list(self._jobs):
                    self._jobs.pop(key)()
                if (scan := self._wanted) is not served and scan is not None:
                    self._read(served := scan)
            except Exception:  # a fault in one source must cost no more than its tags
                if not self._crashed:
                    log.exception("%s failed unexpectedly; trying again at each scan", self.name)
                self._crashed = True
            if self._stopping:
                break
        self.source.close()

    def _read(self, scan: Scan) -> None:
        for group, values in self.source.read():
            if monotonic_ms() < scan.deadline:
                self._deliver(Reading(scan, self.groups[group], values))
            elif self._wanted is not scan:
                break  # the rest would be late too, and a newer scan is waiting
