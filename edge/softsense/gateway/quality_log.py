"""Logs each change of a sensor's quality."""

import logging

from softsense.gateway.system.logging import about, shortened
from softsense.sinks import Message

log = logging.getLogger(__name__)


class QualityLog:
    """Sensors that change in the same way in one scan share a line, since a dead PLC may take hundreds with it."""

    def __init__(self) -> None:
        self._qualities: dict[str, str] = {}  # by sensor
        self._changes: dict[tuple[str, tuple[str, ...]], list[str]] = {}  # the sensors, by new quality and reasons

    def note(self, messages: list[Message]) -> None:
        for message in messages:
            payload = message.payload
            if payload.quality != self._qualities.get(message.sensor):
                self._qualities[message.sensor] = payload.quality
                self._changes.setdefault((payload.quality, payload.reasons), []).append(message.sensor)

    def write(self) -> None:
        """Log the changes that have been noted. The scan loop calls this after each scan."""
        for (quality, reasons), sensors in self._changes.items():
            level = logging.INFO if quality == "good" else logging.WARNING
            why = f" ({shortened(reasons)})" if reasons else ""
            log.log(level, "%s: now %s%s", shortened(sensors), quality, why, extra=about(sensors[0]))
        self._changes.clear()
