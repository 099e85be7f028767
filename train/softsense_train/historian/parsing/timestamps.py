"""Cells to stamps, with one date order for a whole file."""

import re

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.times import DAY, SECOND

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = (
    r"(?P<clock>\d{1,2}:\d\d(?P<seconds>:\d\d(?P<fraction>[.,:]\d+)?)?)"
    r"(?P<half> ?[ap]m)?(?P<zone> ?(?:z|utc|[-+]\d\d:?(?:\d\d)?))?"
)
CLOCK = re.compile(f"{_CLOCK}$", re.IGNORECASE)
STAMP = re.compile(
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH})(?P<ab>[-/. 年]|\. )(?P<b>\d\d?|{_MONTH})(?P<bc>[-/. 月]|[,.] )(?P<c>\d{{4}}|\d\d?)"
    rf"(?P<day_sign>日?)(?:(?P<gap>[ t_]+|, ){_CLOCK})?$",
    re.IGNORECASE,
)
ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
MAX_SPELLINGS = 8  # in one column, such as midnight without its time

_SERIAL_DAYS, _EPOCH_SECONDS = (20_000, 80_000), (3e8, 5e9)  # about 1954 to 2119, and 1979 to 2128
_SERIAL_OF_1970 = 25_569


def parse_stamps(cells: pl.Series, date_order: str | None) -> Floats:
    """Give ms since 1970, NaN for a cell that is no stamp. A stamp with an offset is converted to UTC."""
    cells = cells.str.strip_chars(' \t"')
    readings = {order: _parse_as(cells, ORDERS[order]) for order in _possible_orders(cells, date_order)}
    counts = {order: int(np.isfinite(stamps).sum()) for order, stamps in readings.items()}
    best = max(counts, key=counts.__getitem__)
    for order, stamps in readings.items():
        if len(only_there := np.flatnonzero(np.isfinite(stamps) & np.isnan(readings[best]))):
            raise InputError(f"its dates are {best}, but {cells[int(only_there[0])]!r} is {order}; export it again")
    fitting = list({own.tobytes(): own for order, own in readings.items() if counts[order] == counts[best]}.values())
    if len(fitting) == 1:
        return fitting[0]
    # Only the right order lets a log run on through midnight without a jump.
    unbroken = [stamps for stamps in fitting if _runs_through_midnight(stamps)]
    if len(unbroken) == 1:
        return unbroken[0]
    doubtful = cells[int(np.nanargmax(np.ptp(fitting, axis=0) > 0))]
    raise InputError(f"the date {doubtful!r} can be read in more than one way; give --day-first or --month-first")


def counted_stamps(numbers: Floats) -> Floats | None:
    """Read spreadsheet serial days, or seconds or milliseconds since 1970. None for any other numbers."""
    known = numbers[np.isfinite(numbers)]
    middle = np.median(known) if len(known) else 0
    if _SERIAL_DAYS[0] < middle < _SERIAL_DAYS[1] and np.ptp(known) < 10 * 365:
        stamps = (numbers - _SERIAL_OF_1970) * DAY
        # Serial days are saved with too few digits for milliseconds, unless the log is that fast.
        whole = len(known) < 2 or np.median(np.diff(np.unique(known)) if np.ptp(known) else 1) * DAY > 0.8 * SECOND
        return np.round(stamps, -3 if whole else 0)
    for scale in (SECOND, 1):
        if _EPOCH_SECONDS[0] < middle * scale / SECOND < _EPOCH_SECONDS[1]:
            return np.round(numbers * scale)
    return None


def _possible_orders(cells: pl.Series, date_order: str | None) -> list[str]:
    if date_order is not None:
        return [date_order]
    return list(ORDERS) if cells.str.contains(r"^\d\d?\D+\d\d?\D").any() else ["day-first"]


