"""Lab results in a history that were typed with the decimal point in the wrong place."""

import numpy as np

from softsense.arrays import Bools, Floats

USUAL_QUANTILES = (0.1, 0.9)  # The usual results lie between these, so that a few slips cannot widen their range.
MIN_DISTANCE = 3.0  # from the usual range, in widths of it; a nearer result may well be true
POWERS_OF_TEN = (-3, -2, -1, 1, 2, 3)


def decimal_slips(results: Floats, training_results: Floats) -> Bools:
    """Tell which results lie far from the usual training results, but would lie among them if their point moved."""
    low, high = np.nanquantile(training_results, USUAL_QUANTILES)
    width = high - low
    is_far = (results < low - MIN_DISTANCE * width) | (results > high + MIN_DISTANCE * width)
    moved = results[:, None] * 10.0 ** np.array(POWERS_OF_TEN)
    is_usual_if_moved = ((moved >= low - width / 2) & (moved <= high + width / 2)).any(axis=1)
    is_slip: Bools = is_far & is_usual_if_moved
    return is_slip
