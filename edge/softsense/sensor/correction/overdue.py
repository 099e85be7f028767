"""When the next reference is overdue. Time counts only while the plant runs: a stopped one sends no samples."""

import math
from collections import deque

import numpy as np

from softsense.arrays import Ints
from softsense.times import HOUR, MINUTE

# Unless the config says: after this many of the longest recent wait, which takes in nights and weekends.
WAITS, WAITS_KEPT = 2.5, 50
LEAST = HOUR  # an analyser's calibration is over by then
ONE_VISIT = 10 * MINUTE  # results that are typed in together say nothing of how often they come
ENOUGH_WAITS, ENOUGH_RESULTS = 2, 10


class OverdueTimer:
    def __init__(self, allowed: int | None, has_analyser: bool, period: int) -> None:
        self._allowed = max(LEAST, round(WAITS * period)) if allowed is None and has_analyser else allowed
        self._waits: deque[int] = deque(maxlen=WAITS_KEPT)
        self.clock = self._last = self._count = 0
        self._reckon()

    def note(self, clock: int) -> None:
        if self._count and clock - self._last >= ONE_VISIT:
            self._waits.append(clock - self._last)
        self._last, self._count = clock, self._count + 1
        self._reckon()

    def export_state(self) -> Ints:
        return np.array([self.clock, self._last, self._count, *self._waits])

    def restore_state(self, state: Ints) -> None:
        self.clock, self._last, self._count, *waits = state.tolist()
        self._waits = deque(waits, WAITS_KEPT)
        self._reckon()

    def _reckon(self) -> None:
        allowed: float | None = self._allowed
        if allowed is None and (len(self._waits) >= ENOUGH_WAITS or self._count >= ENOUGH_RESULTS):
            allowed = max(WAITS * max(self._waits, default=0), LEAST)
        self.overdue_at = self._last + allowed if allowed else math.inf
