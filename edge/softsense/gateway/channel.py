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
from softsense.gateway.state import SavedHistory
from softsense.gateway.timeline import Timeline
from softsense.sensor.estimates import QUALITY_WORDS, Estimates, Quality
from softsense.sinks import Message, Payload
from softsense.times import MINUTE, SECOND, format_duration, format_stamp

log = logging.getLogger(__name__)


class Channel:
    """`columns` gives each configured tag's place among a scan's values.

    `wiring` stands for how the tags are read: history that was read otherwise is not resumed.
    """

    def __init__(
        self,
        name: str,
        bundle: Bundle,
        update_every: int | None,
        scan: int,
        columns: Mapping[str, int],
        wiring: str = "",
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
        self._timeline = Timeline(scan, step, bundle.spec.grid.period, bundle.spec.look_back)
        self._identity = f"{self._model_id} {step} {wiring}"
        self.last: Payload | None = None
        self._crashed = False

    def process(self, scan: Scan, values: Floats, number: Callable[[str], int]) -> list[Message]:
        if self._timeline.resuming and (down := self._timeline.downtime(scan)):
            self._estimate(down, self._failed(down))  # nobody was there to hear these
        if not (stamps := self._timeline.stamps(scan)):
            return []
        samples = self._failed(stamps)
        samples[-1, self._places] = values[self._columns]
        estimates = self._estimate(stamps, samples)
        return [self._message(estimates, row, scan, number(self.name)) for row in range(len(estimates))]

    def history(self) -> SavedHistory | None:
        if self._timeline.newest is None or self._timeline.resuming:
            return None
        state = self._sensor.export_state() | {"channel": {"newest": np.array(self._timeline.newest)}}
        return SavedHistory(self._identity, self._timeline.lead, state)

    def resume(self, saved: SavedHistory | None) -> None:
        if saved and saved.model == self._identity:
            self._sensor.restore_state({name: part for name, part in saved.state.items() if name != "channel"})
            self._timeline.resume(int(saved.state["channel"]["newest"]), saved.time)

    def health(self) -> Mapping[str, Any]:
        quality, reasons = (self.last.quality, self.last.reasons) if self.last else ("bad", ("warming_up",))
        return {"model": self._model_id, "quality": quality, "reasons": reasons, "unwatched": self._unwatched}

    def _failed(self, stamps: list[int]) -> Floats:
        return np.full((len(stamps), len(self._sensor.tags)), np.nan)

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
        spec, stamp = self.bundle.spec, estimates.time.item(row) + self._timeline.shift
        quality, reasons = estimates.quality.item(row), estimates.reasons[row]
        if estimates.time.item(row) < self._timeline.misaligned_until:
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
