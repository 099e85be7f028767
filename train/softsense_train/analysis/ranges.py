"""The range that a tag was really in."""

import numpy as np

from softsense.arrays import Floats

TAIL = 0.005
FENCE = 1.0  # in widths of the middle 99%; what lies further out is a spike, not a state of the plant


def trained_range(values: Floats) -> tuple[float, float]:
    """The lowest and highest value, spikes apart."""
    known = values[np.isfinite(values)]
    if not len(known):
        return 0.0, 0.0
    # Never the single most extreme value, however few the rows.
    skipped = min(int(np.ceil(TAIL * len(known))), (len(known) - 1) // 2)
    low, high = np.partition(known, [skipped, -1 - skipped])[[skipped, -1 - skipped]]
    inside = known[(known >= low - FENCE * (high - low)) & (known <= high + FENCE * (high - low))]
    return float(inside.min()), float(inside.max())
