"""An estimate as a controller should get it: one block of value, quality code, heartbeat and age."""

import math
import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from softsense.arrays import Floats
from softsense.bundle import Bundle
from softsense.errors import InputError
from softsense.sinks import Message, Sink
from softsense.sources import ControlBlock, WriteTarget

# Zero is bad, so that zeroed memory never reads as good.
QUALITY_CODES = {"bad": 0, "uncertain": 1, "good": 2}
LARGEST_WORD, LARGEST_FLOAT32 = 32_767, 3.4e38  # heartbeat and age fit a signed 16-bit register


class OutputRules(WriteTarget, frozen=True, kw_only=True):
    min: Annotated[float, Meta(description="A value beyond min or max is clamped, and uncertain.")]
    max: float
    when_uncertain: Literal["hold", "pass", "fallback"] = "hold"
    when_bad: Literal["hold", "fallback"] = "hold"
    fallback: Annotated[float, Meta(description="Also what is held until there has been a good value.")]

    def __post_init__(self) -> None:
        if not -LARGEST_FLOAT32 < self.min <= self.fallback <= self.max < LARGEST_FLOAT32:
            raise InputError("min, fallback and max must be finite, and in that order")


class BlockState:
    """One sensor's block. The scan loop updates it and another thread reads it, so its state is swapped whole."""

    def __init__(self, rules: OutputRules) -> None:
        self.rules = rules
        # The value to give, its quality, when it was estimated, when it expires; and the last value let through.
        self._state = (rules.fallback, "bad", -math.inf, -math.inf)
        self._held = (rules.fallback, -math.inf)
        self._beats = 0

    def update(self, message: Message) -> None:
        rules, quality, estimate = self.rules, message.payload.quality, message.payload.value
        if estimate is not None:
            value = min(max(estimate, rules.min), rules.max)
            if quality == "good" or rules.when_uncertain == "pass":
                self._held = (value, message.born)
            quality = quality if value == estimate else "uncertain"
        given = self._instead(message.payload.quality)
        self._state = (given[0], quality, given[1], message.expires)

    def beat(self) -> None:
        self._beats = self._beats % LARGEST_WORD + 1

    def stop(self) -> None:
        self._state = (*self._state[:3], -math.inf)

    def block(self) -> ControlBlock:
        (value, quality, born, expires), now = self._state, time.monotonic()
        if now >= expires:
            quality, (value, born) = "bad", self._instead("bad")
        return ControlBlock(value, QUALITY_CODES[quality], self._beats, int(min(max(now - born, 0), LARGEST_WORD)))

    def _instead(self, quality: str) -> tuple[float, float]:
        action = {"good": "pass", "uncertain": self.rules.when_uncertain, "bad": self.rules.when_bad}[quality]
        return (self.rules.fallback, -math.inf) if action == "fallback" else self._held


def check_model(settings: Any, sensor: str, bundle: Bundle) -> None:
    if sensor in settings.sensors and (training := bundle.manifest.training) and training.closed_loop:
        raise InputError(
            f"its input {training.closed_loop[0]!r} follows the target, so dosing by this model could run away. "
            "Train it again with --manipulated or --exclude"
        )


class ControllerSink(Sink):
    """Takes estimates straight from the scan loop, never from a spool."""

    def __init__(self, sensors: Mapping[str, OutputRules]) -> None:
        self._feeds = {name: BlockState(rules) for name, rules in sensors.items()}

    def publish(self, messages: list[Message]) -> None:
        for message in messages:
            if message.sensor in self._feeds:
                self._feeds[message.sensor].update(message)

    def beat(self, stamp: int, values: Floats) -> None:
        for feed in self._feeds.values():
            feed.beat()
