"""The scan loop. It owns every sensor and never waits on a device, a broker or the disk."""

import logging
from contextlib import ExitStack, closing, suppress
from functools import cache
from importlib import import_module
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
from softsense.gateway.state import Sequences
from softsense.sinks import SINKS, Sink
from softsense.sources import PROTOCOLS
from softsense.times import SECOND, format_duration
from softsense.toml_records import key_path

log = logging.getLogger(__name__)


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
        self._values: Floats = np.empty(len(columns))
        self._group_columns = [slice(columns[tags[0]], columns[tags[-1]] + 1) for tags in groups]
        self._channels = self._make_channels(columns)
        self._waiters: dict[frozenset[int], list[Channel]] = {}  # by the groups that they wait for
        for channel in self._channels:
            self._waiters.setdefault(frozenset(group_of[tag] for tag in channel.tags), []).append(channel)
        self._sinks: dict[str, Sink] = {}

    def run(self) -> None:
        """Scan until `stop` is called."""
        settings = self._config.gateway
        with ExitStack() as stack:
            names = [channel.name for channel in self._channels]
            sequences = stack.enter_context(closing(Sequences(self._config.locate(settings.state_dir), names)))
            stack.callback(self._stop_pollers)
            for poller in self._pollers:
                poller.start()
            for kind, own in self._config.sinks.items():
                self._sinks[kind] = stack.enter_context(
                    closing(import_module(SINKS[kind]).open_sink(own, settings.name))
                )
            log.info("%s is scanning every %s", settings.name, format_duration(settings.scan))
            clock = ScanClock(settings.scan)
            health = Health(clock, self._pollers, self._channels, self._sinks)
            while scan := self._next_scan(clock):
                health.update(scan, self._scan(scan, sequences))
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

    def _scan(self, scan: Scan, sequences: Sequences) -> set[int]:
        """Read every tag, running each sensor as soon as its own are in. Give the groups that came too late."""
        self._values[:] = np.nan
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
                    self._estimate(waiters.pop(groups), scan, sequences)
            elif reading is None and left <= 0:
                self._estimate([channel for channels in waiters.values() for channel in channels], scan, sequences)
                return awaited
        return set()

    def _receive(self, timeout: float) -> Reading | None:
        with suppress(Empty):  # at most a second at a time: on Windows, Ctrl-C does not interrupt the wait
            return self._inbox.get(timeout=min(max(timeout, 0), 1.0))
        return None

    def _estimate(self, channels: list[Channel], scan: Scan, sequences: Sequences) -> None:
        messages = [message for channel in channels for message in channel.process(scan, self._values, sequences.take)]
        if messages:
            for sink in self._sinks.values():
                sink.publish(messages)

    def _make_pollers(self) -> list[Poller]:
        pollers: list[Poller] = []
        for name, settings in self._config.sources.items():
            if tags := {tag: own for tag, own in self._config.tags.items() if own.source == name}:
                source = import_module(PROTOCOLS[settings.protocol]).open_source(settings, tags)
                pollers.append(Poller(name, source, pollers[-1].groups.stop if pollers else 0, self._inbox))
        return pollers

    def _make_channels(self, columns: dict[str, int]) -> list[Channel]:
        config, load_once, channels = self._config, cache(load), []
        for name, settings in config.sensors.items():
            try:
                bundle = load_once(config.locate(settings.model))
                channels.append(Channel(name, bundle, settings.update_every or None, config.gateway.scan, columns))
            except InputError as error:
                raise InputError(f"{config.path}: {key_path('sensors', name)}: {error}") from None
        return channels

    def _stop_pollers(self) -> None:
        for poller in self._pollers:
            poller.request(None)
        for poller in self._pollers:
            poller.join()
