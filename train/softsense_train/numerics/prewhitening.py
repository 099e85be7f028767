"""Prewhitening (Box and Jenkins): a filter that leaves only what a series' own past cannot predict."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Floats

SHORT_MEMORY = (1, 2, 3)
LONG_MEMORY = (1, 2, 3, 8, 32, 128)  # drift under noise shows only in the mean of many rows


def whitener(series: Floats, memory: Sequence[int] = SHORT_MEMORY) -> Floats:
    """The taps of the filter, from a regression of each row on the means of the last `memory` rows."""
    spans = np.array([span for span in memory if span <= max(len(series) // 10, 3)])
    means = (np.arange(spans[-1]) < spans[:, None]) / spans[:, None]
    centred = series - np.nanmean(series)
    past = np.column_stack([filtered(centred, np.append(0, taps)) for taps in means])
    known = np.isfinite(past).all(axis=1) & np.isfinite(centred)
    return np.append(1.0, -np.linalg.lstsq(past[known], centred[known], rcond=None)[0] @ means)


def filtered(series: Floats, taps: Floats) -> Floats:
    """The first rows, which lack a past, are NaN."""
    return np.concatenate((np.full(len(taps) - 1, np.nan), np.convolve(series, taps, "valid")))
