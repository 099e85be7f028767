"""The scan loop. It owns every sensor and never waits on a device, a broker or the disk."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import numpy as np

from softsense.arrays import Floats
from softsense.gateway.clock.scan_clock import Scan, ScanClock, monotonic_ms
from softsense.gateway.config.load import Config
from softsense.gateway.control_port import ControlPort
from softsense.gateway.health import Health
from softsense.gateway.poller import Group, Reading
from softsense.gateway.reload.reloader import Reloader
from softsense.gateway.reload.runtime import Runtime
from softsense.gateway.running_sinks import RunningSinks
from softsense.gateway.sensors.scan_buffer import ScanBuffer
from softsense.gateway.sensors.shadow import SensorWithShadow
from softsense.gateway.state import State
from softsense.gateway.system.memory import settle_memory
from softsense.gateway.system.systemd import SystemdNotifier
from softsense.sinks import Compared, Context, Message
from softsense.times import MINUTE, SECOND, format_duration

log = logging.getLogger(__name__)

T = TypeVar("T")

SAVE_EVERY = 5 * MINUTE  # history, for a restart after a crash; a clean stop and a lab result save it too
CLOSING_TIME = 1.0
POSTS_AT_ONCE = 50  # so that the first estimates do not wait for the last


class Gateway:
    """Making one checks the config against its models and touches nothing else."""

    def __init__(self, config: Config) -> None:
        self._inbox: SimpleQueue[Reading | None] = SimpleQueue()
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._stopping = self._reloading = False
        self.plan = Runtime(config, self.deliver)
        self._values: Floats = np.full(len(self.plan.columns), np.nan)
        self._recent = _recent_for(self.plan)
        self._supervisor = SystemdNotifier(
            lambda: (
                all(own.alive() for own in self.plan.pollers.values())
                and all(own.alive() for own in self.outlets.sinks.values())
            )
        )

    def run(self) -> None:
        """Scan until `stop` is called."""
        config = self.plan.config
        with ExitStack() as stack:
            self.state = stack.enter_context(closing(State(config.state_dir, config.sensors)))
            for channel in self.plan.channels:
                channel.resume(self.state.histories.pop((channel.name, channel.model), None))
            stack.callback(self._stop_pollers)
            self.outlets = stack.enter_context(closing(RunningSinks(config, self.context(self.plan))))
            for poller in self.plan.pollers.values():
                poller.start()
            self._health = Health(clock := ScanClock(config.gateway.scan))
            keeper = stack.enter_context(closing(Reloader(self)))
            stack.enter_context(closing(ControlPort(config, keeper.requests)))
            stack.callback(self.stop)
            log.info("%s is scanning every %s", config.gateway.name, format_duration(config.gateway.scan))
            self._supervisor.tell("READY=1")
            settle_memory()
            saved = monotonic_ms()
            clock.start_at_once()
            while scan := self._next_scan(clock):
                late = self._scan(scan)
                for sink in self.outlets.sinks.values():
                    sink.beat(scan.stamp, self._values)
                self._recent.add(scan, self._values)
                self._health.update(scan, late, self.plan, self.outlets.sinks)
                keeper.look(scan, self._reloading)
                self._reloading = False
                if scan.start - saved > SAVE_EVERY:
                    saved = scan.start
                    self.state.save([own for channel in self.plan.channels if (own := channel.history(whole=False))])
            self._supervisor.tell("STOPPING=1")
            self.state.save([own for channel in self.plan.channels if (own := channel.history())])
        log.info("%s has stopped", config.gateway.name)

    def stop(self) -> None:
        """Safe to call from a signal handler or another thread, as are the next four."""
        self._stopping = True
        self._inbox.put(None)

    def reload(self) -> None:
        self._reloading = True

    def deliver(self, reading: Reading) -> None:
        self._inbox.put(reading)

    @property
    def stopping(self) -> bool:
        return self._stopping

    def between_scans(self, job: Callable[[], T]) -> "Future[T]":
        self._jobs.append((job, result := Future[T]()))
        self._inbox.put(None)
        return result

    def context(self, plan: Runtime) -> Context:
        return Context(
            plan.config.gateway.name,
            plan.config.state_dir,
            plan.config.gateway.scan,
            list(plan.columns),
            {name: post.live.bundle for name, post in plan.posts.items()},
            {name: poller.source for name, poller in plan.pollers.items()},
            lambda source, key, job: plan.pollers[source].submit(key, job),
            lambda *result: self.between_scans(lambda: self.take_lab(*result)),
        )

    def take_lab(self, sensor: str, sampled: int, value: float) -> str:
        """Between scans, as are the next two."""
        self.plan.config.sensor(sensor)
        answer = self.plan.posts[sensor].take_lab(sampled, value)
        self.state.save([own for channel in self.plan.posts[sensor].channels if (own := channel.history())])
        return answer

    def snapshot(self) -> object:
        return self._health.snapshot(self.plan, self._values)

    def adopt(self, plan: Runtime) -> None:
        old, self.plan, recent = self.plan, plan, _recent_for(plan)
        recent.take_over(self._recent, list(plan.columns), plan.same_columns(old))
        self._recent, before, after = recent, set(old.channels), set(plan.channels)
        retired = [own for channel in before - after if (own := channel.history())]
        self.state.histories |= {(own.sensor, own.model): own for own in retired}
        self.state.save(retired)
        stamps, values = recent.samples()
        for channel in plan.channels:
            channel.bind(plan.columns)
            if channel not in before:
                channel.warm(stamps, values, self.state.histories.pop((channel.name, channel.model), None))
        for poller in set(old.pollers.values()) - set(plan.pollers.values()):
            poller.stop()
        for poller in set(plan.pollers.values()) - set(old.pollers.values()):
            poller.start()
        self._values = values[-1] if len(values) else np.full(len(plan.columns), np.nan)
        self._health.repeat()

    def _next_scan(self, clock: ScanClock) -> Scan | None:
        while not self._stopping:
            if self._jobs:  # one even when the next scan is overdue, so that a hung device cannot hold them all up
                job, result = self._jobs.popleft()
                try:
                    result.set_result(job())
                except Exception as error:
                    result.set_exception(error)
            if (wait := clock.seconds_to_next()) <= 0:
                scan = clock.begin()
                if scan.stepped:
                    log.warning(
                        "the clock was set by %+.1f s; stamps follow it, history is kept", scan.stepped / SECOND
                    )
                return scan
            self._receive(0 if self._jobs else wait)
        return None

    def _scan(self, scan: Scan) -> set[Group]:
        """Read every tag, running each sensor as soon as its own are in. Give the groups that came too late."""
        plan = self.plan
        self._values = np.full(len(plan.columns), np.nan)
        for poller in plan.pollers.values():
            poller.request(scan)
        awaited, waiters = set(plan.places), dict(plan.waiters)
        while awaited and not self._stopping:
            left = (scan.deadline - monotonic_ms()) / SECOND
            reading = self._receive(left)
            if reading is not None and reading.scan is scan:
                self._values[plan.places[reading.group]] = reading.values
                awaited.discard(reading.group)
                for groups in [groups for groups in waiters if groups.isdisjoint(awaited)]:
                    self._estimate(waiters.pop(groups), scan)
            elif reading is None and left <= 0:
                self._estimate([post for posts in waiters.values() for post in posts], scan)
                return awaited
        return set()

    def _receive(self, timeout: float) -> Reading | None:
        self._supervisor.feed()
        with suppress(Empty):  # at most a second at a time: on Windows, Ctrl-C does not interrupt the wait
            return self._inbox.get(timeout=min(max(timeout, 0), 1.0))
        return None

    def _estimate(self, posts: list[SensorWithShadow], scan: Scan) -> None:
        for start in range(0, len(posts), POSTS_AT_ONCE):
            messages, compared = list[Message](), list[Compared]()
            for post in posts[start : start + POSTS_AT_ONCE]:
                post.process(scan, self._values, self.state.take, messages, compared)
            for sink in self.outlets.sinks.values():
                if messages:
                    sink.publish(messages)
                if compared:
                    sink.note(compared)

    def _stop_pollers(self) -> None:
        for poller in self.plan.pollers.values():
            poller.stop()
        deadline = time.monotonic() + CLOSING_TIME
        for poller in self.plan.pollers.values():
            poller.join(deadline)


def _recent_for(plan: Runtime) -> ScanBuffer:
    longest = max((channel.memory for channel in plan.channels), default=0)
    return ScanBuffer(plan.config.gateway.scan, len(plan.columns), longest)
