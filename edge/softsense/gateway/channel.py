"""One live sensor: a scan's values in, numbered messages out."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec import UNSET

from softsense.arrays import Floats
from softsense.bundle import Bundle
from softsense.errors import InputError
from softsense.gateway.clock import Scan, steady_ms
from softsense.sensor.estimates import QUALITY_WORDS, Estimates, Quality
from softsense.sinks import Message, Payload
from softsense.times import MINUTE, SECOND, format_duration, format_stamp

log = logging.getLogger(__name__)

MOST_MISSED = 1_000  # scans made up for after a stall; anything older is simply a gap


class Channel:
    """`columns` gives each configured tag's place among a scan's values."""

    def __init__(
        self, name: str, bundle: Bundle, update_every: int | None, scan: int, columns: Mapping[str, int]
    ) -> None:
        self.name, self._bundle, self._model_id = name, bundle, bundle.id
        self._sensor = bundle.sensor(update_every)
        self.tags, step = [tag for tag in self._sensor.tags if tag in columns], self._sensor.step
        self._unwatched = [tag for tag in bundle.spec.guards if tag not in columns]
        if self._unwatched:
            log.warning("%s cannot notice a change in %s; add to [tags] any that the PLC has", name, self._unwatched)
        if absent := [tag for tag in self._sensor.tags if tag not in columns and tag not in self._unwatched]:
            raise InputError(f"its model needs {', '.join(map(repr, absent))}; add each to [tags], spelled the same")
        if scan > step:
            raise InputError(
                f"it estimates every {format_duration(step)}, but gateway.scan is {format_duration(scan)}; "
                "scan at least as often"
            )
        self._columns = np.array([columns[tag] for tag in self.tags])
        self._places = np.array([self._sensor.tags.index(tag) for tag in self.tags])
        # Until the next estimate is due, and long enough after that for it to be late once or twice.
        self._valid_for = step + min(2 * step, max(MINUTE, 2 * scan))
        self._shift = 0  # wall stamps less the sensor's own, which run on unbroken when the clock is set
        self._newest: int | None = None
        self._last: Payload | None = None
        self._crashed = False

    def process(self, scan: Scan, values: Floats, number: Callable[[str], int]) -> list[Message]:
        stamps = [*scan.missed[-MOST_MISSED:], scan.stamp]
        if scan.stepped and self._newest is not None:
            self._shift = (scan.missed.start - self._newest - 1) // self._sensor.step * self._sensor.step
        samples = np.full((len(stamps), len(self._sensor.tags)), np.nan)
        samples[-1, self._places] = values[self._columns]
        self._newest = scan.stamp - self._shift
        estimates = self._estimate([stamp - self._shift for stamp in stamps], samples)
        return [self._message(estimates, row, scan, number(self.name)) for row in range(len(estimates))]

    def health(self) -> Mapping[str, Any]:
        quality, reasons = (self._last.quality, self._last.reasons) if self._last else ("bad", ("warming_up",))
        return {"model": self._model_id, "quality": quality, "reasons": reasons, "unwatched": self._unwatched}

    def _estimate(self, stamps: list[int], samples: Floats) -> Estimates:
        try:
            self._sensor.add_samples(stamps, samples)
            return self._sensor.advance(stamps[-1])
        except Exception:  # a fault in one sensor must neither stop the others nor fall silent
            if not self._crashed:
                log.exception("sensor %s failed unexpectedly; starting it afresh", self.name)
            self._crashed = True
            self._sensor = self._bundle.sensor(self._sensor.step)
            nothing, bad = np.full(1, np.nan), np.full(1, Quality.BAD, np.uint8)
            return Estimates(np.array(stamps[-1:]), nothing, nothing, nothing, nothing, bad, [("model_failed",)])

    def _message(self, estimates: Estimates, row: int, scan: Scan, seq: int) -> Message:
        spec, stamp = self._bundle.spec, estimates.time.item(row) + self._shift
        self._last = Payload(
            time=format_stamp(stamp),
            for_time=format_stamp(stamp + spec.horizon) if spec.horizon else UNSET,
            valid_until=format_stamp(stamp + self._valid_for),
            seq=seq,
            value=estimates.value.item(row),
            low=estimates.low.item(row),
            high=estimates.high.item(row),
            raw=estimates.raw.item(row),
            unit=spec.output.unit,
            quality=QUALITY_WORDS[estimates.quality.item(row)],
            reasons=estimates.reasons[row],
            model=self._model_id,
        )
        left = stamp + self._valid_for - scan.stamp - (steady_ms() - scan.start)
        return Message(self.name, self._last, time.monotonic() + left / SECOND)
