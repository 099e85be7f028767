"""Keeps the newest scans of every tag, from which a new model gets its history without waiting for it."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.gateway.clock.scan_clock import Scan
from softsense.sources import NO_DOUBTS, Doubt

# The next model may look further back than any that is running, so more is kept than those need.
LOOK_BACKS_WANTED = 3
MIN_SCANS_WANTED = 200
MAX_BUFFER_CELLS = 1_000_000  # This is 8 MB of float64.
OVERHEAD_CELLS_A_SCAN = 25  # Python spends about this much on keeping one scan.
END_SCANS = 2  # The oldest and the newest scan need room beside those between them.


class _KeptScan(NamedTuple):
    stamp: int
    values: Floats
    doubts: Mapping[str, Doubt]


class ScanBuffer:
    """Where all the scans of one `look_back` would not fit, only every n-th is kept, and always the newest.

    `scan` is the time between scans. Both it and `look_back` are milliseconds.
    """

    def __init__(self, *, scan: int, tag_count: int, look_back: int) -> None:
        scans_wanted = max(LOOK_BACKS_WANTED * look_back // scan, MIN_SCANS_WANTED)
        max_scans = max(MAX_BUFFER_CELLS // (tag_count + OVERHEAD_CELLS_A_SCAN), END_SCANS)
        stride = math.ceil((look_back // scan + 1) / max_scans)
        self._keep_every = stride * scan
        self._tag_count = tag_count
        self._scans: deque[_KeptScan] = deque(maxlen=min(scans_wanted // stride + END_SCANS, max_scans))

    def add(self, scan: Scan, values: Floats, doubts: Mapping[str, Doubt] = NO_DOUBTS) -> None:
        if scan.stepped:  # The older stamps belong to another clock.
            self._scans.clear()
        elif self._scans:
            newest = self._scans[-1]
            if doubts == newest.doubts:  # They seldom change, and one copy saves memory.
                doubts = newest.doubts
            if newest.stamp % self._keep_every:  # It was kept only because it was the newest.
                self._scans.pop()
        self._scans.append(_KeptScan(scan.stamp, values, doubts))

    def samples(self) -> tuple[Ints, Floats]:
        """Give the (scans,) stamps and the (scans, tags) values, oldest first."""
        stamps = np.array([scan.stamp for scan in self._scans], np.int64)
        values = np.array([scan.values for scan in self._scans])
        return stamps, values.reshape(len(stamps), self._tag_count)

    def doubts(self) -> list[Mapping[str, Doubt]]:
        """Give the doubts of each scan, oldest first."""
        return [scan.doubts for scan in self._scans]

    def take_over(self, earlier: "ScanBuffer", tags: Sequence[str], unchanged_columns: Mapping[str, int]) -> None:
        """Copy the scans of an earlier buffer, with `tags` as the columns.

        `unchanged_columns` has the earlier column of each tag that is still read in the same way. The rest get NaN.
        """
        stamps, earlier_values = earlier.samples()
        with_nan_column = np.column_stack((earlier_values, np.full(len(stamps), np.nan)))
        values = with_nan_column[:, [unchanged_columns.get(tag, -1) for tag in tags]]
        # Each row is copied, so that the last of them does not keep the whole table in memory.
        self._scans.extend(map(_KeptScan, stamps.tolist(), map(np.array, values), earlier.doubts()))
