"""A stuck analyser is no reference, even if its last digit flickers.

It is stuck when its readings stay in a narrow band while the raw estimate shows the plant moving.
"""

from collections import deque

import numpy as np

from softsense.arrays import Arrays
from softsense.sensor.spec import Output
from softsense.sensor.validation.flicker import QUIET_ROWS

# The band must be narrower than the trained target ever stayed in, and than this share of the raw estimate's range.
QUIET_SHARE = 0.25
# Without such training, as on lab results, the estimate must have moved by more than its own errors could explain,
# and the band must be narrower still.
UNTRAINED_INTERVALS = 1.0
UNTRAINED_SHARE = 0.05
RELEASE_BANDS = 3.0  # It follows the plant again once a reading lies this many bands from where it stuck.


class StuckAnalyserCheck:
    def __init__(self, output: Output) -> None:
        self._trained_ranges = output.quiet_ranges or (0.0,) * len(QUIET_ROWS)
        self._clear_movement = UNTRAINED_INTERVALS * output.interval
        self._recent: deque[tuple[int, float, float]] = deque(maxlen=QUIET_ROWS[-1])  # sample time, reading and raw
        self._level = 0.0
        self._band = 0.0  # 0 while it is not stuck

    @property
    def is_stuck(self) -> bool:
        return self._band > 0

    def update(self, time: int, reading: float, raw: float) -> int | None:
        """Take the next reading. If it shows that the analyser has stuck, give the sample time since when."""
        if self.is_stuck and abs(reading - self._level) <= RELEASE_BANDS * self._band:
            return None
        self._band = 0.0
        self._recent.append((time, reading, raw))
        times, readings, raws = zip(*self._recent, strict=True)
        for rows, trained_range in zip(QUIET_ROWS, self._trained_ranges, strict=True):
            if len(readings) < rows:
                break
            band = max(readings[-rows:]) - min(readings[-rows:])
            movement = max(raws[-rows:]) - min(raws[-rows:])
            limit = min(trained_range, QUIET_SHARE * movement)
            if movement > self._clear_movement:
                limit = max(limit, UNTRAINED_SHARE * movement)
            if 0 < band < limit:
                self._level = reading
                self._band = band
                self._recent.clear()
                since: int = times[-rows]
                return since
        return None

    def export_state(self) -> Arrays:
        return {"recent_readings": np.array(self._recent), "stuck_at": np.array([self._level, self._band])}

    def restore_state(self, state: Arrays, shift: int) -> None:
        self._recent.clear()
        self._recent.extend(
            (int(time) + shift, reading, raw) for time, reading, raw in state["recent_readings"].tolist()
        )
        self._level, self._band = state["stuck_at"].tolist()
