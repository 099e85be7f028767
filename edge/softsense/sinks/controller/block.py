"""A controller gets an estimate as one block: a value, a quality code, a heartbeat, an age and perhaps the alarm.

docs/controllers.md has the table of what the block holds for each quality.
"""

import math
import time
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple, Protocol

from msgspec import Meta

from softsense.arrays import Floats
from softsense.bundle import Bundle
from softsense.errors import InputError, choose_from
from softsense.sensor.estimates import ALARM_WORDS, Alarm
from softsense.sinks import Message, Offer, Sink
from softsense.sources import ControlBlock, WriteTarget
from softsense.times import Duration, format_duration

QUALITY_CODES = {"bad": 0, "uncertain": 1, "good": 2}  # Zero is bad, so that zeroed memory never reads as good.
MAX_WORD = 32_767  # The heartbeat and the age each fit a signed 16-bit register.
MAX_FLOAT32 = 3.4e38  # The value travels as a float32.
LONG_AGO = -math.inf


class OutputRules(WriteTarget, frozen=True, kw_only=True):
    """Where one sensor's block goes, and which value it holds when the estimate is less than good."""

    min: Annotated[float, Meta(description="A value beyond min or max is clamped, and uncertain.")]
    max: float
    when_uncertain: Literal["hold", "pass", "fallback"] = "hold"
    when_bad: Literal["hold", "fallback"] = "hold"
    fallback: Annotated[float, Meta(description="Also what is held until there has been a good value.")]
    lead: Annotated[Duration, Meta(description="The value is the forecast for this far ahead.")] = Duration(0)

    def __post_init__(self) -> None:
        if not -MAX_FLOAT32 < self.min <= self.fallback <= self.max < MAX_FLOAT32:
            raise InputError("min, fallback and max must be finite, and in that order")


class ControllerSettings(Protocol):
    @property
    def sensors(self) -> Mapping[str, OutputRules]: ...


class _Output(NamedTuple):
    value: float
    created: float  # when the value was estimated, in seconds on `time.monotonic()`


class _Current(NamedTuple):
    output: _Output
    quality: str
    expires: float  # in seconds on `time.monotonic()`
    alarm: int = Alarm.UNKNOWN


class BlockState:
    """One sensor's block. The scan loop updates it and another thread reads it, so its parts are replaced together."""

    def __init__(self, rules: OutputRules) -> None:
        self.rules = rules
        self._fallback = _Output(rules.fallback, created=LONG_AGO)
        self._last_passed = self._fallback  # the last value that the rules let through
        self._current = _Current(self._fallback, "bad", expires=LONG_AGO)
        self._heartbeat = 0

    def update(self, message: Message) -> None:
        rules = self.rules
        payload = message.payload
        chosen = payload.forecast_at(rules.lead) if rules.lead else payload
        estimate = chosen.value if chosen else None
        estimate_quality = chosen.quality if chosen else "bad"
        quality = estimate_quality
        if estimate is not None:
            clamped = min(max(estimate, rules.min), rules.max)
            if quality == "good" or rules.when_uncertain == "pass":
                self._last_passed = _Output(clamped, message.created)
            if clamped != estimate:
                quality = "uncertain"
        # The estimate's quality picks the value. A good one that was clamped thus gives the limit, as uncertain.
        self._current = _Current(
            self._output_for(estimate_quality), quality, message.expires, ALARM_WORDS.index(payload.alarm)
        )

    def count_scan(self) -> None:
        self._heartbeat = self._heartbeat % MAX_WORD + 1

    def expire(self) -> None:
        self._current = self._current._replace(expires=LONG_AGO)

    def block(self) -> ControlBlock:
        """Give the block as it is at this moment."""
        output, quality, expires, alarm = self._current
        now = time.monotonic()
        if now >= expires:
            quality = "bad"
            alarm = Alarm.UNKNOWN
            output = self._output_for(quality)
        age = int(min(max(now - output.created, 0), MAX_WORD))
        return ControlBlock(
            value=output.value, quality=QUALITY_CODES[quality], heartbeat=self._heartbeat, age=age, alarm=int(alarm)
        )

    def _output_for(self, quality: str) -> _Output:
        action = {"good": "pass", "uncertain": self.rules.when_uncertain, "bad": self.rules.when_bad}[quality]
        return self._fallback if action == "fallback" else self._last_passed


def check_model(settings: ControllerSettings, sensor: str, bundle: Bundle) -> None:
    """Refuse to give a controller the estimates of a model that learned from that controller's own moves."""
    training = bundle.manifest.training
    if sensor in settings.sensors and training and training.closed_loop:
        raise InputError(
            f"its input {training.closed_loop[0]!r} follows the target, so dosing by this model could run away. "
            "Train it again with --manipulated or --exclude"
        )


def check_offer(settings: ControllerSettings, sensor: str, offer: Offer) -> None:
    """Refuse a block that would never hold what it was set to hold."""
    rules = settings.sensors.get(sensor)
    if rules is None:
        return
    if rules.has_alarm and not offer.limit:
        raise InputError("a controller's block is to hold its alarm, but it has no limit; add one")
    if rules.lead and rules.lead not in offer.leads:
        lead = format_duration(rules.lead)
        remedy = f"train its model with --ahead {lead}, and do not set its leads to none"
        if offer.leads:
            remedy = f"add that to its leads, or {choose_from(map(format_duration, offer.leads))}"
        raise InputError(f"a controller's block is to hold its forecast for {lead}, but it gives none; {remedy}")


class ControllerSink(Sink):
    """Keeps a block for each sensor. Its estimates come straight from the scan loop, never from a spool."""

    def __init__(self, sensors: Mapping[str, OutputRules]) -> None:
        self._blocks = {name: BlockState(rules) for name, rules in sensors.items()}

    def publish(self, messages: list[Message]) -> None:
        for message in messages:
            if message.sensor in self._blocks:
                self._blocks[message.sensor].update(message)

    def on_scan(self, stamp: int, values: Floats) -> None:
        for state in self._blocks.values():
            state.count_scan()
