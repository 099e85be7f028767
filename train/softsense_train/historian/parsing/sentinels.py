"""Numbers that a logger writes for "no value", such as -9999."""

import numpy as np

from softsense.arrays import Floats

USUAL_SENTINELS = np.array(
    [
        -99_999,
        -32_768,
        -32_767,
        -9_999.99,
        -9_999.9,
        -9_999,
        -999.99,
        -999.9,
        -999.25,
        -999,
        999.9,
        9_999,
        32_767,
        65_535,
        99_999,
        999_999,
        -999_999,
    ]
)
SENTINEL_TOLERANCE = 1e-6  # relative; a sentinel may have passed through single precision
MIN_CLEARANCE = 0.5  # from the other values, as a share of their span; a nearer number may be a true reading


def sentinel_in(values: Floats, low: float, high: float) -> float | None:
    """Give the number that stands for "no value" in a column whose extremes are `low` and `high`, or None.

    A usual sentinel counts only if it is one of the extremes, and lies well clear of the other values.
    """
    for extreme in (low, high):
        if not np.isclose(extreme, USUAL_SENTINELS, rtol=SENTINEL_TOLERANCE).any():
            continue
        others = values[np.isfinite(values) & (values != extreme)]
        if len(others) and np.abs(others - extreme).min() > MIN_CLEARANCE * np.ptp(others):
            return extreme
    return None
