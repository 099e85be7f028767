"""A series is put in time order here, and stamps that were cut short are told apart."""

from dataclasses import replace

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.errors import InputError
from softsense.times import DAY, MINUTE, SECOND, format_stamp
from softsense_train.historian.parsing.assets import zigzags
from softsense_train.historian.parsing.local_time import is_second_pass
from softsense_train.historian.parsing.series import Series

# If this share of the rows repeat a stamp but not its values, they are no copies, and must not be averaged.
MIN_COLLIDING_SHARE = 0.3


def in_order(series: Series) -> tuple[Series, str | None]:
    """Sort by time, and give a note if rows had to be left out.

    Samples whose stamps were cut short are spread evenly over the minute or second that they share.
    """
    if (np.diff(series.times) > 0).all():
        return series, None
    as_logged, note = _without_second_pass(_in_logged_order(series))
    ordered = as_logged.rows(as_logged.times.argsort(kind="stable"))
    if not _rows_collide(ordered):
        return ordered, note
    resolution = next((unit for unit in (DAY, MINUTE, SECOND) if not (ordered.times % unit).any()), None)
    if resolution == DAY:
        raise InputError("many rows share a date and have no time of day; give --time-column for the date and the hour")
    if resolution is None or not _rows_collide(as_logged) or zigzags(ordered.values, _places(ordered.times)):
        shared = format_stamp(int(ordered.times[np.argmax(np.diff(ordered.times) == 0)]))
        raise InputError(
            f"many times, such as {shared}, have several values of {series.tags[0]!r}; give --asset-column if they are "
            "of different assets, or --time-column and --time-format if a part of the time was not read"
        )
    return _spread_over(ordered, resolution), note


def _without_second_pass(as_logged: Series) -> tuple[Series, str | None]:
    """Without a time zone, the hour that autumn repeats has no stamps of its own. It is not averaged with the first."""
    if not as_logged.are_local:
        return as_logged, None
    is_repeat = is_second_pass(as_logged.times)
    if not is_repeat.any():
        return as_logged, None
    day = format_stamp(int(as_logged.times[is_repeat][0]))[: len("2026-10-25")]
    note = f"the clocks seem to go back on {day}, and the repeated hour is left out; give --timezone to keep it"
    return as_logged.rows(~is_repeat), note


def _in_logged_order(series: Series) -> Series:
    """Turn a file that is newest first around, so that samples that share a stamp keep their true order."""
    rows = np.arange(len(series.times))
    newest_first = np.sign(np.diff(series.times)).sum() < 0
    return series.rows(rows[::-1] if newest_first else rows)


def _rows_collide(series: Series) -> bool:
    """Tell whether many rows have the stamp of the row before, and other values."""
    earlier = series.values[:-1]
    later = series.values[1:]
    same_stamp = np.diff(series.times) == 0
    same_values = ((later == earlier) | np.isnan(later + earlier)).all(axis=1)
    return bool(np.count_nonzero(same_stamp & ~same_values) >= MIN_COLLIDING_SHARE * max(len(same_stamp), 1))


def _spread_over(series: Series, resolution: int) -> Series:
    """Space the samples of each stamp evenly over the `resolution` ms that follow it."""
    _, counts = np.unique(series.times, return_counts=True)
    offsets = (_places(series.times) * resolution // counts.repeat(counts)).astype(np.int64)
    return replace(series, times=series.times + offsets, resolution=resolution)


def _places(times: Ints) -> Floats:
    """Give each sample's place among those that share its stamp, from 0."""
    places: Floats = np.arange(len(times), dtype=float) - times.searchsorted(times)
    return places
