"""Correction of a sensor's level by references: lab results or analyser readings."""

import heapq
import math
from array import array
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from softsense.arrays import Floats, Ints

# The share of each new error that the bias takes up: enough to follow drift within a few references, while
# averaging out their noise.
GAIN = 0.4
# One reference counts for at most this many half intervals, so a mistyped result cannot throw the sensor far.
MOST_SURPRISE = 3.0
# A reference is ignored when it is reported more than this many estimates' time after its sample.
MOST_STEPS_LATE = 200_000


@dataclass(frozen=True, slots=True)
class Reference:
    time: int  # when the sample was taken, in ms since 1970 UTC
    value: float
    reported: int  # when the result became known


class Correction:
    """Folds references in the order they became known, each against the raw estimate for its sample time."""

    def __init__(self, step: int, horizon: int, interval: float) -> None:
        self._step, self._horizon, self._limit = step, horizon, MOST_SURPRISE * interval
        self._waiting: list[tuple[int, int, float]] = []
        self._times, self._raw = array("q"), array("d")
        self.bias = 0.0

    def add(self, reference: Reference) -> None:
        if math.isfinite(reference.value) and reference.reported - reference.time <= MOST_STEPS_LATE * self._step:
            # It never corrects the very estimate that it is compared with, which would flatter every score.
            due = max(reference.reported, reference.time, reference.time - self._horizon + self._step)
            heapq.heappush(self._waiting, (due, reference.time, reference.value))

    def __call__(self, times: Ints, raw: Floats) -> Floats:
        """Take the next raw estimates; give the bias to add to each."""
        self._times.frombytes(times.tobytes())
        self._raw.frombytes(raw.tobytes())
        starts, biases = [0], [self.bias]
        while self._waiting and self._waiting[0][0] <= times[-1]:
            due, sampled, value = heapq.heappop(self._waiting)
            error = value - self._raw_for(sampled) - self.bias
            if math.isfinite(error):
                self.bias += GAIN * min(max(error, -self._limit), self._limit)
                starts.append(int(times.searchsorted(due)))
                biases.append(self.bias)
        forgettable = bisect_left(self._times, int(times[-1]) - self._horizon - (MOST_STEPS_LATE + 1) * self._step)
        if forgettable > MOST_STEPS_LATE // 10:
            del self._times[:forgettable], self._raw[:forgettable]
        return np.repeat(biases, np.diff(starts, append=len(times)))

    def _raw_for(self, sampled: int) -> float:
        wanted = sampled - self._horizon
        row = bisect_left(self._times, wanted)
        return self._raw[row] if row < len(self._times) and self._times[row] - wanted < self._step else math.nan
