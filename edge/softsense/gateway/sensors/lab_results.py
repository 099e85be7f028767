"""Gives lab results to a running sensor, and reports what became of its references.

The outside world uses the wall clock, and the sensor uses its `SensorClock`. Times are converted here, both ways.
"""

import math

from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.clock.sensor_clock import SensorClock
from softsense.gateway.sensors.guarded_sensor import GuardedSensor
from softsense.gateway.sensors.lab_answers import DISAGREEMENT, word_answer
from softsense.sensor.correction.corrector import MAX_VALUE
from softsense.sensor.correction.references import Reference, ReferenceResult, ReferenceStatus
from softsense.sensor.upkeep import Upkeep
from softsense.sinks.health import LastReference
from softsense.times import MINUTE, format_duration, format_stamp

MAX_TIME_AHEAD = MINUTE  # The laboratory's clock may be a little ahead of the gateway's.


class LabResults:
    """The references of one sensor. Every time that goes in or comes out is in ms since 1970 UTC."""

    def __init__(self, guarded: GuardedSensor, clock: SensorClock, upkeep: Upkeep) -> None:
        self._settings = upkeep.correction
        self._guarded = guarded
        self._clock = clock
        self._started_at = wall_ms()
        self.count = 0  # the lab results that the sensor has dealt with in this run

    def add(self, sample_time: int, value: float) -> str:
        """Take a result, or with NaN retract one. Give the answer for whoever sent it, or raise `InputError`."""
        name = self._guarded.name
        sensor = self._guarded.sensor
        sensor_time = sample_time - self._clock.shift
        when = format_stamp(sample_time)
        if sample_time > wall_ms() + MAX_TIME_AHEAD:
            raise InputError(f"{when} lies ahead of the gateway's clock, at {format_stamp(round(wall_ms()))}")
        if math.isnan(value) and not sensor.correction.holds(sensor_time):
            raise InputError(f"{name} holds no result for a sample taken at {when}")
        # The raw estimate is None if it is yet to be made, NaN if there is no sound one, and otherwise a number.
        raw = sensor.correction.raw_for(sensor_time)
        reference = Reference(time=sensor_time, value=value, reported=(self._clock.newest or sensor_time) + 1)
        result = sensor.correction.foresee(reference)
        # Even a result that cannot be used goes to the sensor, so that it is logged and recorded.
        sensor.add_reference(reference)
        if result and result.status is ReferenceStatus.UNMATCHED:
            refusal = f"The result for {when} is unmatched, so it corrects nothing: {self._why_unmatched(reference)}."
            raise InputError(f"{refusal} {DISAGREEMENT}" if result.disagrees else refusal)
        return word_answer(when, value, raw, result, corrects=self._settings.enabled)

    def _why_unmatched(self, reference: Reference) -> str:
        if abs(reference.value) >= MAX_VALUE:
            return "it is too large to be a measurement"
        no_estimate = f"{self._guarded.name} has no usable estimate for that time"
        if reference.reported - reference.time > self._settings.max_late:
            return f"{no_estimate}, as the result is over max_late ({format_duration(self._settings.max_late)}) late"
        return f"{no_estimate}, as it was not running then, or was warming up, or an input had failed"

    def take_results(self) -> list[ReferenceResult]:
        """Take what has become of lab results and analyser readings since the last call.

        One that agrees ends the doubt about a lost state, unless its sample is older than what may have been lost.
        """
        pending = self._guarded.sensor.correction.results
        results = []
        while pending:
            result = pending.popleft()
            if not result.from_analyser:
                self.count += 1
            reference = self._on_wall_clock(result.reference)
            agrees = result.status is ReferenceStatus.USED and not result.disagrees
            if agrees and reference.time >= self._started_at:
                self._guarded.state_lost = False
            results.append(result._replace(reference=reference))
        return results

    def last_reference(self) -> LastReference | None:
        last = self._guarded.sensor.correction.last_reference
        if last is None:
            return None
        return LastReference(time=format_stamp(last.time + self._clock.shift), value=last.value)

    def _on_wall_clock(self, reference: Reference) -> Reference:
        shift = self._clock.shift
        return Reference(time=reference.time + shift, value=reference.value, reported=reference.reported + shift)
