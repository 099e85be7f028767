"""Cells are read as stamps here, with one date order for a whole file.

Stamps are ms since 1970. They are floats, so that NaN can mark a cell that holds no time.
"""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from softsense.arrays import Floats, Ints
from softsense.errors import InputError
from softsense.times import DAY
from softsense_train.historian.parsing.local_time import local_to_utc
from softsense_train.historian.parsing.spans import without_span_ends
from softsense_train.historian.parsing.stamp_spellings import (
    PADDING,
    STAMP,
    plainly_spelled,
    sample_of,
    without_zone_names,
)

DATE_ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
MAX_FORMATS = 8  # one column may have several, such as midnight without its time
ZONE_SAMPLE_CELLS = 20  # the first few stamps show whether a column has offsets
MIN_STAMP = -70 * 365 * DAY  # about 1900; `%Y` would take the "24" of a two-digit year, or a day, for the year 24


class Stamps(NamedTuple):
    values: Floats  # (cells,)
    are_local: bool  # whether they are as a clock showed them, and not yet in UTC

    def in_utc(self, timezone: str | None, rows: Ints | slice = slice(None)) -> Floats:
        """Give one series of the stamps. Local ones are kept as they are written unless there is a time zone."""
        return local_to_utc(self.values[rows], timezone) if timezone and self.are_local else self.values[rows]


def read_stamps(cells: pl.Series, date_order: str | None) -> Stamps:
    """Read (cells,) stamps, however they are spelled. A span of time is stamped at its end."""
    cells = plainly_spelled(cells.str.strip_chars(PADDING))
    cells, lengths = without_span_ends(cells)
    cells = without_zone_names(cells)
    stamps = _parse_stamps(cells, date_order)
    if np.isnan(stamps).any():
        ends_day = cells.str.contains(r"[ T]24:00").fill_null(value=False).to_numpy()
        if ends_day.any():  # 24:00 is the midnight that ends a day
            stamps = _parse_stamps(cells.str.replace(r"([ T])24:00", "${1}00:00"), date_order) + DAY * ends_day
    matches = map(STAMP.match, cells.drop_nulls().head(ZONE_SAMPLE_CELLS))
    return Stamps(stamps + lengths, are_local=not any(match["zone"] for match in matches if match))


def read_formatted(cells: pl.Series, stamp_format: str) -> Stamps:
    """Read (cells,) stamps in a strptime format that the user has given."""
    polars_format = stamp_format.replace(".%f", "%.f").replace("%z", "%#z")
    cells = cells.str.strip_chars(PADDING)
    if not re.search("%[MRTXcs]", stamp_format):  # polars wants the hour and the minute together.
        has_hour = re.search("%[HIkl]", stamp_format)
        cells += " 00" if has_hour else " 00 00"
        polars_format += " %M" if has_hour else " %H %M"
    try:
        stamps = _parse_with_format(cells, polars_format)
    except pl.exceptions.PolarsError:
        raise InputError(
            f"--time-format {stamp_format!r} is no format of a time; write it like '%d/%m/%Y %H:%M'"
        ) from None
    return Stamps(stamps.cast(pl.Float64).to_numpy(), are_local=not re.search("%[zs]", stamp_format))


def _parse_stamps(cells: pl.Series, date_order: str | None) -> Floats:
    """Read (cells,) stamps. One that has an offset is converted to UTC, and the others are kept as written.

    Without a `date_order`, each order is tried. An `InputError` is raised unless the cells show which is right.
    """
    readings = {order: _parse_as(cells, DATE_ORDERS[order]) for order in _possible_orders(cells, date_order)}
    candidates = _fullest_readings(cells, readings)
    if len(candidates) == 1:
        return candidates[0]
    # Only the right order lets a log run on through midnight without a jump.
    unbroken = [stamps for stamps in candidates if _runs_through_midnight(stamps)]
    if len(unbroken) == 1:
        return unbroken[0]
    doubtful = cells[int(np.nanargmax(np.ptp(candidates, axis=0) > 0))]
    raise InputError(f"the date {doubtful!r} can be read in more than one way; give --day-first or --month-first")


def _possible_orders(cells: pl.Series, date_order: str | None) -> list[str]:
    """Give the orders worth trying. Unless a date starts with two short numbers, any one order reads it rightly."""
    if date_order is not None:
        return [date_order]
    return list(DATE_ORDERS) if cells.str.contains(r"^\d\d?\D+\d\d?\D").any() else ["day-first"]


