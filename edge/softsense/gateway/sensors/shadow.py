"""One name in `[sensors]`: the live channel, and any shadow that is scored beside it but never published."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import Scan
from softsense.gateway.sensors.running_sensor import RunningSensor
from softsense.sinks import Compared, Message
from softsense.times import format_stamp

log = logging.getLogger(__name__)

MAX_UNPAIRED = 100


class SensorWithShadow:
    def __init__(self, live: RunningSensor, shadow: RunningSensor | None = None) -> None:
        self.name, self.live, self.shadow = live.name, live, shadow
        self.channels = [live, shadow] if shadow else [live]
        self._unpaired: dict[tuple[int, float], tuple[int, float]] = {}
        self._references, self._squares = 0, [0.0, 0.0]
        self._estimates, self._apart = 0, 0.0

    def process(
        self, scan: Scan, values: Floats, number: Callable[[str], int], messages: list[Message], noted: list[Compared]
    ) -> None:
        """Add this scan's estimates to `messages`, and what became of any references to `noted`."""
        messages += self.live.process(scan, values, number)
        noted += (compared := self.live.compared())
        for own in compared:
            if not own.from_analyser or own.fate == "doubted":
                source, when = "analyser reading" if own.from_analyser else "lab result", format_stamp(own.time)
                log.info(
                    "%s: %s %g for %s, beside %.4g: %s", self.name, source, own.value, when, own.estimate, own.fate
                )
        if self.shadow:
            self._score(self.shadow.process(scan, values, lambda _: 0), compared, self.shadow.compared())

    def take_lab(self, sampled: int, value: float) -> str:
        answer = self.live.take_lab(sampled, value)
        with suppress(InputError):
            if self.shadow:
                self.shadow.take_lab(sampled, value)
        return answer

    def figures(self) -> dict[str, Any]:
        if not self.shadow:
            return self.live.figures()
        live, own = (math.sqrt(total / self._references) if self._references else None for total in self._squares)
        scores = {
            **self.shadow.health(),
            "value": self.shadow.last and self.shadow.last.value,
            "rms_difference": math.sqrt(self._apart / self._estimates) if self._estimates else None,
            "references": self._references,
            "rmse": own,
            "live_rmse": live,
        }
        return self.live.figures() | {"shadow": scores}

    def _score(self, messages: list[Message], *compared: list[Compared]) -> None:
        """Both on the same references, each by what it said before it knew. One that both doubt is a slip."""
        for message in messages:
            if self.live.last and (live := self.live.last.value) is not None and message.payload.value is not None:
                self._estimates, self._apart = self._estimates + 1, self._apart + (message.payload.value - live) ** 2
        for side, own in ((side, own) for side, found in enumerate(compared) for own in found):
            if math.isnan(own.estimate):
                continue
            key, error = (own.time, own.value), own.estimate - own.value
            doubts, other = self._unpaired.pop(key, (None, 0.0))
            if doubts is None:
                self._unpaired[key] = (own.fate == "doubted", error)
            elif not (doubts and own.fate == "doubted"):
                self._references += 1
                self._squares[side] += error**2
                self._squares[1 - side] += other**2
        while len(self._unpaired) > MAX_UNPAIRED:
            del self._unpaired[next(iter(self._unpaired))]
