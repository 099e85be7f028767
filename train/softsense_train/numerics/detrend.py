"""Keeping slow drift from bending a fit.

A plant's level wanders for reasons that no tag shows, and any slow tag can match that by chance. Taking most of a
trailing mean off both sides lets the faster movements, of which there are many, set the gains.
"""

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.smoothing import smoothed

# The lengths of trailing mean that are used side by side; 0 is no filter. No single one suits every plant, and
# validation is too noisy to choose between them.
TRAILING_ROWS = (0, 15, 150)
REMOVED_SHARE = 0.75  # of the trailing mean; the rest stays, so that slow movements still count for something
RECENCY = 4.0  # the newest row counts e to this power times as much as the oldest


def high_pass(series: Floats, trailing_rows: int) -> Floats:
    """Take most of an exponential moving average off (rows, ...) series.

    The filter is linear, so a linear relation between the series survives it.
    """
    if not trailing_rows:
        return series
    columns = series.reshape(len(series), -1)
    filtered = smoothed(columns[:trailing_rows].mean(axis=0), columns, decay=1 - 1 / trailing_rows)
    filtered *= -REMOVED_SHARE
    filtered += columns
    return filtered.reshape(series.shape)


def recent_level(residuals: Floats) -> float:
    """Average (rows,) residuals in favour of the newest. That is the intercept for the time just after the data."""
    return float(np.average(residuals, weights=np.exp(RECENCY * np.linspace(-1, 0, len(residuals)))))
