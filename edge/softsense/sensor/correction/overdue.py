"""When the next reference is overdue. Time counts only while the plant runs, since nobody samples a stopped one."""

import math
from collections import deque

import numpy as np

from softsense.arrays import Bools, Ints
from softsense.times import HOUR, MINUTE

# Unless the config says, a reference is overdue after this many of the longest recent wait.
OVERDUE_WAITS = 2.5  # One missed sample is forgiven, and two are not.
RECENT_WAITS = 50  # enough to take in a night and a weekend
MIN_ALLOWED = HOUR  # An analyser's calibration is over by then.
ONE_VISIT = 10 * MINUTE  # Results that are typed in together say nothing of how often they come.
ENOUGH_WAITS = 2  # to know the lab's rhythm
ENOUGH_REFERENCES = 10  # to know that they come often, where no wait has been as long as a visit


class OverdueTimer:
    """Learns how often references come. All its times are running time: milliseconds in which the plant ran."""

    def __init__(
        self, overdue_after: int | None, period: int, history: tuple[int, int] | None, *, has_analyser: bool
    ) -> None:
        self._history = history
        self._allowed = overdue_after  # None to learn it, and 0 for never
        if overdue_after is None and has_analyser:
            self._allowed = max(MIN_ALLOWED, round(OVERDUE_WAITS * period))
        self.running_time = 0
        self._last_reference = 0
        self._references = 0
        self._waits: deque[int] = deque(maxlen=RECENT_WAITS)
        self.overdue_at = self._deadline()

    def count(self, times: Ints, stopped: Bools, step: int) -> Ints:
        """Take the next rows, and give the running time at each."""
        counts = ~stopped
        if self._history and self._allowed is None:
            first, last = self._history  # A replay may begin with these rows, for which the target was known.
            if times[0] <= last:
                counts &= (times < first) | (times > last)
        running_time: Ints = self.running_time + np.add.accumulate(counts * step)
        self.running_time = running_time.item(-1)
        return running_time

    def note_reference(self, running_time: int) -> None:
        wait = running_time - self._last_reference
        if self._references and wait >= ONE_VISIT:
            self._waits.append(wait)
        self._last_reference = running_time
        self._references += 1
        self.overdue_at = self._deadline()

    def export_state(self) -> Ints:
        return np.array([self.running_time, self._last_reference, self._references, *self._waits])

    def restore_state(self, state: Ints) -> None:
        self.running_time, self._last_reference, self._references, *waits = state.tolist()
        self._waits = deque(waits, RECENT_WAITS)
        self.overdue_at = self._deadline()

    def _deadline(self) -> float:
        allowed: float | None = self._allowed
        knows_rhythm = len(self._waits) >= ENOUGH_WAITS or self._references >= ENOUGH_REFERENCES
        if allowed is None and knows_rhythm:
            allowed = max(OVERDUE_WAITS * max(self._waits, default=0), MIN_ALLOWED)
        elif allowed is None and self._history:
            # The history shows how far the plant drifts in its own length, and nothing of a longer time.
            first, last = self._history
            allowed = max(last - first, MIN_ALLOWED)
        return self._last_reference + allowed if allowed else math.inf
