"""Further windows of the target's own past: its slower swings, and its daily and weekly cycles."""

import numpy as np

from softsense.sensor.spec import MAX_ROWS_BACK, Feature
from softsense.times import DAY
from softsense_train.dataset.dataset import Dataset
from softsense_train.numerics.ard import independent_rows
from softsense_train.replaying import at_times
from softsense_train.selection.windows import MAX_REACH_DIVISOR, widening

MAX_REACH = 64  # rows; a longer window would lengthen the warm-up for little
CYCLES = (DAY, 2 * DAY, 7 * DAY)
MIN_CYCLE_ROWS = 6  # A shorter cycle lies within the plain windows.
MIN_CYCLES = 5  # in the history
MIN_STANDARD_ERRORS = 4.0  # A cycle costs a warm-up as long as itself, so it must be beyond doubt.
MIN_CORRELATION = 0.1


def own_past_features(dataset: Dataset) -> tuple[Feature, ...]:
    target = dataset.recipe.target
    period = dataset.grid.period
    earliest = dataset.earliest_lag(target)
    reach = min(MAX_REACH, len(dataset.rows) // MAX_REACH_DIVISOR)
    windows = widening(earliest, max(reach, 1), earliest)
    lead = dataset.horizon // period + earliest  # rows from the newest value to the one that is estimated
    for cycle in CYCLES:
        rows = cycle // period
        fits = max(MIN_CYCLE_ROWS, lead) <= rows < min(MAX_ROWS_BACK - 1, len(dataset.rows) // MIN_CYCLES)
        if fits and _repeats_after(dataset, rows * period, lead * period):
            # These are the two ends of the same change, one cycle before.
            windows += [(rows + earliest - lead, 1), (rows + earliest, 1)]
    return tuple(Feature(target, delay * period, width * period) for delay, width in dict.fromkeys(windows))


def _repeats_after(dataset: Dataset, cycle: int, lead: int) -> bool:
    """Tell whether the target's change over `lead` ms clearly resembles its change one cycle earlier."""
    times = dataset.rows.time
    values = dataset.present_target
    changes = values - at_times(times, values, times - lead)
    earlier_changes = at_times(times, changes, times - cycle)
    both = np.isfinite(changes + earlier_changes)
    if both.sum() < MIN_CYCLE_ROWS or not (np.ptp(changes[both]) and np.ptp(earlier_changes[both])):
        return False
    correlation = float(np.corrcoef(changes[both], earlier_changes[both])[0, 1])
    return correlation > max(MIN_CORRELATION, MIN_STANDARD_ERRORS / np.sqrt(independent_rows(changes[both])))
