"""Turns a sensor's estimates into the messages that the sinks publish."""

import time
from functools import partial

from msgspec import UNSET
from msgspec.structs import replace

from softsense.gateway.clock.scan_clock import Scan, monotonic_ms
from softsense.gateway.clock.sensor_clock import SensorClock
from softsense.gateway.sensors.self_test import DailySelfTest
from softsense.sensor.estimates import QUALITY_WORDS, Estimates, Quality
from softsense.sensor.spec import Spec
from softsense.sinks import Message, Offer, Payload
from softsense.times import MINUTE, SECOND, format_stamp

STATE_LOST = "state_lost"  # the reason while a restart may have lost a doubt


def validity(step: int, scan: int) -> int:
    """Give the ms for which an estimate is valid: until the next is due, and while that is late once or twice.

    With a long step, that margin is cut to a minute or two scans, so that a dead gateway is still noticed soon.
    """
    return step + min(2 * step, max(MINUTE, 2 * scan))


class MessageMaker:
    """Adds to an estimate what only the gateway knows: the wall clock's time, a number, and more reasons."""

    def __init__(
        self,
        *,
        name: str,
        model_id: str,
        spec: Spec,
        offer: Offer,
        valid_for: int,
        clock: SensorClock,
        self_test: DailySelfTest,
    ) -> None:
        self._name = name
        self._model_id = model_id
        self._horizon = spec.horizon
        self._unit = spec.output.unit
        self._valid_for = valid_for
        self._clock = clock
        self._self_test = self_test
        self._reports_of = None
        if offer:
            from softsense.gateway.sensors.reports import reports_of

            self._reports_of = partial(reports_of, offer)

    def best_quality(self, sensor_stamp: int, doubts: tuple[str, ...]) -> Quality:
        """Give the quality that `make` would give to a good estimate."""
        if self._self_test.failed:
            return Quality.BAD
        return Quality.UNCERTAIN if doubts or sensor_stamp < self._clock.misaligned_until else Quality.GOOD

    def make(self, estimates: Estimates, row: int, scan: Scan, seq: int, doubts: tuple[str, ...]) -> Message:
        """Make the message for one row of the estimates that this scan gave. `doubts` are reasons to add to it."""
        sensor_stamp = estimates.time.item(row)
        quality = QUALITY_WORDS[estimates.quality.item(row)]
        reasons = estimates.reasons[row]
        if sensor_stamp < self._clock.misaligned_until:
            doubts = (*doubts, "clock_step")
        if self._self_test.failed:
            quality = "bad"
            reasons = ("self_test_failed",)
        elif doubts:
            reasons = (*reasons, *doubts)
            if quality == "good":
                quality = "uncertain"
        stamp = sensor_stamp + self._clock.shift
        has_value = quality != "bad"
        payload = Payload(
            time=format_stamp(stamp),
            for_time=format_stamp(stamp + self._horizon) if self._horizon else UNSET,
            valid_until=format_stamp(stamp + self._valid_for),
            seq=seq,
            value=estimates.value.item(row) if has_value else None,
            low=estimates.low.item(row) if has_value else None,
            high=estimates.high.item(row) if has_value else None,
            raw=estimates.raw.item(row) if has_value else None,
            unit=self._unit,
            quality=quality,
            reasons=reasons,
            model=self._model_id,
        )
        if self._reports_of:
            payload = replace(payload, **self._reports_of(estimates, row, quality, stamp + self._horizon))
        # The sinks use `time.monotonic()`, which need not be the clock of `monotonic_ms`. The age links the two.
        created = time.monotonic() - (scan.stamp - stamp + monotonic_ms() - scan.start) / SECOND
        return Message(self._name, payload, created, expires=created + self._valid_for / SECOND)
