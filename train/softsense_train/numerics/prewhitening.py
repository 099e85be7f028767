"""Prewhitening (Box and Jenkins, 1970): a filter that leaves only what the past of a series cannot predict."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Floats

SHORT_MEMORY = (1, 2, 3)  # this is an autoregression of order 3
LONG_MEMORY = (1, 2, 3, 8, 32, 128)  # drift under noise shows only in the mean of many rows
MIN_ROWS_PER_SPAN = 10  # a long span is used only on a series that is this many times longer


def whitening_taps(series: Floats, memory: Sequence[int] = SHORT_MEMORY) -> Floats:
    """Design the filter for a (rows,) series, and give its taps, newest row first.

    Each row is regressed on means of the rows before it. `memory` lists how many rows each of those means spans.
    """
    max_span = max(len(series) // MIN_ROWS_PER_SPAN, SHORT_MEMORY[-1])
    spans = np.array([span for span in memory if span <= max_span])
    mean_taps = (np.arange(spans[-1]) < spans[:, None]) / spans[:, None]
    centred = series - np.nanmean(series)
    past_means = np.column_stack([filtered(centred, np.append(0, taps)) for taps in mean_taps])
    known = np.isfinite(past_means).all(axis=1) & np.isfinite(centred)
    coefficients = np.linalg.lstsq(past_means[known], centred[known], rcond=None)[0]
    return np.append(1.0, -coefficients @ mean_taps)


def filtered(series: Floats, taps: Floats) -> Floats:
    """Run a (rows,) series through a filter. The first rows, which lack a past, are NaN."""
    return np.concatenate((np.full(len(taps) - 1, np.nan), np.convolve(series, taps, "valid")))
