"""Prewhitening (Box and Jenkins): a filter that leaves only what a series' own past cannot predict."""

import numpy as np

from softsense.arrays import Floats

ORDER = 3


def whitener(series: Floats) -> Floats:
    """The taps of the filter, from an autoregression."""
    past = np.lib.stride_tricks.sliding_window_view(series - np.nanmean(series), ORDER + 1)[:, ::-1]
    past = past[np.isfinite(past).all(axis=1)]
    return np.concatenate(([1.0], -np.linalg.lstsq(past[:, 1:], past[:, 0], rcond=None)[0]))


def filtered(series: Floats, taps: Floats) -> Floats:
    """Filter (rows, ...) series. The first rows, which lack a past, are NaN."""
    result, past = np.full(series.shape, np.nan), len(taps) - 1
    result[past:] = sum(tap * series[past - lag : len(series) - lag] for lag, tap in enumerate(taps))
    return result
