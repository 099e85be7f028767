"""A running sensor takes each scan's values and lab results, and gives numbered messages."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import UNSET
from msgspec.structs import asdict

from softsense.arrays import Arrays, Floats, Ints
from softsense.bundle import Bundle
from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import Scan, wall_ms
from softsense.gateway.clock.sensor_clock import SensorClock
from softsense.gateway.sensors import saved_state
from softsense.gateway.sensors.doubted_tags import DoubtedTags
from softsense.gateway.sensors.fingerprint import NO_FINGERPRINT, TagFingerprint
from softsense.gateway.sensors.guarded_sensor import GuardedSensor
from softsense.gateway.sensors.lab_results import LabResults
from softsense.gateway.sensors.messages import STATE_LOST, MessageMaker, validity
from softsense.gateway.sensors.self_test import DailySelfTest
from softsense.gateway.state import SavedHistory
from softsense.sensor.estimates import Quality
from softsense.sensor.sensor import Sensor
from softsense.sensor.spec import Spec
from softsense.sensor.upkeep import Upkeep
from softsense.sinks import Message, Offer, Payload
from softsense.sinks.health import SensorHealth, SensorStatus, ShadowStatus
from softsense.sources import NO_DOUBTS, Doubt
from softsense.times import DAY, format_duration, format_stamp

# These reasons rest on what the sensor remembers. After a restart, the tags alone would not show them again.
REMEMBERED_REASONS = ("drift", "reference_disagrees", "reference_overdue", "reference_stuck", "step", STATE_LOST)
RAISED_ALARMS = ("pre_alarm", "alarm")  # Their hysteresis rests on memory too, so they are saved as soon as a doubt is.


class RunningSensor:
    """One model at work in a gateway. Each of its jobs is done by another module of this package.

    `scan` is the ms between scans, and `columns` gives each configured tag's place among a scan's values.
    Making one raises `InputError` if the model does not suit those.
    """

    def __init__(
        self,
        name: str,
        bundle: Bundle,
        *,
        scan: int,
        columns: Mapping[str, int],
        update_every: int | None = None,
        upkeep: Upkeep | None = None,
        fingerprint: TagFingerprint = NO_FINGERPRINT,
    ) -> None:
        self.name = name
        self.bundle = bundle
        make_sensor = partial(bundle.sensor, update_every=update_every, upkeep=upkeep, present=columns)
        self._guarded = GuardedSensor(name, make_sensor)
        sensor = self._guarded.sensor
        _check_can_run(sensor, scan, columns)
        self.tags = sensor.tags
        self.use_columns(columns)
        self.unwatched = [tag for tag in bundle.spec.guards if tag not in columns]
        self.history_needed = history_needed(sensor.spec)
        self.offer = _offer_of(sensor, upkeep or Upkeep())
        self.last_payload: Payload | None = None
        self._reasons: tuple[str, ...] = ()  # those of the newest estimate, less any that a person has ended since
        self._saved_doubts: set[str] = set()

        # The state file holds both keys, so their text must never change. See `SavedHistory`.
        analyser = upkeep.analyser if upkeep else None
        self.correction_key = f"{bundle.id} {fingerprint.inputs}"
        self.history_key = f"{sensor.step} {self.tags} {analyser} {fingerprint.all_tags}"
        if sensor.mode_codes:  # Other codes make other inputs of the same scans.
            self.correction_key += f" {sensor.mode_codes}"
            self.history_key += f" {sensor.mode_codes}"

        self._doubted = DoubtedTags(sensor.spec, self.tags, analyser.tag if analyser else None)
        self._clock = SensorClock(
            scan=scan, step=sensor.step, period=bundle.spec.grid.period, look_back=bundle.spec.look_back
        )
        self.lab_results = LabResults(self._guarded, self._clock, upkeep or Upkeep())
        self._self_test = DailySelfTest(bundle, self._guarded)
        self._messages = MessageMaker(
            name=name,
            model_id=bundle.id,
            spec=sensor.spec,
            offer=self.offer,
            valid_for=validity(sensor.step, scan),
            clock=self._clock,
            self_test=self._self_test,
        )

    def use_columns(self, columns: Mapping[str, int]) -> None:
        """Take each tag's place among a scan's values. A reload may move them."""
        self._columns = np.array([columns[tag] for tag in self.tags])

    def process(
        self, scan: Scan, values: Floats, take_seq: Callable[[str], int], doubts: Mapping[str, Doubt] = NO_DOUBTS
    ) -> list[Message]:
        """Take a scan's values and doubts of all the tags, and give a message for each row that has ended."""
        if scan.start > self._self_test.due_at:
            self._self_test.run(scan)
        if self._clock.resuming:
            self._skip_downtime(scan)
        stamps = self._clock.advance(scan)
        if not stamps:
            return []
        sample = values.take(self._columns)
        if doubts:
            self._doubted.screen(stamps[-1], sample, doubts)
        if self.offer.limit:
            self._prepare_limit(self._messages.best_quality(stamps[-1], self._reasons_to_add(stamps[-1])))
        if len(stamps) == 1:
            estimates = self._guarded.take(stamps[0], sample)
        else:  # The scans that a stall left out come first.
            estimates = self._guarded.take_many(stamps, np.vstack((self._missing_samples(len(stamps) - 1), sample)))
        messages = []
        for row in range(len(estimates)):
            reasons = self._reasons_to_add(estimates.time.item(row))
            message = self._messages.make(estimates, row, scan, take_seq(self.name), reasons)
            self.last_payload = message.payload
            self._reasons = message.payload.reasons
            messages.append(message)
        return messages

    def export_history(self, *, brief: bool = False) -> SavedHistory | None:
        """Give what to save, or None if the sensor has seen no scan. A `brief` history may lack past estimates."""
        if self._clock.newest is None or self._clock.resuming:
            return None
        self._saved_doubts = self._doubts()
        return SavedHistory(
            sensor=self.name,
            correction_key=self.correction_key,
            history_key=self.history_key,
            clock_lead=self._clock.lead,
            state=saved_state.export_state(self._guarded, self._clock, self._doubted, brief=brief),
        )

    def has_unsaved_doubt(self) -> bool:
        return not self._doubts() <= self._saved_doubts

    def note_lost_state(self) -> None:
        self._guarded.note_lost_state()

    def accept_lost_state(self) -> None:
        if not self._guarded.state_lost:
            raise InputError(f"{self.name} does not have the reason {STATE_LOST}, so there is nothing to accept")
        self._guarded.state_lost = False

    def accept_step(self, tag: str) -> None:
        self._guarded.sensor.accept_step(tag)
        self._reasons = tuple(reason for reason in self._reasons if reason != f"step:{tag}")

    def resume(self, saved: SavedHistory | None) -> None:
        """Go on after a restart. The correction is kept even where the history cannot be."""
        if saved:
            saved_state.restore_after_restart(self._guarded, self._clock, self._doubted, saved, self.history_key)

    def resume_limit(self, saved: Arrays | None) -> None:
        """Go on with the averages and alarms from before a restart, a reload or a swap. Call this last."""
        if saved:
            saved_state.restore_limit(self._guarded, saved)

    def warm_up(
        self,
        stamps: Ints,
        values: Floats,
        saved: SavedHistory | None,
        doubts: Sequence[Mapping[str, Doubt]] = (),
        *,
        clock_lead: float,
    ) -> None:
        """Join a running gateway: replay its recent (stamps, tags) values, and take up this model's old correction.

        `doubts` has those of each stamp. `clock_lead` is the clock of those stamps less the monotonic clock.
        """
        if len(stamps):
            samples = values[:, self._columns]
            for stamp, sample, scan_doubts in zip(stamps.tolist(), samples, doubts, strict=False):
                self._doubted.screen(stamp, sample, scan_doubts)
            self._guarded.take_many(stamps.tolist(), samples)
            self._guarded.sensor.correction.results.clear()  # These readings are not new, so they are not reported.
            self._clock.join(int(stamps[-1]), clock_lead)
        if saved:
            saved_state.restore_after_swap(self._guarded, saved, clock_lead)

    def health(self) -> SensorHealth:
        last = self.last_payload
        return SensorHealth(
            model=self.bundle.id,
            quality=last.quality if last else "bad",
            reasons=last.reasons if last else ("warming_up",),
            unwatched=self.unwatched,
            lab_results=self.lab_results.count,
            alarm=(last.alarm if last else "unknown") if self.offer.limit else UNSET,
        )

    def status(self, problem: str | None, shadow: ShadowStatus | None) -> SensorStatus:
        training = self.bundle.manifest.training
        return SensorStatus(
            **asdict(self.health()),
            problem=problem,
            standing_steps=tuple(self._guarded.sensor.standing_steps()),
            bias=self._guarded.sensor.correction.bias,
            last_reference=self.lab_results.last_reference(),
            model_age_days=int((wall_ms() - training.last) // DAY) if training else None,
            self_test=format_stamp(round(self._self_test.passed_at)),
            shadow=shadow,
        )

    def _reasons_to_add(self, stamp: int) -> tuple[str, ...]:
        reasons = self._doubted.reasons_at(stamp)
        return (*reasons, STATE_LOST) if self._guarded.state_lost else reasons

    def _prepare_limit(self, best_quality: Quality) -> None:
        """Have the limit judge the next estimates as they will be published: by the wall clock, and with all doubts."""
        limit = self._guarded.sensor.limit
        if limit:
            limit.clock_shift = self._clock.shift
            limit.best_quality = best_quality

    def _doubts(self) -> set[str]:
        doubts = {reason for reason in self._reasons if reason.partition(":")[0] in REMEMBERED_REASONS}
        if self.last_payload and self.last_payload.alarm in RAISED_ALARMS:
            doubts.add(self.last_payload.alarm)
        # This is so even before the first estimate.
        return doubts | {STATE_LOST} if self._guarded.state_lost else doubts

    def _skip_downtime(self, scan: Scan) -> None:
        """Tell the sensor of the scans that it missed. Nobody was there to hear those estimates, so none is kept."""
        missed = self._clock.skip_downtime(scan)
        if missed:
            self._prepare_limit(Quality.BAD)
            self._guarded.take_many(missed, self._missing_samples(len(missed)))

    def _missing_samples(self, count: int) -> Floats:
        return np.full((count, len(self.tags)), np.nan)


def _check_can_run(sensor: Sensor, scan: int, columns: Mapping[str, int]) -> None:
    absent = [tag for tag in sensor.tags if tag not in columns]
    if absent:
        raise InputError(f"its model needs {', '.join(map(repr, absent))}; add each to [tags], spelled the same")
    if scan > sensor.step:
        raise InputError(
            f"it estimates every {format_duration(sensor.step)}, but gateway.scan is {format_duration(scan)}; "
            "scan at least as often"
        )


def _offer_of(sensor: Sensor, upkeep: Upkeep) -> Offer:
    dose_tag = upkeep.advice.input if upkeep.advice else None
    dose_unit = next((entry.unit for entry in sensor.spec.inputs if entry.tag == dose_tag), "")
    return Offer(leads=sensor.leads, limit=upkeep.limit, dose_tag=dose_tag, dose_unit=dose_unit)


def history_needed(spec: Spec) -> int:
    """Give the ms of scans from which a new sensor would reach the same estimate, and the same view of its inputs."""
    longest_freeze = max(entry.frozen_after for entry in spec.inputs)
    partial_rows = 2 * spec.grid.period  # There may be one at either end.
    return spec.look_back + longest_freeze + spec.hold + partial_rows
