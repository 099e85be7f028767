"""Finds published estimates in the recording, and makes them again with each input's effect."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Floats, Ints
from softsense.bundle import Bundle
from softsense.gateway.config.load import Config
from softsense.gateway.sensors.running_sensor import history_needed
from softsense.sensor.estimates import Estimates
from softsense.sensor.upkeep import InputOverrides, Upkeep
from softsense.sinks import Payload
from softsense.sinks.recorder import file as recording
from softsense.sinks.recorder.sink import Settings
from softsense.times import Duration, parse_stamp


class Replay:
    """One sensor's part of a gateway's recording. Times are ms since 1970 UTC."""

    def __init__(self, config: Config, recorder: Settings, sensor: str) -> None:
        self._config = config
        self._sensor = sensor
        self._path: Path = config.state_dir / recording.FILE
        self._every = max(recorder.every, config.gateway.scan)  # the length of a recorded row

    def newest_estimate(self) -> Payload | None:
        """Give the newest estimate whose tags have been recorded too."""
        recorded_until = -math.inf
        for batch in recording.batches(self._path, newest_first=True):
            recorded_until = max([recorded_until, *batch.times[-1:]])
            for name, payload in reversed(batch.estimates):
                if name == self._sensor and parse_stamp(payload.time) <= recorded_until:
                    return payload
        return None

    def estimate_at(self, time: int, longest_age: int) -> Payload | None:
        """Give the estimate that was current at a time."""
        current = None
        for batch in recording.batches_between(self._path, time - longest_age, time):
            for name, payload in batch.estimates:
                if name == self._sensor and parse_stamp(payload.time) <= time < parse_stamp(payload.valid_until):
                    current = payload
        return current

    def first_estimate_between(self, first: int, last: int) -> Payload | None:
        """Give the first estimate that has a value."""
        for batch in recording.batches_between(self._path, first, last):
            for name, payload in batch.estimates:
                if name == self._sensor and parse_stamp(payload.time) >= first and payload.value is not None:
                    return payload
        return None

    def lateness(self, bundle: Bundle) -> int:
        """Give how long a running gateway's estimate may wait until its tags are recorded."""
        return self._every if self._every > bundle.spec.grid.period else 0

    def explained(self, bundle: Bundle, time: int) -> Estimates:
        """Give the model's one estimate for the row that ends at a time, with the effects."""
        period = bundle.spec.grid.period
        upkeep = self._upkeep(bundle)
        leading_up, explaining = (
            bundle.sensor(phase=time % period, upkeep=upkeep, present=self._config.tags, explain=explain)
            for explain in (False, True)
        )
        spacing = max(math.gcd(period, self._every, time), self._config.gateway.scan)
        stamps = np.arange(time, time - history_needed(leading_up.spec), -spacing)[::-1]
        samples = self._samples(stamps, leading_up.tags)

        # Effects cost many passes through the model, so they are worked out only for the last row.
        is_earlier = stamps <= time - period
        leading_up.replay(stamps[is_earlier], samples[is_earlier])
        explaining.restore_state(leading_up.export_state())
        return explaining.replay(stamps[~is_earlier], samples[~is_earlier])

    def _upkeep(self, bundle: Bundle) -> Upkeep:
        """Give the settings that can change a raw estimate."""
        settings = self._config.sensors[self._sensor]
        inputs = dict(settings.inputs)
        if self._every > bundle.spec.grid.period:  # One recorded row fills several, which would look frozen.
            for entry in bundle.spec.quantities:
                inputs[entry.tag] = replace(
                    inputs.get(entry.tag, InputOverrides()), frozen_after=Duration(0), spike=math.inf
                )
        return replace(settings.for_now_only(), inputs=inputs, analyser=None)

    def _samples(self, stamps: Ints, tags: Sequence[str]) -> Floats:
        """Give (stamps, tags) values, each from the recorded row that holds its stamp, or NaN."""
        samples = np.full((len(stamps), len(tags)), np.nan)
        for batch in recording.batches_between(self._path, int(stamps[0]), int(stamps[-1])):
            for end, row in zip(batch.times, batch.columns(tags), strict=True):
                first, stop = stamps.searchsorted((end - self._every, end), side="right")
                samples[first:stop] = row
        return samples
