"""A series is put in time order here, and stamps that were cut short are told apart."""

from dataclasses import replace

import numpy as np

from softsense.errors import InputError
from softsense.times import DAY, MINUTE, SECOND
from softsense_train.historian.parsing.series import Series

# If this share of the rows repeat a stamp but not its values, the stamps were cut short and the rows are not copies.
MIN_CUT_SHORT_SHARE = 0.3


def in_order(series: Series) -> Series:
    """Sort by time. Samples whose stamps were cut short are spread evenly over the minute or second that they share."""
    if (np.diff(series.times) > 0).all():
        return series
    as_logged = _in_logged_order(series)
    ordered = as_logged.rows(as_logged.times.argsort(kind="stable"))
    resolution = next((unit for unit in (DAY, MINUTE, SECOND) if not (ordered.times % unit).any()), None)
    if resolution is None or not _stamps_are_cut_short(as_logged):
        return ordered
    if resolution == DAY:
        raise InputError("many rows share a date and have no time of day; put the date and time in one column")
    return _spread_over(ordered, resolution)


def _in_logged_order(series: Series) -> Series:
    """Turn a file that is newest first around, so that samples that share a stamp keep their true order."""
    rows = np.arange(len(series.times))
    newest_first = np.sign(np.diff(series.times)).sum() < 0
    return series.rows(rows[::-1] if newest_first else rows)


def _stamps_are_cut_short(series: Series) -> bool:
    earlier = series.values[:-1]
    later = series.values[1:]
    same_stamp = np.diff(series.times) == 0
    same_values = ((later == earlier) | np.isnan(later + earlier)).all(axis=1)
    return bool(np.mean(same_stamp & ~same_values) >= MIN_CUT_SHORT_SHARE)


def _spread_over(series: Series, resolution: int) -> Series:
    """Space the samples of each stamp evenly over the `resolution` ms that follow it."""
    _, starts, counts = np.unique(series.times, return_index=True, return_counts=True)
    places = np.arange(len(series.times)) - starts.repeat(counts)
    offsets = (places * resolution // counts.repeat(counts)).astype(np.int64)
    return replace(series, times=series.times + offsets, resolution=resolution)
