"""A source's thread: it reads when the scan loop asks, and posts what arrives in time."""

import logging
import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from queue import SimpleQueue

from softsense.arrays import Floats
from softsense.gateway.clock import Scan, steady_ms
from softsense.sources import Source

log = logging.getLogger(__name__)

CLOSING_TIME = 0.2


@dataclass(frozen=True, slots=True)
class Reading:
    scan: Scan
    group: int  # numbered across all sources
    values: Floats


class Poller:
    def __init__(self, name: str, source: Source, first_group: int, inbox: "SimpleQueue[Reading | None]") -> None:
        self.name, self.source = name, source
        self.groups = range(first_group, first_group + len(source.groups))
        self._inbox = inbox
        self._wanted: Scan | None = None  # only the newest request counts, so none pile up behind a hung device
        self._asked = threading.Event()
        self._crashed = False
        self._thread = threading.Thread(target=self._run, name=f"source {name}", daemon=True)

    def start(self) -> None:
        for line in self.source.describe():
            log.info("%s reads %s", self.name, line)
        self._thread.start()

    def request(self, scan: Scan | None) -> None:
        """Ask for a reading; None ends the thread."""
        self._wanted = scan
        self._asked.set()

    def join(self) -> None:
        self._thread.join(CLOSING_TIME)

    def problems(self, late_groups: set[int]) -> Mapping[str, list[str]]:
        """The tags that failed in the last scan, by cause."""
        late = [
            tag for i, tags in zip(self.groups, self.source.groups, strict=True) if i in late_groups for tag in tags
        ]
        by_cause = defaultdict(list)
        for tag, cause in {**dict.fromkeys(late, "no answer within the scan time"), **self.source.problems()}.items():
            by_cause[cause].append(tag)
        return dict(by_cause)

    def _run(self) -> None:
        served = None
        while self._asked.wait():
            self._asked.clear()
            if (scan := self._wanted) is None:
                break
            if scan is not served:
                self._read(served := scan)
        self.source.close()

    def _read(self, scan: Scan) -> None:
        try:
            for group, values in self.source.read():
                if steady_ms() < scan.deadline:
                    self._inbox.put(Reading(scan, self.groups[group], values))
                elif self._wanted is not scan:
                    break  # the rest would be late too, and a newer scan is waiting
        except Exception:  # a fault in one source must cost no more than its tags
            if not self._crashed:
                log.exception("%s failed unexpectedly; trying again at each scan", self.name)
            self._crashed = True
            self.source.close()
