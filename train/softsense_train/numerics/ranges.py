"""The range that a tag was really in, and the limits outside which a value is no measurement."""

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.validation.range import FAR
from softsense_train.recipe import Cleaning

TAIL = 0.005
FENCE = 1.0  # in widths of the middle 99%; what lies further out is a spike, not a state of the plant
SIGMAS = 3.0
MAD_TO_SIGMA = 1.4826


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


def plausible_limits(values: Floats, cleaning: Cleaning) -> tuple[float, float]:
    """By default, far outside the trained range. Else three standard deviations either way: plain ones, which an
    outlier widens until it hides others, or robust ones from the median absolute deviation.
    """
    known = values[np.isfinite(values)]
    if cleaning != "spikes" and len(known):
        middle, spread = np.mean(known), np.std(known)
        if cleaning == "robust":
            middle = np.median(known)
            spread = np.median(np.abs(known - middle)) * MAD_TO_SIGMA
        if spread > 0:  # a tag that mostly rests at one value has none
            return float(middle - SIGMAS * spread), float(middle + SIGMAS * spread)
    low, high = trained_range(known)
    return low - FAR * (high - low), high + FAR * (high - low)


def within(values: Floats, limits: tuple[float, float]) -> Floats:
    return np.where((values >= limits[0]) & (values <= limits[1]), values, np.nan)
