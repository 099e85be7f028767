"""Estimates written to a PLC, over the connection of one of the sources."""

import threading
from collections.abc import Mapping
from functools import partial
from typing import Any

from softsense.arrays import Floats
from softsense.errors import InputError, choose_from
from softsense.settings.record import Record
from softsense.settings.toml import key_path
from softsense.sinks import Context
from softsense.sinks.controller.block import ControllerSink, OutputRules, check_model
from softsense.sources import WriteFailed

__all__ = ["Settings", "check_model", "open_sink"]

GOODBYE_TIME = 1.0


class Target(OutputRules, frozen=True, kw_only=True):
    source: str


class Settings(Record, frozen=True):
    sensors: dict[str, Target]


class WriteBack(ControllerSink):
    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings.sensors)
        self._targets, self._context = settings.sensors, context
        self._problems: dict[str, str | None] = dict.fromkeys(settings.sensors)
        taken = {
            place: f"the tag {tag!r}" for own in context.sources.values() for place, tag in own.tag_places().items()
        }
        for name, target in settings.sensors.items():
            try:
                if target.source not in context.sources:
                    raise InputError(f'source is "{target.source}"; {choose_from(context.sources)}')
                for place in context.sources[target.source].places(target):
                    if place in taken:
                        raise InputError(f"it would overwrite {taken[place]}")
                    taken[place] = f"the block of {name!r}"
            except InputError as error:
                raise InputError(f"{key_path('write_back', 'sensors', name)}: {error}") from None

    def suits(self, context: Context) -> bool:
        return context.sources == self._context.sources

    def beat(self, stamp: int, values: Floats) -> None:
        super().beat(stamp, values)
        for name, target in self._targets.items():
            self._context.submit(target.source, name, partial(self._write, name))

    def health(self) -> Mapping[str, Any]:
        problems = {name: problem for name, problem in self._problems.items() if problem}
        return {"connected": not problems} | (
            {"problem": "; ".join(map(": ".join, problems.items()))} if problems else {}
        )

    def close(self) -> None:
        """Leave the PLC with a bad quality, rather than waiting for its watchdog to find out."""
        for name, target in self._targets.items():
            self._feeds[name].stop()
            self._context.submit(target.source, name, partial(self._write, name, done := threading.Event()))
            done.wait(GOODBYE_TIME / len(self._targets))

    def _write(self, name: str, done: threading.Event | None = None) -> None:
        target = self._targets[name]
        try:
            self._context.sources[target.source].write(target, self._feeds[name].block)
            self._problems[name] = None
        except WriteFailed as error:
            self._problems[name] = str(error)
        if done:
            done.set()


open_sink = WriteBack
