"""Tags that cannot be inputs, whatever they correlate with."""

import numpy as np

from softsense.arrays import Floats
from softsense_train.numerics.ranges import trained_range

NEVER_MOVES, COUNTS = "never really moves", "only counts up"

# A stopped pump's current still flickers around zero, between a few steps of its converter.
MAX_FLICKER_LEVELS, MIN_FLICKER_SHARE = 12, 0.1
MIN_RELATIVE_SPAN = 1e-5
MIN_MEMORY = 0.3  # a series that resembles its own last row less than this is noise
REST_SPANS, REST_SHARE = 10, 0.02  # a guard has moved once it is this many spans, and this share of its level, away


def idle_cause(values: Floats) -> str | None:
    known = values[np.isfinite(values)]
    low, high = trained_range(known)
    if high - low <= MIN_RELATIVE_SPAN * abs(high):
        return NEVER_MOVES
    steps, levels = np.diff(known), np.unique(known[:100_000])
    # Whole numbers are a count of pumps or mills, and two values a switch: those do mean something.
    few_levels = 2 < len(levels) <= MAX_FLICKER_LEVELS < len(known) / 10 and (levels % 1).any()
    around_zero = low < 0 and abs(np.median(known)) < high - low
    if few_levels and around_zero and np.mean(steps != 0) > MIN_FLICKER_SHARE:
        return NEVER_MOVES
    resets = (steps < 0) & (known[1:] < low + (high - low) / 10)
    return COUNTS if np.mean(steps > 0) > 0.2 and ((steps >= 0) | resets).all() and resets.mean() < 0.02 else None


def is_noise(values: Floats) -> bool:
    known = values[np.isfinite(values)].clip(*trained_range(values))
    return bool(np.ptp(known[1:]) and np.ptp(known[:-1]) and np.corrcoef(known[1:], known[:-1])[0, 1] < MIN_MEMORY)


def resting_range(values: Floats) -> tuple[float, float]:
    low, high = trained_range(values)
    margin = max(REST_SPANS * (high - low), REST_SHARE * abs(high), 1e-6)
    return low - margin, high + margin
