"""Numbers that a logger writes for "no value", such as -9999."""

import numpy as np

from softsense.arrays import Floats

USUAL = np.array(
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
CLEAR_BY = 0.5  # of the other values' span


def sentinel_in(values: Floats, low: float, high: float) -> float | None:
    """One of the usual ones counts only as a column's extreme, `low` or `high`, and standing well clear of the rest."""
    for extreme in (low, high):
        rest = values[np.isfinite(values) & (values != extreme)] if np.isclose(extreme, USUAL, 1e-6).any() else ()
        if len(rest) and np.abs(np.subtract(rest, extreme)).min() > CLEAR_BY * np.ptp(rest):
            return extreme
    return None
