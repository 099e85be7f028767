"""Mutual information from histograms. Each series is binned once; everything after that is counting."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from softsense.arrays import Floats, Ints

Codes = NDArray[np.uint8]


def bin_count(rows: int) -> int:
    """Few enough bins that each cell of a joint histogram is well filled."""
    return int(np.clip(np.sqrt(rows / 30), 3, 12))


def binned(values: Floats, bins: int) -> Codes:
    """Number each value's bin, the bins being equally full. A missing value gets the number `bins`."""
    known = np.isfinite(values)
    edges = np.quantile(values[known], np.arange(1, bins) / bins) if known.any() else np.empty(0)
    # A value that many rows share, such as a pump at rest, gets a bin to itself.
    codes = (edges.searchsorted(values, "left") + edges.searchsorted(values, "right") + 1) // 2
    return np.where(known, codes, bins).astype(np.uint8)


def information(counts: Ints) -> Floats:
    """Mutual information in nats, from joint histograms on the last two axes."""
    total = counts.sum(axis=(-2, -1))
    joint = _n_log_n(counts).sum(axis=(-2, -1))
    margins = _n_log_n(counts.sum(axis=-1)).sum(axis=-1) + _n_log_n(counts.sum(axis=-2)).sum(axis=-1)
    nats: Floats = (joint - margins + _n_log_n(total)) / np.maximum(total, 1)
    return nats


def mutual_information(columns: Codes, other: Codes, bins: int) -> Floats:
    """Between each of (series, rows) `columns` and one (rows,) series."""
    cell = other.astype(np.intp) * (bins + 1)
    counts = np.array([np.bincount(cell + column, minlength=(bins + 1) ** 2) for column in columns])
    return information(counts.reshape(-1, bins + 1, bins + 1)[:, :bins, :bins])


def lagged_counts(tag: Codes, target: Codes, bins: int, lags: Ints, rows: Ints, regime: Ints) -> Ints:
    """(lags, regimes, bins, bins): joint histograms of `target[t]` and `tag[t - lag]`, over the `t` in `rows`."""
    reach, side, regimes = int(np.abs(lags).max()), bins + 1, int(regime.max()) + 1
    shifted = sliding_window_view(np.pad(tag, reach, constant_values=bins), len(tag))
    cells = regimes * side * side
    cell = ((regime * side + target[rows]) * side).astype(np.min_scalar_type(cells))
    taken = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows
    counts = [np.bincount(cell + shifted[reach - lag][taken], minlength=cells) for lag in lags]
    return np.reshape(counts, (len(lags), regimes, side, side))[..., :bins, :bins]


def _n_log_n(counts: Ints) -> Floats:
    product: Floats = np.log(np.maximum(counts, 1), dtype=np.float64) * counts
    return product
