"""The scan loop. It owns every sensor and never waits on a device, a broker or the disk."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np

from softsense.arrays import Floats
from softsense.bundle import load
from softsense.errors import InputError
from softsense.gateway.channel import Channel
from softsense.gateway.clock import Scan, ScanClock, steady_ms
from softsense.gateway.config import Config
from softsense.gateway.health import Health
from softsense.gateway.poller import Poller, Reading
from softsense.gateway.state import SavedHistory, State
from softsense.gateway.status_port import StatusPort
from softsense.gateway.supervisor import Supervisor
from softsense.sinks import SINKS, Context, Sink
from softsense.sources import PROTOCOLS
from softsense.times import MINUTE, SECOND, format_duration
from softsense.toml_records import key_path

log = logging.getLogger(__name__)

SAVE_EVERY = 5 * MINUTE  # history, for a restart after a crash; a clean stop saves it too
CLOSING_TIME = 1.0


class Gateway:
    """Making one checks the config against its models and touches nothing else."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._inbox: SimpleQueue[Reading | None] = SimpleQueue()
        self._stopping = False
        self._pollers = self._make_pollers()
        groups = [tags for poller in self._pollers for tags in poller.source.groups]
        group_of = {tag: group for group, tags in enumerate(groups) for tag in tags}
        columns = {tag: i for i, tag in enumerate(group_of)}
        self._tags = list(columns)
        self._values: Floats = np.full(len(columns), np.nan)
        self._last_values = self._values
        self._group_columns = [slice(columns[tags[0]], columns[tags[-1]] + 1) for tags in groups]
        self._channels = self._make_channels(columns)
        self._waiters: dict[frozenset[int], list[Channel]] = {}  # by the groups that they wait for
        for channel in self._channels:
            self._waiters.setdefault(frozenset(group_of[tag] for tag in channel.tags), []).append(channel)
        self._sinks: dict[str, Sink] = {}
        self._supervisor = Supervisor(
            lambda: all(own.alive() for own in self._pollers) and all(own.alive() for own in self._sinks.values())
        )

    def run(self) -> None:
        """Scan until `stop` is called."""
        settings, folder = self._config.gateway, self._config.locate(self._config.gateway.state_dir)
        with ExitStack() as stack:
            state = stack.enter_context(closing(State(folder, [channel.name for channel in self._channels])))
            for channel in self._channels:
                channel.resume(state.histories.pop(channel.name, None))
            stack.callback(self._stop_pollers)
            self._open_sinks(stack, folder)
            for poller in self._pollers:
                poller.start()
            clock = ScanClock(settings.scan)
            health = Health(clock, self._pollers, self._channels, self._sinks)
            stack.enter_context(closing(StatusPort(folder, lambda: health.snapshot(self._tags, self._last_values))))
            log.info("%s is scanning every %s", settings.name, format_duration(settings.scan))
            self._supervisor.tell("READY=1")
            saved = steady_ms()
            while scan := self._next_scan(clock):
                health.update(scan, self._scan(scan, state))
                self._last_values = self._values
                for sink in self._sinks.values():
                    sink.beat()
                if scan.start - saved > SAVE_EVERY:
                    saved = scan.start
                    state.save(self._histories())
            self._supervisor.tell("STOPPING=1")
            state.save(self._histories(), last=True)
        log.info("%s has stopped", settings.name)

    def stop(self) -> None:
        """Safe to call from a signal handler or another thread."""
        self._stopping = True
        self._inbox.put(None)

    def _next_scan(self, clock: ScanClock) -> Scan | None:
        while not self._stopping:
            if (wait := clock.seconds_to_next()) <= 0:
                scan = clock.begin()
                if scan.stepped:
                    log.warning(
                        "the clock was set by %+.1f s; stamps follow it, history is kept", scan.stepped / SECOND
                    )
                return scan
            self._receive(wait)
        return None

    def _scan(self, scan: Scan, state: State) -> set[int]:
        """Read every tag, running each sensor as soon as its own are in. Give the groups that came too late."""
        self._values = np.full(len(self._tags), np.nan)
        for poller in self._pollers:
            poller.request(scan)
        awaited, waiters = set(range(len(self._group_columns))), dict(self._waiters)
        while awaited and not self._stopping:
            left = (scan.deadline - steady_ms()) / SECOND
            reading = self._receive(left)
            if reading is not None and reading.scan is scan:
                self._values[self._group_columns[reading.group]] = reading.values
                awaited.discard(reading.group)
                for groups in [groups for groups in waiters if groups.isdisjoint(awaited)]:
                    self._estimate(waiters.pop(groups), scan, state)
            elif reading is None and left <= 0:
                self._estimate([channel for channels in waiters.values() for channel in channels], scan, state)
                return awaited
        return set()

    def _receive(self, timeout: float) -> Reading | None:
        self._supervisor.feed()
        with suppress(Empty):  # at most a second at a time: on Windows, Ctrl-C does not interrupt the wait
            return self._inbox.get(timeout=min(max(timeout, 0), 1.0))
        return None

    def _estimate(self, channels: list[Channel], scan: Scan, state: State) -> None:
        messages = [message for channel in channels for message in channel.process(scan, self._values, state.take)]
        if messages:
            for sink in self._sinks.values():
                sink.publish(messages)

    def _histories(self) -> dict[str, SavedHistory]:
        return {channel.name: history for channel in self._channels if (history := channel.history())}

    def _make_pollers(self) -> list[Poller]:
        pollers: list[Poller] = []
        for name, settings in self._config.sources.items():
            tags = {tag: own for tag, own in self._config.tags.items() if own.source == name}
            with self._blaming("sources", name):
                source = import_module(PROTOCOLS[settings.protocol]).open_source(settings, tags)
            pollers.append(Poller(name, source, pollers[-1].groups.stop if pollers else 0, self._inbox))
        return pollers

    def _open_sinks(self, stack: ExitStack, folder: Path) -> None:
        pollers = {poller.name: poller for poller in self._pollers}
        context = Context(
            self._config.gateway.name,
            folder,
            {channel.name: channel.bundle for channel in self._channels},
            {name: poller.source for name, poller in pollers.items()},
            lambda source, key, job: pollers[source].submit(key, job),
        )
        for kind, settings in self._config.sinks.items():
            with self._blaming(kind):
                self._sinks[kind] = stack.enter_context(
                    closing(import_module(SINKS[kind]).open_sink(settings, context))
                )

    @contextmanager
    def _blaming(self, *place: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            cause = str(error) if str(error).startswith(place[0]) else f"{key_path(*place)}: {error}"
            raise InputError(f"{self._config.path}: {cause.rstrip('.')}.") from None

    def _make_channels(self, columns: dict[str, int]) -> list[Channel]:
        config, load_once, channels = self._config, cache(load), []
        for name, settings in config.sensors.items():
            with self._blaming("sensors", name):
                bundle = load_once(config.locate(settings.model))
                tags = [config.tags[tag] for tag in bundle.spec.tags if tag in config.tags]
                wiring = sha256(repr([(tag, config.sources[tag.source]) for tag in tags]).encode()).hexdigest()
                channels.append(
                    Channel(name, bundle, settings.update_every or None, config.gateway.scan, columns, wiring)
                )
        return channels

    def _stop_pollers(self) -> None:
        for poller in self._pollers:
            poller.stop()
        deadline = time.monotonic() + CLOSING_TIME
        for poller in self._pollers:
            poller.join(deadline)
