"""Cells are read as stamps here, with one date order for a whole file.

Stamps are ms since 1970. They are floats, so that NaN can mark a cell that holds no time.
"""

import re

import numpy as np
import polars as pl

from softsense.arrays import Floats, Ints
from softsense.errors import InputError
from softsense.times import DAY, SECOND

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = (
    r"(?P<clock>\d{1,2}:\d\d(?P<seconds>:\d\d(?P<fraction>[.,:]\d+)?)?)"
    r"(?P<am_pm> ?[ap]m)?(?P<zone> ?(?:z|utc|[-+]\d\d:?(?:\d\d)?))?"
)
_DATE = (
    rf"(?P<first>\d{{4}}|\d\d?|{_MONTH})(?P<first_mark>[-/. 年]|\. )"
    rf"(?P<second>\d\d?|{_MONTH})(?P<second_mark>[-/. 月]|[,.] )"
    r"(?P<third>\d{4}|\d\d?)(?P<third_mark>日?)"
)
CLOCK = re.compile(f"{_CLOCK}$", re.IGNORECASE)
STAMP = re.compile(rf"{_DATE}(?:(?P<gap>[ t_]+|, ){_CLOCK})?$", re.IGNORECASE)

DATE_ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
MAX_FORMATS = 8  # one column may have several, such as midnight without its time
FORMAT_SAMPLE_CELLS = 1000  # the next format is looked for in this many cells, because `re` is slow
ZONE_SAMPLE_CELLS = 20  # the first few stamps show whether a column has offsets
MIN_STAMP = -70 * 365 * DAY  # about 1900; `%Y` would take the "24" of a two-digit year, or a day, for the year 24

SERIAL_DAY_RANGE = (20_000, 80_000)  # a spreadsheet's days, from about 1954 to 2119
SERIAL_DAY_OF_1970 = 25_569
MAX_SERIAL_DAY_SPAN = 10 * 365  # numbers that spread more widely are a measurement, not the dates of a log
MIN_STEP_IN_SECONDS = 0.8 * SECOND  # serial days have so few digits that a step of 1 s can come out this short
EPOCH_SECOND_RANGE = (3e8, 5e9)  # from about 1979 to 2128


def parse_stamps(cells: pl.Series, date_order: str | None) -> Floats:
    """Read (cells,) stamps. One that has an offset is converted to UTC, and the others are kept as written.

    Without a `date_order`, each order is tried. An `InputError` is raised unless the cells show which is right.
    """
    cells = cells.str.strip_chars(' \t"')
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
            raise InputError(f"its dates are {best}, but {example!r} is {order}; export it again")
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
    sample = cells.gather_every(len(cells) // FORMAT_SAMPLE_CELLS + 1)
    for match in filter(None, map(STAMP.match, sample)):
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


def stamps_from_numbers(numbers: Floats) -> Floats | None:
    """Read a spreadsheet's serial days, or seconds or ms since 1970. Give None for any other numbers."""
    known = numbers[np.isfinite(numbers)]
    if not len(known):
        return None
    median = np.median(known)
    if SERIAL_DAY_RANGE[0] < median < SERIAL_DAY_RANGE[1] and np.ptp(known) < MAX_SERIAL_DAY_SPAN:
        stamps = (numbers - SERIAL_DAY_OF_1970) * DAY
        # Serial days are saved with too few digits for milliseconds. Round those away, unless the log is that fast.
        steps = np.diff(np.unique(known))
        in_whole_seconds = not len(steps) or np.median(steps) * DAY > MIN_STEP_IN_SECONDS
        return np.round(stamps, -3 if in_whole_seconds else 0)
    for ms_per_unit in (SECOND, 1):
        if EPOCH_SECOND_RANGE[0] < median * ms_per_unit / SECOND < EPOCH_SECOND_RANGE[1]:
            return np.round(numbers * ms_per_unit)
    return None


def has_offsets(cells: pl.Series) -> bool:
    """Whether the stamps say their own time zone."""
    matches = (STAMP.match(cell.strip(' \t"')) for cell in cells.drop_nulls().head(ZONE_SAMPLE_CELLS))
    return any(match["zone"] for match in matches if match)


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
