"""Local time repeats an hour in autumn, and skips one in spring. Stamps are floats of ms since 1970."""

import numpy as np
import polars as pl

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError
from softsense.times import DAY, HOUR

# Nearly everywhere, the clocks go back in the small hours of a Sunday in one of these months.
AUTUMN_MONTHS = (3, 4, 9, 10, 11)
LAST_HOUR_OF_CHANGE = 3
SUNDAY = 3  # days after a Thursday, as 1 January 1970 was
MAX_OTHER_DISORDER = 0.02  # of the rows; if more run back at other times, the file is not in the order of time


def local_to_utc(stamps: Floats, zone: str) -> Floats:
    """Convert stamps, given in the order in which they were logged. A time that the clocks skipped becomes NaN.

    The hour that occurs twice in autumn is told apart by order: its second pass begins where time runs back.
    """
    local = pl.Series(stamps, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
    try:
        earliest = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        latest = local.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")
    except pl.exceptions.PolarsError:
        raise InputError(f"there is no time zone {zone!r}; give one like Europe/Berlin or Asia/Shanghai") from None
    utc = earliest.dt.epoch("ms").to_numpy().astype(float)
    utc_if_second_pass = latest.dt.epoch("ms").to_numpy().astype(float)
    ambiguous = np.flatnonzero(utc_if_second_pass > utc)
    newest_first = np.nansum(np.sign(np.diff(stamps))) < 0
    next_autumns = np.flatnonzero(np.abs(np.diff(stamps[ambiguous])) > DAY) + 1
    for rows in np.split(ambiguous, next_autumns):
        second_pass = _second_pass(stamps, rows[::-1] if newest_first else rows)
        utc[second_pass] = utc_if_second_pass[second_pass]
    return utc


def _second_pass(stamps: Floats, rows: Ints) -> Ints:
    """Pick, from the rows of one repeated hour in logged order, those that came after the clocks went back."""
    steps = np.diff(stamps[rows])
    turns = np.flatnonzero(steps < 0 if (steps < 0).any() else steps == 0)
    if not len(turns):
        return rows[:0]
    # In a file that is sorted by local time the two passes alternate. In any other, one follows the other.
    passes_alternate = steps[turns[0]] == 0 and len(turns) > 1 and steps.any()
    if passes_alternate:
        return rows[turns + 1]
    return rows[turns[len(turns) // 2] + 1 :]


def is_second_pass(times: Ints) -> Bools:
    """Tell which local stamps, in the order of logging, repeat an autumn's hour. This needs no time zone."""
    runs_back = np.append(False, times[1:] <= np.maximum.accumulate(times)[:-1])
    days = times // DAY
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 1
    is_night_of_change = (days % 7 == SUNDAY) & (times % DAY // HOUR <= LAST_HOUR_OF_CHANGE)
    is_repeat: Bools = runs_back & is_night_of_change & np.isin(months, AUTUMN_MONTHS)
    if (runs_back & ~is_repeat).mean() > MAX_OTHER_DISORDER:
        return np.zeros_like(is_repeat)
    for day in np.unique(days[is_repeat]):
        of_that_night = is_repeat & (days == day)
        if np.ptp(times[of_that_night]) > HOUR:
            is_repeat &= ~of_that_night
    return is_repeat
