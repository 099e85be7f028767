"""A tag that is the target's own smoothed past, such as its hourly mean. Like a twin, it fails with the analyser.

A controller's output is made from the target's past too, and a slow cause resembles it. So the tag must also be on
the target's scale or bear its name, and the target's past must explain it far better than the target's future does.
"""

import numpy as np

from softsense.arrays import Floats, Ints
from softsense_train.cleaning.target_leaks import shares_name

MAX_LEVEL_GAP = 0.25  # between the two means, in standard deviations of the target
MAX_GAIN_ERROR = 0.15  # The weights of a mean or a filter add up to one.
MAX_UNEXPLAINED = 0.05  # of the tag's variance; the edge of a moving mean falls between two of the windows
MIN_PAST_ADVANTAGE = 4  # The future must leave this many times more unexplained than the past.
MAX_ROWS_BACK = 2_000  # a day of one-minute rows, and some more
ROWS_BACK_DIVISOR = 6  # but within a sixth of the data, since as many rows are lost at each end
WINDOWS = 24  # at most; they widen with their age
MIN_ROWS_A_WINDOW = 3  # with fewer, any tag could be fitted
MAX_FITTED_ROWS = 5_000  # spread evenly; this bounds the time for each tag


def is_smoothed_target(name: str, values: Floats, target_name: str, target: Floats) -> bool:
    """Say whether a tag's (rows,) values are a trailing mean, a filter or a late copy of the (rows,) target."""
    both = np.isfinite(values) & np.isfinite(target)
    if not both.any():
        return False
    is_named = shares_name(name, target_name)
    level_gap = abs(values[both].mean() - target[both].mean())
    if not is_named and level_gap > MAX_LEVEL_GAP * target[both].std():
        return False

    rows_back = max(min(len(target) // ROWS_BACK_DIVISOR, MAX_ROWS_BACK), 1)
    edges = np.unique(np.geomspace(1, rows_back, WINDOWS).round().astype(np.int64))
    # A mean that is renewed once an hour is up to date only in the rows where it changes.
    rows = np.flatnonzero(np.abs(np.diff(values, prepend=np.nan)) > 0)
    rows = rows[(rows >= rows_back) & (rows < len(target) - rows_back)]
    rows = rows[:: len(rows) // MAX_FITTED_ROWS + 1]
    if len(rows) < MIN_ROWS_A_WINDOW * len(edges):
        return False

    held = _held(target)
    from_past, gain = _fit(_trailing_means(held, rows, edges), values[rows])
    from_future, _ = _fit(_trailing_means(held[::-1], len(held) - 1 - rows, edges), values[rows])
    is_on_scale = is_named or abs(gain - 1) <= MAX_GAIN_ERROR
    return is_on_scale and from_past <= MAX_UNEXPLAINED and from_future > MIN_PAST_ADVANTAGE * from_past


def _held(target: Floats) -> Floats:
    """Fill each gap with the value before it, or at the start with the first."""
    known = np.flatnonzero(np.isfinite(target))
    newest = np.maximum(known.searchsorted(np.arange(len(target)), side="right") - 1, 0)
    held: Floats = target[known[newest]]
    return held


def _trailing_means(series: Floats, rows: Ints, lengths: Ints) -> Floats:
    """Give (rows, lengths) means of the series, each ending at its row."""
    sums = np.append(0, np.cumsum(series - series.mean()))
    ends = rows[:, None] + 1
    means: Floats = (sums[ends] - sums[ends - lengths]) / lengths
    return means


def _fit(means: Floats, values: Floats) -> tuple[float, float]:
    """Regress the values on the means. Give the share of their variance that is left, and the sum of the weights."""
    centred_means = means - means.mean(axis=0)
    centred = values - values.mean()
    weights = np.linalg.lstsq(centred_means, centred, rcond=None)[0]
    left = np.var(centred - centred_means @ weights) / max(float(centred.var()), 1e-300)
    return float(left), float(weights.sum())
