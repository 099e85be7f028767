"""Mutual information from histograms. Each series is binned once, and everything after that is counting."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from softsense.arrays import Floats, Ints

Codes = NDArray[np.uint8]  # the number of each value's bin

ROWS_PER_CELL = 30  # of a joint histogram, on average; emptier cells show information that is not there
MIN_BINS = 3  # with two, a relation that rises and falls again would not show
MAX_BINS = 12


def bin_count(rows: int) -> int:
    """Choose so few bins that each cell of a joint histogram is well filled."""
    return int(np.clip(np.sqrt(rows / ROWS_PER_CELL), MIN_BINS, MAX_BINS))


def binned(values: Floats, bins: int) -> Codes:
    """Give each of (rows,) values the number of its bin. The bins are equally full; a missing value gets `bins`."""
    known = np.isfinite(values)
    edges = np.quantile(values[known], np.arange(1, bins) / bins) if known.any() else np.empty(0)
    # A value that many rows share, such as that of a stopped pump, gets a bin to itself.
    codes = (edges.searchsorted(values, "left") + edges.searchsorted(values, "right") + 1) // 2
    return np.where(known, codes, bins).astype(np.uint8)


def information(counts: Ints) -> Floats:
    """Give the (...) mutual information, in nats, of (..., bins, bins) joint histograms."""
    total = counts.sum(axis=(-2, -1))
    joint = _n_log_n(counts).sum(axis=(-2, -1))
    margins = _n_log_n(counts.sum(axis=-1)).sum(axis=-1) + _n_log_n(counts.sum(axis=-2)).sum(axis=-1)
    nats: Floats = (joint - margins + _n_log_n(total)) / np.maximum(total, 1)
    return nats


def mutual_information(columns: Codes, other: Codes, bins: int) -> Floats:
    """Give the mutual information, in nats, between each of (series, rows) `columns` and one (rows,) series."""
    side = bins + 1  # the last bin holds the missing values, and is cut off after counting
    offsets = other.astype(np.intp) * side
    counts = np.array([np.bincount(offsets + column, minlength=side**2) for column in columns])
    return information(counts.reshape(-1, side, side)[:, :bins, :bins])


def lagged_counts(tag: Codes, target: Codes, bins: int, lags: Ints, rows: Ints, regime: Ints) -> Ints:
    """Count (lags, regimes, bins, bins) joint histograms of `target[t]` and `tag[t - lag]`.

    `rows` lists the `t` in rising order, and `regime` gives the number of the regime at each of them.
    """
    max_lag = int(np.abs(lags).max())
    side = bins + 1
    regimes = int(regime.max()) + 1
    cells = regimes * side * side
    shifted_tag = sliding_window_view(np.pad(tag, max_lag, constant_values=bins), len(tag))
    offsets = ((regime * side + target[rows]) * side).astype(np.min_scalar_type(cells))
    unbroken = rows[-1] - rows[0] < len(rows)
    taken = slice(rows[0], rows[-1] + 1) if unbroken else rows  # a slice saves a copy at every lag
    counts = [np.bincount(offsets + shifted_tag[max_lag - lag][taken], minlength=cells) for lag in lags]
    return np.reshape(counts, (len(lags), regimes, side, side))[..., :bins, :bins]


def _n_log_n(counts: Ints) -> Floats:
    product: Floats = np.log(np.maximum(counts, 1), dtype=np.float64) * counts
    return product