def _parse_as(cells: pl.Series, order: str) -> Floats:
    """Read all cells with the spelling of the first unread one, and again with what is left."""
    stamps = np.full(len(cells), np.nan)
    left = pl.DataFrame({"cell": cells}).with_row_index().drop_nulls()
    tried: set[str] = set()
    while len(tried) < MAX_SPELLINGS:
        matches = filter(None, map(STAMP.match, left["cell"].gather_every(len(left) // 1000 + 1)))
        spelling = next((found for match in matches if (found := _spelling(match, order)) not in tried), None)
        if spelling is None:
            break
        tried.add(spelling)
        text = left["cell"]
        if "%.f" in spelling:
            text = text.str.replace(r"(:\d\d:\d\d)[,:](\d+)", "${1}.${2}")
        if "%p" in spelling and "%S" not in spelling:
            text = text.str.to_uppercase()
        read = text.str.to_datetime(spelling, time_unit="ms", time_zone="UTC", strict=False).dt.epoch("ms")
        # `%Y` would take the "24" of a two-digit year, or a day, for the year 24.
        read = read.set(read.fill_null(0) < -70 * 365 * DAY, None)
        stamps[left["index"].to_numpy()] = read.to_numpy()
        left = left.filter(read.is_null())
    return stamps


def _spelling(match: re.Match[str], order: str) -> str:
    """The strptime format of a stamp. `order` counts only where the stamp itself does not settle it."""
    parts = [match[name] for name in "abc"]
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif parts[0].isalpha():
        order = "mdy"
    elif parts[1].isalpha() or (order == "ymd" and len(parts[2]) == 4):
        order = "dmy"
    codes = [
        {"d": "%d", "m": "%B" if part.isalpha() else "%m", "y": "%Y" if len(part) == 4 else "%y"}[kind]
        for part, kind in zip(parts, order, strict=True)
    ]
    date = f"{codes[0]}{match['ab']}{codes[1]}{match['bc']}{codes[2]}{match['day_sign']}"
    if not match["clock"]:
        return date
    clock = ("%I" if match["half"] else "%H") + ":%M" + (":%S" if match["seconds"] else "")
    clock += ("%.f" if match["fraction"] else "") + re.sub(r"\w+", "%p", match["half"] or "")
    return f"{date}{match['gap']}{clock}" + re.sub(r"[-+].*", "%#z", match["zone"] or "")


def _runs_through_midnight(stamps: Floats) -> bool:
    ordered = np.unique(stamps[np.isfinite(stamps)])
    days = ordered // DAY
    several_a_day = len(np.unique(days)) < len(days)
    return several_a_day and bool(((np.diff(days) == 1) & (np.diff(ordered) < DAY)).any())


def has_offsets(cells: pl.Series) -> bool:
    """Whether the stamps say their own zone."""
    matches = filter(None, (STAMP.match(cell.strip(' \t"')) for cell in cells.drop_nulls().head(20)))
    return any(match["zone"] for match in matches)


def local_to_utc(stamps: Floats, zone: str) -> Floats:
    """Convert stamps, given in the order that they were logged. NaN for a time that the zone's clocks skipped.

    The hour that occurs twice in autumn is told apart by order: its second pass begins where time runs back.
    """
    local = pl.Series(stamps, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
    try:
        first, second = (
            local.dt.replace_time_zone(zone, ambiguous=which, non_existent="null")
            .dt.epoch("ms")
            .to_numpy()
            .astype(float)
            for which in ("earliest", "latest")
        )
    except pl.exceptions.PolarsError:
        raise InputError(f"there is no time zone {zone!r}; give one like Europe/Berlin or Asia/Shanghai") from None
    twice = np.flatnonzero(second > first)
    newest_first = np.nansum(np.sign(np.diff(stamps))) < 0
    for rows in np.split(twice, np.flatnonzero(np.abs(np.diff(stamps[twice])) > DAY) + 1):
        rows = rows[::-1] if newest_first else rows
        steps = np.diff(stamps[rows])
        if len(back := np.flatnonzero(steps < 0 if (steps < 0).any() else steps == 0)):
            # Sorted by local time, the two passes alternate; else one follows the other.
            later = (
                rows[back + 1]
                if steps[back[0]] == 0 and len(back) > 1 and steps.any()
                else rows[back[len(back) // 2] + 1 :]
            )
            first[later] = second[later]
    return first
