"""What the gateway has told the page most recently, and the answers that are made from it."""

import time
from typing import Any

import numpy as np

from softsense import __version__
from softsense.arrays import Floats
from softsense.sensor.spec import Input
from softsense.sinks import Context, Message
from softsense.sinks.health import GatewayHealth, SensorStatus
from softsense.sinks.web.events import Events, link_problems
from softsense.text.reasons import in_plain_words
from softsense.times import SECOND, format_stamp

Answer = dict[str, Any]

LATE_SCANS = 3  # After this many scan times without a scan, the tags' values are no longer shown.
MIN_TAG_LIFETIME = 3 * SECOND  # With a very short scan, a moment's load must not blank them.


class Live:
    """The scan loop writes these fields, and the server's thread reads them. A reload makes a new one."""

    def __init__(self, context: Context, events: Events) -> None:
        self.context = context
        self.events = events
        self.newest: dict[str, Message] = {}
        self.health: GatewayHealth | None = None
        self._values = np.empty(0)
        self._values_expire = 0.0  # in seconds on `time.monotonic()`

    def take_scan(self, values: Floats) -> None:
        self._values = values
        self._values_expire = time.monotonic() + max(LATE_SCANS * self.context.scan, MIN_TAG_LIFETIME) / SECOND

    def overview(self) -> Answer:
        problems = link_problems(self.health) if self.health else {}
        return {
            "sensors": [self._summary(name) for name in self.context.sensors],
            "failing_links": [name for (_, name), problem in problems.items() if problem],
        }

    def sensor(self, name: str) -> Answer:
        bundle = self.context.sensors[name]
        training = bundle.manifest.training
        offer = self.context.offers.get(name)
        limit = offer.limit if offer else None
        values = self._tag_values()
        return self._summary(name) | {
            "inputs": [_input(entry, values) for entry in bundle.spec.quantities if entry.tag in self.context.tags],
            "limit": limit and {"high": limit.high, "low": limit.low, "average_ms": int(limit.average or 0)},
            "model": {
                "id": bundle.id,
                "verdict": bundle.spec.verdict,
                "trained_until": format_stamp(training.last) if training else None,
            },
            "status": self._status(name),
            "is_recording": self.health is not None and "recorder" in self.health.sinks,
            "events": [event for event in self.events.newest_first() if event.subject == name],
        }

    def gateway(self) -> Answer:
        return {
            "version": __version__,
            "scan_ms": int(self.context.scan),
            "is_scanning": self._is_scanning(),
            "health": self.health,
            "tags": list(self._tag_values().items()),
            "events": self.events.newest_first(),
        }

    def _summary(self, name: str) -> Answer:
        """An estimate that has expired is left out, since the server goes on answering if the scan loop hangs."""
        output = self.context.sensors[name].spec.output
        message = self.newest.get(name)
        valid_for = max(message.expires - time.monotonic(), 0) if message else 0
        estimate = message.payload if message and valid_for else None
        status = self._status(name)
        return {
            "name": name,
            "target": output.tag,
            "unit": output.unit,
            "estimate": estimate,
            "valid_for_ms": round(valid_for * SECOND),
            "last_time": message.payload.time if message else None,
            "reasons": [in_plain_words(reason) for reason in estimate.reasons] if estimate else [],
            "problem": status.problem if status else None,
        }

    def _status(self, name: str) -> SensorStatus | None:
        return self.health.sensors.get(name) if self.health else None

    def _is_scanning(self) -> bool:
        return time.monotonic() <= self._values_expire

    def _tag_values(self) -> dict[str, float | None]:
        if not self._is_scanning():
            return dict.fromkeys(self.context.tags)
        return dict(zip(self.context.tags, self._values.tolist(), strict=True))


def _input(entry: Input, values: dict[str, float | None]) -> Answer:
    role = "guard" if entry.guard else "spare" if entry.spare else "input"
    trained = {"low": entry.low, "high": entry.high}
    return {"tag": entry.tag, "role": role, "unit": entry.unit, "value": values[entry.tag], **trained}
