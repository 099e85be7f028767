"""One live sensor: a scan's values and lab results in, numbered messages out."""

import logging
import math
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET

from softsense.arrays import Floats, Ints
from softsense.bundle import Bundle
from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import Scan, monotonic_ms, wall_ms
from softsense.gateway.clock.sensor_clock import SensorClock
from softsense.gateway.state import SavedHistory
from softsense.sensor.correction.references import Reference
from softsense.sensor.estimates import QUALITY_WORDS, Estimates, Quality
from softsense.sensor.upkeep import Upkeep
from softsense.sinks import Compared, Message, Payload
from softsense.times import DAY, HOUR, MINUTE, SECOND, format_duration, format_stamp

log = logging.getLogger(__name__)


class TagFingerprint(NamedTuple):
    """Stands for how a sensor's tags are read."""

    inputs: str = ""  # the addresses and scaling of the model's inputs: a correction learned otherwise is not kept
    whole: str = ""  # and of every tag, with their sources: nor is history


class RunningSensor:
    """`columns` gives each configured tag's place among a scan's values."""

    def __init__(
        self,
        name: str,
        bundle: Bundle,
        update_every: int | None,
        scan: int,
        columns: Mapping[str, int],
        upkeep: Upkeep | None = None,
        wiring: TagFingerprint | None = None,
    ) -> None:
        self.name, self.bundle, wiring = name, bundle, wiring or TagFingerprint()
        self._new_sensor = partial(bundle.sensor, update_every, None, upkeep, columns)
        self._sensor = self._new_sensor()
        self.tags, step = self._sensor.tags, self._sensor.step
        self.unwatched = [tag for tag in bundle.spec.guards if tag not in columns]
        if absent := [tag for tag in self.tags if tag not in columns]:
            raise InputError(f"its model needs {', '.join(map(repr, absent))}; add each to [tags], spelled the same")
        if scan > step:
            raise InputError(
                f"it estimates every {format_duration(step)}, but gateway.scan is {format_duration(scan)}; "
                "scan at least as often"
            )
        self.bind(columns)
        spec = self._sensor.spec
        self.memory = (
            spec.look_back + max(entry.frozen_after for entry in spec.inputs) + spec.hold + 2 * spec.grid.period
        )
        # Until the next estimate is due, and long enough after that for it to be late once or twice.
        self._valid_for = step + min(2 * step, max(MINUTE, 2 * scan))
        self._timeline = SensorClock(scan, step, bundle.spec.grid.period, bundle.spec.look_back)
        self.model = f"{bundle.id} {wiring.inputs}"
        self.settings = f"{step} {self.tags} {upkeep and upkeep.analyser} {wiring.whole}"
        self.last: Payload | None = None
        self._crashed = self._failed_test = False
        self._lab_results = 0
        self._tested, self._test_at = (
            wall_ms(),
            monotonic_ms() + DAY - zlib.crc32(name.encode()) % HOUR,
        )  # not all at once

    def bind(self, columns: Mapping[str, int]) -> None:
        self._columns = np.array([columns[tag] for tag in self.tags])

    def process(self, scan: Scan, values: Floats, number: Callable[[str], int]) -> list[Message]:
        if scan.start > self._test_at:
            self._self_test(scan)
        if self._timeline.resuming and (down := self._timeline.downtime(scan)):
            self._replay(down, self._nothing(down))  # nobody was there to hear these
        if not (stamps := self._timeline.stamps(scan)):
            return []
        if len(stamps) == 1:
            estimates = self._guarded(self._sensor.take, stamps[0], values.take(self._columns))
        else:
            estimates = self._replay(stamps, np.vstack((self._nothing(stamps[1:]), values[self._columns])))
        return [self._message(estimates, row, scan, number(self.name)) for row in range(len(estimates))]

    def take_lab(self, sampled: int, value: float) -> str:
        """Take a result, or with NaN retract one. Give the answer for whoever sent it, or raise `InputError`."""
        correction, own, when = self._sensor.correction, sampled - self._timeline.shift, format_stamp(sampled)
        if sampled > wall_ms() + MINUTE:
            raise InputError(f"{when} lies ahead of the gateway's clock, at {format_stamp(round(wall_ms()))}")
        if math.isnan(value) and not correction.holds(own):
            raise InputError(f"{self.name} holds no result for a sample taken at {when}")
        raw = None if correction.holds(own) else correction.raw_for(own)
        self._sensor.add_reference(Reference(own, value, (self._timeline.newest or own) + 1))  # to be recorded anyhow
        if raw is not None and math.isnan(raw):
            raise InputError(f"{self.name} has no sound estimate for {when}, so the result is logged but not used")
        taken = "is retracted" if math.isnan(value) else f"is {value:g}"
        beside = "" if raw is None else f", beside a raw estimate of {raw:.4g}"
        effect = (
            "It is only a check, as newer ones are in" if correction.is_final(own) else "The next estimate heeds it"
        )
        return f"The result for {when} {taken}{beside}. {effect}."

    def compared(self) -> list[Compared]:
        """What has become of references since the last call."""
        outcomes, shift, found = self._sensor.correction.results, self._timeline.shift, []
        while outcomes:
            reference, fate, estimate, from_analyser = outcomes.popleft()
            self._lab_results += not from_analyser
            times = reference.time + shift, reference.reported + shift
            found.append(Compared(self.name, times[0], reference.value, times[1], fate.value, estimate, from_analyser))
        return found

    def history(self, whole: bool = True) -> SavedHistory | None:
        """Past estimates are the bulk of it. Unless it is wanted `whole`, they go only where references are in use."""
        timeline, correction = self._timeline, self._sensor.correction
        if timeline.newest is None or timeline.resuming:
            return None
        state = self._sensor.export_state() | {
            "channel": {"clock": np.array([timeline.newest, timeline.shift])},
            "correction": correction.export_state(whole or correction.in_use),
        }
        return SavedHistory(self.name, self.model, self.settings, timeline.lead, state)

    def resume(self, saved: SavedHistory | None) -> None:
        """After a restart. The correction is kept even where the history cannot be."""
        if saved is None:
            return
        with self._or_afresh():
            parts = dict(saved.state)
            correction, (newest, shift) = parts.pop("correction"), parts.pop("channel")["clock"].tolist()
            if saved.settings == self.settings and saved.time is not None:
                self._sensor.correction.restore_state(correction)
                self._sensor.restore_state(parts)
                self._timeline.resume(newest, saved.time)
            else:  # and a clock that has lost its place cannot say which past estimate a sample belongs to
                self._sensor.correction.restore_state(correction, min(shift, int(wall_ms()) - newest), with_past=False)

    def warm(self, stamps: Ints, values: Floats, saved: SavedHistory | None) -> None:
        """On joining a running gateway: replay its recent scans, and take up any correction that this model had."""
        lead = wall_ms() - monotonic_ms()
        if len(stamps):
            self._replay(stamps.tolist(), values[:, self._columns])
            self._sensor.correction.results.clear()
            self._timeline.join(int(stamps[-1]), lead)
        if saved:
            with self._or_afresh():
                step, shift = self._sensor.step, int(saved.state["channel"]["clock"][1])
                shift = shift if saved.time is None else round((lead - saved.time) / step) * step
                self._sensor.correction.restore_state(saved.state["correction"], shift, saved.time is not None)

    def health(self) -> dict[str, Any]:
        """What is worth announcing whenever it changes."""
        quality, reasons = (self.last.quality, self.last.reasons) if self.last else ("bad", ("warming_up",))
        return {
            "model": self.bundle.id,
            "quality": quality,
            "reasons": reasons,
            "unwatched": self.unwatched,
            "lab_results": self._lab_results,
        }

    def figures(self) -> dict[str, Any]:
        """What may change with every estimate."""
        correction, training = self._sensor.correction, self.bundle.manifest.training
        last = correction.last_reference
        return {
            "bias": correction.bias,
            "last_reference": last and {"time": format_stamp(last.time + self._timeline.shift), "value": last.value},
            "model_age_days": training and int((wall_ms() - training.last) // DAY),
            "self_test": format_stamp(round(self._tested)),
        }

    def _self_test(self, scan: Scan) -> None:
        """On the very weights that are making the estimates."""
        try:
            self.bundle.self_test(self._sensor.model)
            self._failed_test, self._tested, self._test_at = False, scan.stamp, scan.start + DAY
            log.info("%s passed its daily self-test", self.name)
        except Exception as error:
            self._failed_test, self._test_at = True, scan.start + HOUR
            log.error("%s gives no estimates, as %s", self.name, error)

    @contextmanager
    def _or_afresh(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, IndexError, TypeError, ArithmeticError) as error:
            log.warning("%s starts afresh, as what was saved of it cannot be used: %r", self.name, error)
            self._sensor = self._new_sensor()

    def _nothing(self, stamps: list[int]) -> Floats:
        return np.full((len(stamps), len(self.tags)), np.nan)

    def _replay(self, stamps: list[int], samples: Floats) -> Estimates:
        def replay(newest: int, samples: Floats) -> Estimates:
            self._sensor.add_samples(stamps, samples)
            return self._sensor.advance(newest)

        return self._guarded(replay, stamps[-1], samples)

    def _guarded(self, estimate: Callable[[int, Floats], Estimates], newest: int, samples: Floats) -> Estimates:
        try:
            return estimate(newest, samples)
        except Exception:  # a fault in one sensor must neither stop the others nor fall silent
            if not self._crashed:
                log.exception("sensor %s failed unexpectedly; starting it afresh", self.name)
            self._crashed, correction = True, self._sensor.correction
            self._sensor = self._new_sensor()
            self._sensor.correction = correction
            nothing, bad = np.full(1, np.nan), np.full(1, Quality.BAD, np.uint8)
            return Estimates(np.array([newest]), nothing, nothing, nothing, nothing, bad, [("model_failed",)])

    def _message(self, estimates: Estimates, row: int, scan: Scan, seq: int) -> Message:
        spec, own_stamp = self._sensor.spec, estimates.time.item(row)
        quality, reasons = QUALITY_WORDS[estimates.quality.item(row)], estimates.reasons[row]
        if own_stamp < self._timeline.misaligned_until:
            quality, reasons = "uncertain" if quality == "good" else quality, (*reasons, "clock_step")
        if self._failed_test:
            quality, reasons = "bad", ("self_test_failed",)
        stamp, known = own_stamp + self._timeline.shift, quality != "bad"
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
            quality=quality,
            reasons=reasons,
            model=self.bundle.id,
        )
        born = time.monotonic() - (scan.stamp - stamp + monotonic_ms() - scan.start) / SECOND
        return Message(self.name, self.last, born, born + self._valid_for / SECOND)
