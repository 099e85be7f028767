"""One live sensor: a scan's values in, numbered messages out."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec import UNSET

from softsense.arrays import Floats
from softsense.bundle import Bundle
from softsense.errors import InputError
from softsense.gateway.clock import Scan, steady_ms
from softsense.gateway.state import SavedHistory
from softsense.sensor.estimates import QUALITY_WORDS, Estimates, Quality
from softsense.sinks import Message, Payload
from softsense.times import MINUTE, SECOND, format_duration, format_stamp

log = logging.getLogger(__name__)

MOST_MISSED = 1_000  # scans made up for after a stall; anything older is simply a gap
MOST_OVERLAP = 0.1  # of a step


class Channel:
    """`columns` gives each configured tag's place among a scan's values."""

    def __init__(
        self, name: str, bundle: Bundle, update_every: int | None, scan: int, columns: Mapping[str, int]
    ) -> None:
        self.name, self.bundle, self._model_id = name, bundle, bundle.id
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
        self._scan, self._lead = scan, 0.0  # how far the sensor's clock is ahead of the steady one
        self.wiring = ""  # how its tags are read; history that was read otherwise is not resumed
        self._resumed = False
        self.last: Payload | None = None
        self._crashed = False
        self._misaligned_until = -math.inf

    def process(self, scan: Scan, values: Floats, number: Callable[[str], int]) -> list[Message]:
        step = self._sensor.step
        if self._resumed:
            self._bridge_downtime(scan.missed.start, scan.start - (scan.stamp - scan.missed.start))
        elif scan.stepped and self._newest is not None:
            # Rows must end on the new clock's grid, so the sensor's own clock has to give. It waits out a slight
            # overlap; otherwise it skips ahead, and the skipped scans count as failed, and until the jump has
            # left the windows every dead time is off by it.
            self._shift = (scan.missed.start - self._scan - self._newest + int(MOST_OVERLAP * step)) // step * step
            if abs(scan.missed.start - self._scan - self._newest - self._shift) > MOST_OVERLAP * step:
                self._misaligned_until = scan.stamp - self._shift + self.bundle.spec.look_back
        now = scan.stamp - self._shift
        made_up = range(now, now - 1 if self._newest is None else self._newest, -self._scan)
        if not (stamps := list(made_up[: max(MOST_MISSED, step // self._scan + 1)][::-1])):
            return []
        samples = np.full((len(stamps), len(self._sensor.tags)), np.nan)
        samples[-1, self._places] = values[self._columns]
        self._newest, self._lead = now, now - scan.start
        estimates = self._estimate(stamps, samples)
        return [self._message(estimates, row, scan, number(self.name)) for row in range(len(estimates))]

    def history(self) -> SavedHistory | None:
        if self._newest is None or self._resumed:
            return None
        state = self._sensor.export_state() | {"channel": {"newest": np.array(self._newest)}}
        return SavedHistory(f"{self._model_id} {self._sensor.step} {self.wiring}", self._lead, state)

    def resume(self, saved: SavedHistory | None) -> None:
        if saved and saved.model == f"{self._model_id} {self._sensor.step} {self.wiring}":
            self._sensor.restore_state({name: part for name, part in saved.state.items() if name != "channel"})
            self._newest, self._lead, self._resumed = int(saved.state["channel"]["newest"]), saved.time, True

    def _bridge_downtime(self, stamp: int, steady: float) -> None:
        """Set the sensor's clock on by the time that really passed, and count the scans not made as failed ones."""
        assert self._newest is not None
        step, period = self._sensor.step, self._sensor.grid.period
        self._shift = min(round((stamp - steady - self._lead) / step), (stamp - self._newest - 1) // step) * step
        down = range(self._newest + self._scan, stamp - self._shift, self._scan)
        edge = period // self._scan  # only the rows at either end are partly filled
        if stamps := sorted({*down[:edge], *down[-edge:]}):
            self._estimate(stamps, np.full((len(stamps), len(self._sensor.tags)), np.nan))
        self._sensor.advance(stamp - self._shift - 1)
        self._newest, self._resumed = stamp - self._shift - 1, False

    def health(self) -> Mapping[str, Any]:
        quality, reasons = (self.last.quality, self.last.reasons) if self.last else ("bad", ("warming_up",))
        return {"model": self._model_id, "quality": quality, "reasons": reasons, "unwatched": self._unwatched}

    def _estimate(self, stamps: list[int], samples: Floats) -> Estimates:
        try:
            self._sensor.add_samples(stamps, samples)
            return self._sensor.advance(stamps[-1])
        except Exception:  # a fault in one sensor must neither stop the others nor fall silent
            if not self._crashed:
                log.exception("sensor %s failed unexpectedly; starting it afresh", self.name)
            self._crashed = True
            self._sensor = self.bundle.sensor(self._sensor.step)
            nothing, bad = np.full(1, np.nan), np.full(1, Quality.BAD, np.uint8)
            return Estimates(np.array(stamps[-1:]), nothing, nothing, nothing, nothing, bad, [("model_failed",)])

    def _message(self, estimates: Estimates, row: int, scan: Scan, seq: int) -> Message:
        spec, stamp = self.bundle.spec, estimates.time.item(row) + self._shift
        quality, reasons = estimates.quality.item(row), estimates.reasons[row]
        if estimates.time.item(row) < self._misaligned_until:
            quality, reasons = max(quality, Quality.UNCERTAIN), (*reasons, "clock_step")
        known = quality != Quality.BAD
        self.last = Payload(
            time=format_stamp(stamp),
            for_time=format_stamp(stamp + spec.horizon) if spec.horizon else UNSET,
            valid_until=format_stamp(stamp + self._valid_for),
            seq=seq,
            value=estimates.value.item(row) if known else None,
            low=estimates.low.item(row) if known else None,
            high=estimates.high.item(row) if known else None,
            raw=estimates.raw.item(row) if known else None,
            unit=spec.output.unit,
            quality=QUALITY_WORDS[quality],
            reasons=reasons,
            model=self._model_id,
        )
        born = time.monotonic() - (scan.stamp - stamp + steady_ms() - scan.start) / SECOND
        return Message(self.name, self.last, born, born + self._valid_for / SECOND)
