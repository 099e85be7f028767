"""Keeping slow drift from bending a fit.

A plant's level wanders for reasons that no tag shows, and any slow tag can be made to match that by chance. Taking
most of a trailing mean off both sides lets the faster movements, of which there are many, set the gains.
"""

import numpy as np
from scipy.signal import lfilter

from softsense.arrays import Floats

# Rows in the trailing mean; 0 is no filter. None suits every plant, and validation tells them apart too noisily.
TRAILING_ROWS = (0, 15, 150)
REMOVED_SHARE = 0.75
RECENCY = 4.0  # the newest row counts e to this power times as much as the oldest


def high_pass(series: Floats, trailing_rows: int) -> Floats:
    """High-pass (rows, ...) series. The filter is linear, so a linear relation between them survives it."""
    if not trailing_rows:
        return series
    keep, start = 1 - 1 / trailing_rows, series[:trailing_rows].mean(axis=0)
    trailing: Floats = lfilter([1 - keep], [1, -keep], series - start, axis=0) + start
    return series - REMOVED_SHARE * trailing


def recent_level(residuals: Floats) -> float:
    """The intercept that suits the time just after the data."""
    return float(np.average(residuals, weights=np.exp(RECENCY * np.linspace(-1, 0, len(residuals)))))
