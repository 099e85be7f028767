"""Watches the gateway's health. Every change goes to the sinks, and a source's change also goes to the log."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import asdict

from softsense.arrays import Floats
from softsense.gateway.clock.scan_clock import Scan, ScanClock
from softsense.gateway.control_port import Snapshot
from softsense.gateway.poller import Group, Poller
from softsense.gateway.reload.runtime import Runtime
from softsense.gateway.state import State
from softsense.gateway.system.logging import about, shortened
from softsense.sinks import Sink
from softsense.sinks.health import GatewayHealth, SensorHealth, SinkHealth, SourceHealth
from softsense.times import SECOND, format_stamp

log = logging.getLogger(__name__)

LOOK_EVERY = SECOND  # However fast the scans are, the status changes at most this often.
ROUNDING_SLACK = 1  # ms; the starts of two scans that are a second apart may differ by a little less
REPEAT_EVERY = 30 * SECOND  # The status is sent this often without a change, which keeps its figures fresh.


@dataclass(frozen=True, kw_only=True)
class _Observation:
    """All that is announced as soon as it changes. Figures that move with every estimate are not here."""

    overruns: int = 0
    clock_steps: int = 0
    sources: dict[str, SourceHealth] = field(default_factory=dict)
    sensors: dict[str, SensorHealth] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # by sensor
    sinks: dict[str, SinkHealth] = field(default_factory=dict)


class HealthMonitor:
    """The scan loop calls `update` after each scan. The times kept here are ms on the monotonic clock."""

    def __init__(self, clock: ScanClock, state: State) -> None:
        self._state = state
        self._clock = clock
        self._last = _Observation()
        self._late_groups: set[Group] = set()
        self._time_text = "its start"
        self._looked_at = -math.inf
        self._announced_at = -math.inf

    def update(self, scan: Scan, late_groups: set[Group], runtime: Runtime, sinks: Mapping[str, Sink]) -> None:
        if scan.start - self._looked_at < LOOK_EVERY - ROUNDING_SLACK:
            return
        self._looked_at = scan.start
        self._time_text = format_stamp(scan.stamp)
        self._late_groups = late_groups
        observation = self._observe(late_groups, runtime, sinks)
        for name, source in observation.sources.items():
            if source != self._last.sources.get(name):
                _log_source(name, source)
        if observation != self._last or scan.start - self._announced_at >= REPEAT_EVERY:
            self._last = observation
            self._announced_at = scan.start
            health = self._health(runtime)
            for sink in sinks.values():
                sink.on_status(health)

    def announce_at_next_scan(self) -> None:
        """A sink that has just been opened has not heard the status yet."""
        self._looked_at = -math.inf
        self._announced_at = -math.inf

    def snapshot(self, runtime: Runtime, values: Floats) -> Snapshot:
        """Give what `softsense status` shows, with the (tags,) values of the newest scan."""
        faults = [poller.faults(self._late_groups) for poller in runtime.pollers.values()]
        return Snapshot(
            **asdict(self._health(runtime)),
            estimates={name: sensor.live.last_payload for name, sensor in runtime.sensors.items()},
            tags=dict(zip(runtime.columns, values.tolist(), strict=False)),
            faults={tag: fault for of_source in faults for tag, fault in of_source.items()},
        )

    def _observe(self, late_groups: set[Group], runtime: Runtime, sinks: Mapping[str, Sink]) -> _Observation:
        return _Observation(
            overruns=self._clock.overruns,
            clock_steps=self._clock.steps,
            sources={name: _source_health(poller, late_groups) for name, poller in runtime.pollers.items()},
            sensors={name: sensor.live.health() for name, sensor in runtime.sensors.items()},
            problems=self._problems(runtime),
            sinks={kind: sink.health() for kind, sink in sinks.items()},
        )

    def _problems(self, runtime: Runtime) -> dict[str, str]:
        """Give what is wrong with each sensor's files: its model's, and the state file that all share."""
        problems = dict(runtime.model_files.problems)
        state_problem = self._state.problem
        if state_problem:
            for name in runtime.sensors:
                problems[name] = f"{problems.get(name, '')} {state_problem}".lstrip()
        return problems

    def _health(self, runtime: Runtime) -> GatewayHealth:
        """Give the last observation, but with the sensors as they are at this moment."""
        last = self._last
        return GatewayHealth(
            time=self._time_text,
            overruns=last.overruns,
            clock_steps=last.clock_steps,
            sources=last.sources,
            sensors={name: sensor.status(last.problems.get(name)) for name, sensor in runtime.sensors.items()},
            sinks=last.sinks,
        )


def _source_health(poller: Poller, late_groups: set[Group]) -> SourceHealth:
    problems: dict[str, list[str]] = {}
    for tag, fault in poller.faults(late_groups).items():
        problems.setdefault(fault.text, []).append(tag)
    return SourceHealth(ok=not problems, problems=problems)


def _log_source(name: str, source: SourceHealth) -> None:
    if source.ok:
        log.info("%s: every tag is being read", name, extra=about(name))
    for cause, tags in source.problems.items():
        log.warning("%s: %s; no value for %s", name, cause, shortened(tags), extra=about(name))
