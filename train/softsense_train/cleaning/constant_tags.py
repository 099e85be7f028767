"""Tags that cannot be inputs, whatever they correlate with: constants, counters and pure noise."""

import numpy as np

from softsense.arrays import Floats
from softsense_train.numerics.ranges import trained_range

NEVER_MOVES = "never really moves"
COUNTS_UP = "only counts up"

MIN_RELATIVE_SPAN = 1e-5  # of a tag's level; a smaller range is only rounding

# A stopped pump's current still flickers around zero, between a few steps of its converter.
MAX_FLICKER_LEVELS = 12
MIN_FLICKER_ROWS = 10 * MAX_FLICKER_LEVELS  # in a shorter series, few levels prove nothing
MIN_FLICKER_SHARE = 0.1  # of the rows differ from the row before
MAX_LEVEL_ROWS = 100_000  # counting the levels needs a sort, so only the first rows are used

# A counter rises often, and falls only when it is reset.
MIN_RISING_SHARE = 0.2  # of the rows
MAX_RESET_SHARE = 0.02  # of the rows

MIN_AUTOCORRELATION = 0.3  # a series that resembles its previous row less than this is noise

# A guard has moved once it is further from its trained range than all three of these.
RESTING_SPANS = 10  # in widths of that range
RESTING_SHARE = 0.02  # of its level, for a tag whose range has no width
MIN_RESTING_MARGIN = 1e-6  # for a tag that stays at exactly zero


def idle_cause(values: Floats) -> str | None:
    """Say why a tag with these (rows,) values tells nothing of the plant, or give None if it may."""
    known = values[np.isfinite(values)]
    low, high = trained_range(known)
    if high - low <= MIN_RELATIVE_SPAN * abs(high) or _flickers_around_zero(known, low, high):
        return NEVER_MOVES
    return COUNTS_UP if _is_counter(known, low, high) else None


def is_noise(values: Floats) -> bool:
    """Say whether (rows,) values move, but hardly resemble each other from one row to the next."""
    known = values[np.isfinite(values)].clip(*trained_range(values))
    earlier = known[:-1]
    later = known[1:]
    if not np.ptp(later) or not np.ptp(earlier):
        return False
    return bool(np.corrcoef(later, earlier)[0, 1] < MIN_AUTOCORRELATION)


def resting_range(values: Floats) -> tuple[float, float]:
    """Give the limits within which a guard with these (rows,) values has not yet moved."""
    low, high = trained_range(values)
    margin = max(RESTING_SPANS * (high - low), RESTING_SHARE * abs(high), MIN_RESTING_MARGIN)
    return low - margin, high + margin


def _flickers_around_zero(known: Floats, low: float, high: float) -> bool:
    levels = np.unique(known[:MAX_LEVEL_ROWS])
    # Two values are a switch, and whole numbers are a count of pumps or mills. Those do mean something.
    few_levels = 2 < len(levels) <= MAX_FLICKER_LEVELS and len(known) > MIN_FLICKER_ROWS and (levels % 1).any()
    around_zero = low < 0 and abs(np.median(known)) < high - low
    return bool(few_levels and around_zero and np.mean(np.diff(known) != 0) > MIN_FLICKER_SHARE)


def _is_counter(known: Floats, low: float, high: float) -> bool:
    steps = np.diff(known)
    in_lowest_tenth = known[1:] < low + (high - low) / 10
    resets = (steps < 0) & in_lowest_tenth
    rises_often = np.mean(steps > 0) > MIN_RISING_SHARE
    return bool(rises_often and ((steps >= 0) | resets).all() and resets.mean() < MAX_RESET_SHARE)
