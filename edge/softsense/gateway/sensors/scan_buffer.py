"""The newest scans of every tag, from which a new model gets its history without waiting for it."""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.gateway.clock.scan_clock import Scan

MIN_SCANS, LOOK_BACKS = 200, 3  # the next model may look further back than any that is running
MAX_CELLS = 1_000_000
CELLS_A_SCAN = 25  # what Python spends on keeping one


class ScanBuffer:
    """Where that would be too many, only every so-manyth scan is kept, and always the newest."""

    def __init__(self, scan: int, tags: int, look_back: int) -> None:
        wanted, most = max(LOOK_BACKS * look_back // scan, MIN_SCANS), max(MAX_CELLS // (tags + CELLS_A_SCAN), 2)
        stride = -(-(look_back // scan + 1) // most)
        self._every, self._tags = stride * scan, tags
        self._scans: deque[tuple[int, Floats]] = deque(maxlen=min(wanted // stride + 2, most))

    def add(self, scan: Scan, values: Floats) -> None:
        if scan.stepped:
            self._scans.clear()
        elif self._scans and self._scans[-1][0] % self._every:
            self._scans.pop()
        self._scans.append((scan.stamp, values))

    def samples(self) -> tuple[Ints, Floats]:
        stamps = np.array([stamp for stamp, _ in self._scans], np.int64)
        return stamps, np.array([values for _, values in self._scans]).reshape(len(stamps), self._tags)

    def take_over(self, other: "ScanBuffer", tags: Sequence[str], same: Mapping[str, int]) -> None:
        """`same` has the other's column of each tag that is still read in the same way."""
        stamps, values = other.samples()
        values = np.column_stack((values, np.full(len(stamps), np.nan)))[:, [same.get(tag, -1) for tag in tags]]
        self._scans.extend(zip(stamps.tolist(), map(np.array, values), strict=True))
