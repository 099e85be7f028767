"""Gives lab results to a running sensor, and reports what became of its references.

The outside world uses the wall clock, and the sensor uses its `SensorClock`. Times are converted here, both ways.
"""

import math

from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.clock.sensor_clock import SensorClock
from softsense.gateway.sensors.estimator import Estimator
from softsense.sensor.correction.references import Reference, ReferenceResult
from softsense.sinks.health import LastReference
from softsense.times import MINUTE, format_stamp

MAX_TIME_AHEAD = MINUTE  # The laboratory's clock may be a little ahead of the gateway's.


class LabResults:
    """The references of one sensor. Every time that goes in or comes out is in ms since 1970 UTC."""

    def __init__(self, estimator: Estimator, clock: SensorClock) -> None:
        self._estimator = estimator
        self._clock = clock
        self.count = 0  # the lab results that the sensor has dealt with in this run

    def add(self, sample_time: int, value: float) -> str:
        """Take a result, or with NaN retract one. Give the answer for whoever sent it, or raise `InputError`."""
        name = self._estimator.name
        sensor = self._estimator.sensor
        sensor_time = sample_time - self._clock.shift
        when = format_stamp(sample_time)
        if sample_time > wall_ms() + MAX_TIME_AHEAD:
            raise InputError(f"{when} lies ahead of the gateway's clock, at {format_stamp(round(wall_ms()))}")
        has_earlier_result = sensor.correction.holds(sensor_time)
        if math.isnan(value) and not has_earlier_result:
            raise InputError(f"{name} holds no result for a sample taken at {when}")
        raw = None if has_earlier_result else sensor.correction.raw_for(sensor_time)
        # Even a result that cannot be used goes to the sensor, so that it is logged and recorded.
        reported = (self._clock.newest or sensor_time) + 1
        sensor.add_reference(Reference(time=sensor_time, value=value, reported=reported))
        if raw is not None and math.isnan(raw):
            raise InputError(f"{name} has no sound estimate for {when}, so the result is logged but not used")
        return _word_answer(when, value, raw, is_only_a_check=sensor.correction.is_final(sensor_time))

    def take_results(self) -> list[ReferenceResult]:
        """Take what has become of lab results and analyser readings since the last call."""
        pending = self._estimator.sensor.correction.results
        results = []
        while pending:
            result = pending.popleft()
            if not result.from_analyser:
                self.count += 1
            results.append(result._replace(reference=self._on_wall_clock(result.reference)))
        return results

    def last_reference(self) -> LastReference | None:
        last = self._estimator.sensor.correction.last_reference
        if last is None:
            return None
        return LastReference(time=format_stamp(last.time + self._clock.shift), value=last.value)

    def _on_wall_clock(self, reference: Reference) -> Reference:
        shift = self._clock.shift
        return Reference(time=reference.time + shift, value=reference.value, reported=reference.reported + shift)


def _word_answer(when: str, value: float, raw: float | None, *, is_only_a_check: bool) -> str:
    taken = "is retracted" if math.isnan(value) else f"is {value:g}"
    beside = "" if raw is None else f", beside a raw estimate of {raw:.4g}"
    effect = "It is only a check, as newer ones are in" if is_only_a_check else "The next estimate heeds it"
    return f"The result for {when} {taken}{beside}. {effect}."
