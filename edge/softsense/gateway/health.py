"""The gateway's health, announced when it changes and logged when a source's does."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from softsense import __version__
from softsense.arrays import Floats
from softsense.gateway.clock.scan_clock import Scan, ScanClock
from softsense.gateway.poller import Group, Poller
from softsense.gateway.reload.runtime import Runtime
from softsense.sinks import Sink
from softsense.times import SECOND, format_stamp

log = logging.getLogger(__name__)

LOOK_EVERY = SECOND
REPEAT_EVERY = 30 * SECOND
MAX_TAGS_LOGGED = 5


class Health:
    def __init__(self, clock: ScanClock) -> None:
        self._clock = clock
        self._looked = self._announced = -math.inf
        self._last: dict[str, Any] = {"overruns": 0, "clock_steps": 0, "sources": {}, "sensors": {}, "sinks": {}}
        self._time = "its start"

    def update(self, scan: Scan, late_groups: set[Group], plan: Runtime, sinks: Mapping[str, Sink]) -> None:
        if scan.start - self._looked < LOOK_EVERY - 1:
            return
        self._looked, self._time = scan.start, format_stamp(scan.stamp)
        health: dict[str, Any] = {
            "overruns": self._clock.overruns,
            "clock_steps": self._clock.steps,
            "sources": {name: self._source(poller, late_groups) for name, poller in plan.pollers.items()},
            "sensors": {name: post.live.health() for name, post in plan.posts.items()},
            "sinks": {name: sink.health() for name, sink in sinks.items()},
        }
        for name, problem in plan.files.problems.items():
            health["sensors"][name]["problem"] = problem
        if health != self._last or scan.start - self._announced >= REPEAT_EVERY:
            self._last, self._announced = health, scan.start
            status = {"online": True, "version": __version__, **self._with_figures(plan)}
            for sink in sinks.values():
                sink.announce(status)

    def repeat(self) -> None:
        """For a sink that has just been opened."""
        self._looked = self._announced = -math.inf

    def snapshot(self, plan: Runtime, values: Floats) -> Mapping[str, Any]:
        """For `softsense status`."""
        estimates = {name: post.live.last for name, post in plan.posts.items()}
        tags = dict(zip(plan.columns, values.tolist(), strict=False))
        return {**self._with_figures(plan), "estimates": estimates, "tags": tags}

    def _with_figures(self, plan: Runtime) -> dict[str, Any]:
        sensors = {name: self._last["sensors"].get(name, {}) for name in plan.posts}
        sensors = {name: sensors[name] | post.live.health() | post.figures() for name, post in plan.posts.items()}
        return {"time": self._time, **self._last, "sensors": sensors}

    def _source(self, poller: Poller, late_groups: set[Group]) -> Mapping[str, Any]:
        problems = poller.problems(late_groups)
        health = {"ok": not problems, "problems": problems}
        if health != self._last["sources"].get(poller.name):
            for cause, tags in problems.items():
                more = f" and {len(tags) - MAX_TAGS_LOGGED} more" if len(tags) > MAX_TAGS_LOGGED else ""
                log.warning("%s: %s; no value for %s%s", poller.name, cause, ", ".join(tags[:MAX_TAGS_LOGGED]), more)
            if not problems:
                log.info("%s: every tag is being read", poller.name)
        return health
