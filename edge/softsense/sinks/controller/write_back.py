"""Writes estimates to a PLC, over the connection of one of the sources."""

import threading
from collections.abc import Hashable, Mapping
from functools import partial

from softsense.arrays import Floats
from softsense.errors import InputError, choose_from
from softsense.settings.record import Record
from softsense.settings.toml import key_path
from softsense.sinks import Context, PlacedError
from softsense.sinks.controller.block import ControllerSink, OutputRules, check_model, check_offer
from softsense.sinks.health import SinkHealth
from softsense.sources import Source, WriteFailed

__all__ = ["Settings", "check_model", "check_offer", "open_sink"]

MAX_CLOSING_SECONDS = 1.0  # All the last writes share this, so a silent PLC cannot keep the gateway from stopping.


class Target(OutputRules, frozen=True, kw_only=True):
    source: str


class Settings(Record, frozen=True):
    sensors: dict[str, Target]


class WriteBack(ControllerSink):
    """After each scan, has every block written by the thread of its source."""

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings.sensors)
        check_targets(settings.sensors, context.sources)
        self._targets = settings.sensors
        self._context = context
        # Every key is here from the start, so the dict never changes its size while another thread reads it.
        self._problems: dict[str, str | None] = dict.fromkeys(settings.sensors)

    def on_scan(self, stamp: int, values: Floats) -> None:
        super().on_scan(stamp, values)
        for sensor in self._targets:
            self._submit_write(sensor)

    def can_keep(self, context: Context) -> bool:
        """Go on as long as every block stays in its place, even if its source is opened anew.

        A block that moves needs a new sink, since closing this one tells the old place that no more will come. Raise
        `InputError` if a block would overwrite a new tag, so that the reload is refused before the PLC notices.
        """
        check_targets(self._targets, context.sources)
        return self._places(context) == self._places(self._context)

    def on_reload(self, context: Context) -> None:
        self._context = context

    def health(self) -> SinkHealth:
        problems = [f"{sensor}: {problem}" for sensor, problem in self._problems.items() if problem]
        if problems:
            return SinkHealth(connected=False, problem="; ".join(problems))
        return SinkHealth(connected=True)

    def close(self) -> None:
        """Leave the PLC with a bad quality, rather than waiting for its watchdog to find out."""
        for sensor in self._targets:
            self._blocks[sensor].expire()
            done = threading.Event()
            self._submit_write(sensor, done)
            done.wait(MAX_CLOSING_SECONDS / len(self._targets))

    def _places(self, context: Context) -> list[list[Hashable]]:
        return [context.sources[target.source].places(target) for target in self._targets.values()]

    def _submit_write(self, sensor: str, done: threading.Event | None = None) -> None:
        """The source is chosen here, so that a job which waits through a reload never uses another thread's source."""
        context = self._context
        name = self._targets[sensor].source
        context.submit(name, sensor, partial(self._write, context.sources[name], sensor, done))

    def _write(self, source: Source, sensor: str, done: threading.Event | None) -> None:
        try:
            source.write(self._targets[sensor], self._blocks[sensor].block)
            self._problems[sensor] = None
        except WriteFailed as error:
            self._problems[sensor] = str(error)
        if done:
            done.set()


def check_targets(targets: Mapping[str, Target], sources: Mapping[str, Source]) -> None:
    """Raise `InputError` for a block that cannot be written, or that would overwrite a tag or another block."""
    occupants: dict[Hashable, str] = {}
    for source in sources.values():
        occupants |= {place: f"the tag {tag!r}" for place, tag in source.tag_places().items()}
    for sensor, target in targets.items():
        try:
            if target.source not in sources:
                raise InputError(f'source is "{target.source}"; {choose_from(sources)}')
            for place in sources[target.source].places(target):
                if place in occupants:
                    raise InputError(f"it would overwrite {occupants[place]}")
                occupants[place] = f"the block of {sensor!r}"
        except InputError as error:
            raise PlacedError(f"{key_path('write_back', 'sensors', sensor)}: {error}") from None


open_sink = WriteBack
