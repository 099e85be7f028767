"""The range that a tag was really in, and the limits outside which a value is no measurement."""

from typing import Literal

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.validation.range import FAR

Cleaning = Literal["spikes", "3-sigma", "robust"]  # the rules for what an outlier is

TAIL_SHARE = 0.005  # of the values at each end, which leaves the middle 99%
FENCE = 1.0  # in widths of the middle 99%; what lies further out is a spike, not a state of the plant
SIGMAS = 3.0  # as in the three-sigma rule
MAD_TO_SIGMA = 1.4826  # a normal distribution's standard deviation over its median absolute deviation


def trained_range(values: Floats) -> tuple[float, float]:
    """Give the lowest and the highest of (rows,) values, apart from spikes. With no value, both are 0."""
    known = values[np.isfinite(values)]
    if not len(known):
        return 0.0, 0.0
    # Rounding up skips the most extreme value at each end, however few the rows are.
    skipped = min(int(np.ceil(TAIL_SHARE * len(known))), (len(known) - 1) // 2)
    ends = [skipped, -1 - skipped]
    low, high = np.partition(known, ends)[ends]
    margin = FENCE * (high - low)
    inside = known[(known >= low - margin) & (known <= high + margin)]
    return float(inside.min()), float(inside.max())


def plausible_limits(values: Floats, cleaning: Cleaning) -> tuple[float, float]:
    """Give the limits outside which one of (rows,) values is an outlier.

    For "spikes" they lie far outside the trained range. The other rules put them three standard deviations from the
    middle. "3-sigma" takes the plain standard deviation, which an outlier widens until it hides others. "robust"
    estimates it from the median absolute deviation.
    """
    known = values[np.isfinite(values)]
    if cleaning != "spikes" and len(known):
        if cleaning == "robust":
            middle = float(np.median(known))
            spread = float(np.median(np.abs(known - middle))) * MAD_TO_SIGMA
        else:
            middle = float(np.mean(known))
            spread = float(np.std(known))
        if spread > 0:  # a tag that mostly stays at one value has no spread
            return middle - SIGMAS * spread, middle + SIGMAS * spread
    low, high = trained_range(known)
    return low - FAR * (high - low), high + FAR * (high - low)


def within(values: Floats, limits: tuple[float, float]) -> Floats:
    """Give the values with NaN in place of those outside the limits."""
    low, high = limits
    return np.where((values >= low) & (values <= high), values, np.nan)
