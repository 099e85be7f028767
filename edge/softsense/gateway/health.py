"""The gateway's health, announced when it changes and logged when a source's does."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from softsense import __version__
from softsense.arrays import Floats
from softsense.gateway.channel import Channel
from softsense.gateway.clock import Scan, ScanClock
from softsense.gateway.poller import Poller
from softsense.sinks import Sink
from softsense.times import SECOND, format_stamp

log = logging.getLogger(__name__)

LOOK_EVERY = SECOND
REPEAT_EVERY = 30 * SECOND
MOST_TAGS_LOGGED = 5


class Health:
    def __init__(
        self, clock: ScanClock, pollers: Sequence[Poller], channels: Sequence[Channel], sinks: Mapping[str, Sink]
    ) -> None:
        self._clock, self._pollers, self._channels, self._sinks = clock, pollers, channels, sinks
        self._looked = self._announced = -math.inf
        self._last: dict[str, Any] = {"overruns": 0, "clock_steps": 0, "sources": {}, "sensors": {}, "sinks": {}}
        self._time = "its start"

    def update(self, scan: Scan, late_groups: set[int]) -> None:
        if scan.start - self._looked < LOOK_EVERY - 1:
            return
        self._looked, self._time = scan.start, format_stamp(scan.stamp)
        health = {
            "overruns": self._clock.overruns,
            "clock_steps": self._clock.steps,
            "sources": {poller.name: self._source(poller, late_groups) for poller in self._pollers},
            "sensors": {channel.name: channel.health() for channel in self._channels},
            "sinks": {name: sink.health() for name, sink in self._sinks.items()},
        }
        if health != self._last or scan.start - self._announced >= REPEAT_EVERY:
            self._last, self._announced = health, scan.start
            for sink in self._sinks.values():
                sink.announce({"online": True, "time": self._time, "version": __version__, **health})

    def snapshot(self, tags: Iterable[str], values: Floats) -> Mapping[str, Any]:
        """For `softsense status`, from its own thread."""
        estimates = {channel.name: channel.last for channel in self._channels}
        return {
            "time": self._time,
            **self._last,
            "estimates": estimates,
            "tags": dict(zip(tags, values.tolist(), strict=True)),
        }

    def _source(self, poller: Poller, late_groups: set[int]) -> Mapping[str, Any]:
        problems = poller.problems(late_groups)
        health = {"ok": not problems, "problems": problems}
        if health != self._last["sources"].get(poller.name):
            for cause, tags in problems.items():
                more = f" and {len(tags) - MOST_TAGS_LOGGED} more" if len(tags) > MOST_TAGS_LOGGED else ""
                log.warning("%s: %s; no value for %s%s", poller.name, cause, ", ".join(tags[:MOST_TAGS_LOGGED]), more)
            if not problems:
                log.info("%s: every tag is being read", poller.name)
        return health
