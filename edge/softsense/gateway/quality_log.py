"""Logs each change of a sensor's quality, and of its alarm."""

import logging

from softsense.gateway.system.logging import about, shortened
from softsense.sinks import LimitReport, Message

log = logging.getLogger(__name__)


class QualityLog:
    """Sensors that change in the same way in one scan share a line, since a dead PLC may take hundreds with it."""

    def __init__(self) -> None:
        self._qualities: dict[str, str] = {}  # by sensor
        self._changes: dict[tuple[str, tuple[str, ...]], list[str]] = {}  # the sensors, by new quality and reasons
        self._alarms: dict[str, str] = {}  # by sensor

    def note(self, messages: list[Message]) -> None:
        for message in messages:
            payload = message.payload
            if payload.quality != self._qualities.get(message.sensor):
                self._qualities[message.sensor] = payload.quality
                self._changes.setdefault((payload.quality, payload.reasons), []).append(message.sensor)
            if payload.limit and payload.alarm != self._alarms.get(message.sensor):
                self._alarms[message.sensor] = payload.alarm
                _log_alarm(message.sensor, payload.value, payload.limit)

    def write(self) -> None:
        """Log the changes that have been noted. The scan loop calls this after each scan."""
        for (quality, reasons), sensors in self._changes.items():
            level = logging.INFO if quality == "good" else logging.WARNING
            why = f" ({shortened(reasons)})" if reasons else ""
            log.log(level, "%s: now %s%s", shortened(sensors), quality, why, extra=about(sensors[0]))
        self._changes.clear()


def _log_alarm(sensor: str, value: float | None, limit: LimitReport) -> None:
    figures = {"value": value, "average": limit.average, "chance": limit.chance, "high": limit.high, "low": limit.low}
    known = ", ".join(f"{name} {figure:.4g}" for name, figure in figures.items() if figure is not None)
    level = logging.INFO if limit.alarm == "normal" else logging.WARNING
    log.log(level, "%s: its limit now reads %s (%s)", sensor, limit.alarm, known, extra=about(sensor))