def _fullest_readings(cells: pl.Series, readings: dict[str, Floats]) -> list[Floats]:
    """Give the different readings that understand the most cells. Refuse cells that mix two date orders."""
    counts = {order: int(np.isfinite(stamps).sum()) for order, stamps in readings.items()}
    best = max(counts, key=counts.__getitem__)
    for order, stamps in readings.items():
        only_in_this_order = np.flatnonzero(np.isfinite(stamps) & np.isnan(readings[best]))
        if len(only_in_this_order):
            example = cells[int(only_in_this_order[0])]
            raise InputError(f"its dates are {best}, but {example!r} is {order}; export it again in one order")
    distinct = {stamps.tobytes(): stamps for order, stamps in readings.items() if counts[order] == counts[best]}
    return list(distinct.values())


def _runs_through_midnight(stamps: Floats) -> bool:
    ordered = np.unique(stamps[np.isfinite(stamps)])
    days = ordered // DAY
    several_a_day = len(np.unique(days)) < len(days)
    return several_a_day and bool(((np.diff(days) == 1) & (np.diff(ordered) < DAY)).any())


def _parse_as(cells: pl.Series, order: str) -> Floats:
    """Read all cells in the format of the first unread one, and do so again with the cells that are left."""
    stamps = np.full(len(cells), np.nan)
    unread = pl.DataFrame({"cell": cells}).with_row_index().drop_nulls()
    tried: set[str] = set()
    while len(tried) < MAX_FORMATS:
        stamp_format = _untried_format(unread["cell"], order, tried)
        if stamp_format is None:
            break
        tried.add(stamp_format)
        parsed = _parse_with_format(unread["cell"], stamp_format)
        stamps[unread["index"].to_numpy()] = parsed.to_numpy()
        unread = unread.filter(parsed.is_null())
    return stamps


def _untried_format(cells: pl.Series, order: str, tried: set[str]) -> str | None:
    for match in filter(None, map(STAMP.match, sample_of(cells))):
        stamp_format = _date_format(match, order) + _clock_format(match)
        if stamp_format not in tried:
            return stamp_format
    return None


def _parse_with_format(cells: pl.Series, stamp_format: str) -> pl.Series:
    """Give ms since 1970, with null for each cell that is not in this strptime format."""
    if "%.f" in stamp_format:  # `%.f` wants a point, but loggers also put a comma or a colon before the fraction
        cells = cells.str.replace(r"(:\d\d:\d\d)[,:](\d+)", "${1}.${2}")
    if "%p" in stamp_format and "%S" not in stamp_format:
        cells = cells.str.to_uppercase()
    stamps = cells.str.to_datetime(stamp_format, time_unit="ms", time_zone="UTC", strict=False).dt.epoch("ms")
    return stamps.set(stamps.fill_null(0) < MIN_STAMP, None)


def _date_format(match: re.Match[str], order: str) -> str:
    """Give the strptime format of a stamp's date. `order`, such as "dmy", counts only if the stamp leaves it open."""
    first, second, third = match.group("first", "second", "third")
    if len(first) == 4 and first.isdigit():
        order = "ymd"
    elif first.isalpha():
        order = "mdy"
    elif second.isalpha() or (order == "ymd" and len(third) == 4):
        order = "dmy"
    parts = zip(order, (first, second, third), match.group("first_mark", "second_mark", "third_mark"), strict=True)
    return "".join(_date_code(letter, text) + mark for letter, text, mark in parts)


def _date_code(letter: str, text: str) -> str:
    """Give the strptime code for the day, month or year ("d", "m" or "y") that is written as `text`."""
    if letter == "m":
        return "%B" if text.isalpha() else "%m"
    if letter == "y":
        return "%Y" if len(text) == 4 else "%y"
    return "%d"


def _clock_format(match: re.Match[str]) -> str:
    """Give the strptime format of all that follows a stamp's date."""
    if not match["clock"]:
        return ""
    codes = [match["gap"], "%I:%M" if match["am_pm"] else "%H:%M"]
    if match["seconds"]:
        codes.append(":%S")
    if match["fraction"]:
        codes.append("%.f")
    if match["am_pm"]:
        codes.append(re.sub(r"\w+", "%p", match["am_pm"]))
    if match["zone"]:
        codes.append(re.sub(r"[-+].*", "%#z", match["zone"]))
    return "".join(codes)
