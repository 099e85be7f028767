"""Which columns hold a table's stamps, whole or in parts. Tables that stand side by side each have their own."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.times import DAY, HOUR, MINUTE, SECOND
from softsense_train.historian.parsing import headings
from softsense_train.historian.parsing.clocks import clock_cells, holds_half_days, since_midnight, stamps_from_clocks
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.kinds import Kind
from softsense_train.historian.parsing.numeric_times import (
    EPOCH_SECOND_RANGE,
    compact_stamps,
    from_parts,
    stamps_from_numbers,
    times_of_day,
)
from softsense_train.historian.parsing.stamp_spellings import MIDNIGHT, PADDING, is_bare_date, sample_of
from softsense_train.historian.parsing.timestamps import Stamps, read_formatted, read_stamps

MIN_MERGED_SHARE = 0.4  # of the rows lack a time where even two rows share each
FIRST_SHORT_YEAR = 70  # A year of two digits is from 1970 to 2069.


class TimeColumns(NamedTuple):
    columns: tuple[int, ...]  # the date's first, and then those of any finer parts
    stamps: Stamps


def find_times(columns: Columns, among: Sequence[int]) -> list[TimeColumns]:
    """Give the stamps of each table in the sheet, from left to right. There are none if no column holds a time."""
    given = columns.layout.find(columns.options.time_columns)
    if given or columns.options.time_format:
        return [_as_given(columns, given or _likely_time_columns(columns, among))]
    starts = _block_starts(columns, among)
    if len(starts) > 1:
        blocks = [times_from(columns, start, [start + 1, start - 1]) for start in starts]
        return _without_false_blocks([block for block in blocks if block])
    for start in starts or _numeric_candidates(columns, among):
        times = times_from(columns, start, sorted(among, key=lambda column: abs(column - start - 0.1)))
        if times:
            return [_for_merged_rows(columns, times)]
    times = _from_year_and_day(columns, among)
    if times is None and columns.layout.day and (clocks := columns.layout.columns(Kind.CLOCK)) and clocks[0] in among:
        times = TimeColumns((clocks[0],), stamps_from_clocks(columns, clocks[0]))
    if times:
        return [times]
    _refuse_unknown_times(columns, among)
    return []


def times_from(
    columns: Columns, column: int, neighbours: Sequence[int] = (), *, is_known: bool = False
) -> TimeColumns | None:
    """Read a column of dates or stamps, with whichever `neighbours` hold its time of day. None if it has no time.

    `is_known` says that the column holds times, whatever its heading is.
    """
    kinds = columns.layout.kinds
    neighbours = [other for other in neighbours if 0 <= other < columns.width and other != column]
    clocks = [other for other in neighbours if kinds[other] is Kind.CLOCK]
    if kinds[column] is Kind.NUMBER:
        is_headed = bool(columns.headed(headings.TIME, [column]) or columns.options.time_columns)
        stamps = stamps_from_numbers(columns.numbers(column), may_be_serial=is_known or is_headed)
        if stamps is None:
            return None
        if not clocks or not _are_whole(stamps.values, DAY):
            return _with_finer_parts(columns, TimeColumns((column,), stamps), neighbours)
        dates = pl.Series(stamps.values, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms")).dt.strftime("%F")
    else:
        dates = columns.text(column).str.strip_chars(PADDING)
    used: tuple[int, ...] = (column,)
    if clocks and all(map(is_bare_date, set(sample_of(dates)))):
        clock = clock_cells(columns, clocks[0])
        dates = _filled_down(dates, clock).str.replace(MIDNIGHT, "") + " " + clock
        used += (clocks[0],)
        for end in columns.headed(headings.SPAN_END, clocks[1:2]):
            if not clock.str.contains("(?i)m").any():  # Spans are read only on a 24-hour clock.
                dates = dates + " to " + clock_cells(columns, end)
                used += (end,)
    if holds_half_days(columns, used[-1] + 1, dates):
        used += (used[-1] + 1,)
        dates = dates + " " + columns.text(used[-1])
    stamps = read_stamps(dates, columns.options.date_order)
    if not np.isfinite(stamps.values).any():
        return None
    return _with_finer_parts(columns, TimeColumns(used, stamps), neighbours)


def _for_merged_rows(columns: Columns, times: TimeColumns) -> TimeColumns:
    """A report may give a time once for the rows of all its assets or tags."""
    is_blank = np.isnan(times.stamps.values)
    if is_blank.mean() < MIN_MERGED_SHARE:
        return times
    is_blank &= ~columns.written(times.columns[-1]).to_numpy()
    words = columns.layout.columns(Kind.TEXT)
    keys = [*columns.headed(headings.ASSET, words), *columns.headed(headings.TAG, words)]
    if not keys:
        return times
    is_merged = is_blank & columns.written(keys[0]).to_numpy()
    source_rows = np.maximum.accumulate(np.where(is_merged, 0, np.arange(columns.row_count)))
    return times._replace(stamps=times.stamps._replace(values=times.stamps.values[source_rows]))


def _filled_down(dates: pl.Series, clocks: pl.Series) -> pl.Series:
    """A log sheet may give the date only in the first row of each day."""
    return dates.replace("", None).forward_fill() if dates.replace("", None).count() < clocks.count() else dates


def _as_given(columns: Columns, given: Sequence[int]) -> TimeColumns:
    """Read the columns that the user has named, or in the format that the user has given."""
    time_format = columns.options.time_format
    times: TimeColumns | None
    if not given:
        raise InputError("no column is left for its times; check --ignore-column")
    if time_format == "%s" and len(given) == 1:  # Elapsed seconds may have a fraction, which strptime does not read.
        seconds = columns.numbers(given[0])
        stamps = np.where(np.abs(seconds) < EPOCH_SECOND_RANGE[1], np.round(seconds * SECOND), np.nan)
        times = TimeColumns(tuple(given), Stamps(stamps, are_local=False))
    elif len(given) == 1 and columns.layout.kinds[given[0]] is Kind.CLOCK:
        times = TimeColumns(tuple(given), stamps_from_clocks(columns, given[0]))
    elif time_format:
        cells = pl.select(pl.concat_str([pl.lit(columns.text(column)) for column in given], separator=" ")).to_series()
        times = TimeColumns(tuple(given), read_formatted(cells, time_format))
    else:
        date_column = next((column for column in given if columns.layout.kinds[column] is not Kind.CLOCK), given[0])
        times = times_from(columns, date_column, given) or _from_year_and_day(columns, given)
        if times and len(given) == len(times.columns) + 1:
            times = _with_time_of_day(columns, times, [column for column in given if column not in times.columns])
    if times is None or not set(given) <= set(times.columns) or np.isnan(times.stamps.values).all():
        cells_cited = ", ".join(columns.cite(0, column) for column in given)
        remedy = f"check --time-format {time_format!r}" if time_format else "give --time-format (%s for seconds)"
        raise InputError(f"{cells_cited} cannot be read as a time; {remedy}")
    return times


def _likely_time_columns(columns: Columns, among: Sequence[int]) -> list[int]:
    """Give the columns that a format is for, where the user has not named them."""
    stamps_and_clocks = [column for column in among if columns.layout.kinds[column] in (Kind.STAMP, Kind.CLOCK)]
    return (columns.headed(headings.TIME, among) or stamps_and_clocks or list(among))[: 2 if stamps_and_clocks else 1]


def _block_starts(columns: Columns, among: Sequence[int]) -> list[int]:
    """Give the columns of stamps that have values after them. The start of a mean's span, say, has none."""
    kinds = columns.layout.kinds
    names = columns.layout.names
    candidates = [column for column in among if kinds[column] is Kind.STAMP]
    starts = [
        column
        for column, following in pairwise([*candidates, len(kinds)])
        if {Kind.NUMBER, Kind.TEXT} & set(kinds[column + 1 : following])
    ]
    # Under a heading such as "Approved", a later column of stamps tells of the same rows.
    starts[1:] = [
        column for column in starts[1:] if headings.MENTIONS_TIME.search(names[column]) or not all(names[column:][:2])
    ]
    values = columns.headed(headings.VALUE, among)
    if values and columns.headed(headings.TAG, among):  # A later date tells of the same samples.
        starts[1:] = [column for column in starts[1:] if column < values[-1]]
    if len(starts) > 1:
        return starts
    headed = columns.headed(headings.TIME, candidates)
    return sorted(candidates, key=lambda column: (column not in starts, column not in headed))[:1]


def _without_false_blocks(blocks: list[TimeColumns]) -> list[TimeColumns]:
    """Stamps that stay the same for many rows, such as those of a batch or a bare date, begin no table."""
    shares = []
    for block in blocks:
        known = block.stamps.values[np.isfinite(block.stamps.values)]
        shares.append(np.mean(np.diff(known, prepend=np.nan) != 0))
    return [block for block, share in zip(blocks, shares, strict=True) if share > max(shares) / 2]


def _numeric_candidates(columns: Columns, among: Sequence[int]) -> list[int]:
    """Give the columns that may hold times though they do not look like stamps, the likeliest first."""
    names = columns.layout.names
    candidates = columns.headed(headings.TIME, among)
    candidates += [column for column in among if headings.MENTIONS_TIME.search(names[column])]
    if among and columns.layout.kinds[among[0]] is Kind.NUMBER and compact_stamps(columns.numbers(among[0])):
        candidates.append(among[0])
    return list(dict.fromkeys(candidates))


def _from_year_and_day(columns: Columns, among: Sequence[int]) -> TimeColumns | None:
    year, month, day, day_of_year = (
        columns.headed(pattern, among)[:1]
        for pattern in (headings.YEAR, headings.MONTH, headings.DAY_OF_MONTH, headings.DAY_OF_YEAR)
    )
    if not year or not ((month and day) or day_of_year):
        return None
    years = columns.numbers(year[0])
    years = years + np.select([years < FIRST_SHORT_YEAR, years < 100], [2000, 1900], 0)
    if month and day:
        used = (*year, *month, *day)
        stamps = from_parts(years, columns.numbers(month[0]), columns.numbers(day[0]))
    else:
        used = (*year, *day_of_year)
        ones = np.ones(len(years))
        stamps = from_parts(years, ones, ones) + np.round((columns.numbers(day_of_year[0]) - 1) * DAY, -3)
    if not np.isfinite(stamps).any():
        return None
    others = [column for column in among if column not in used]
    return _with_finer_parts(columns, TimeColumns(used, Stamps(stamps, are_local=True)), others)


def _with_finer_parts(columns: Columns, times: TimeColumns, among: Sequence[int]) -> TimeColumns:
    """Add the columns of numbers that hold what the stamps lack: the hour, minute, second or millisecond."""
    among = [column for column in among if column not in times.columns]
    if _are_whole(times.stamps.values, DAY):
        hours = columns.headed(headings.HOUR, among) or columns.headed(headings.TIME, among)
        times = _with_time_of_day(columns, times, hours)
        if len(times.columns) > 1 and times.columns[-1] in hours:  # Without an hour, "Min" is a minimum.
            times = _with_part(columns, times, columns.headed(headings.MINUTE, among), MINUTE, HOUR)
    times = _with_part(columns, times, columns.headed(headings.SECOND, among), SECOND, MINUTE)
    milliseconds = columns.headed(headings.MILLISECOND, among)
    finer = _with_part(columns, times, milliseconds, 1, SECOND)
    # Milliseconds that tell no rows apart are only the logger's delay.
    if finer is not times and pl.Series(finer.stamps.values).n_unique() == pl.Series(times.stamps.values).n_unique():
        return TimeColumns(finer.columns, times.stamps)
    return finer


def _with_time_of_day(columns: Columns, times: TimeColumns, candidates: Sequence[int]) -> TimeColumns:
    for column in candidates:
        if columns.layout.kinds[column] is Kind.CLOCK:
            return _plus(times, column, since_midnight(clock_cells(columns, column)))
        milliseconds = times_of_day(columns.numbers(column))
        if milliseconds is not None:
            return _plus(times, column, milliseconds)
    return times


def _with_part(columns: Columns, times: TimeColumns, candidates: Sequence[int], unit: int, whole: int) -> TimeColumns:
    """Add a column that counts in `unit` up to `whole`, if the stamps have nothing finer than that."""
    for column in candidates:
        part = columns.numbers(column) * unit
        is_part = np.isfinite(part).any() and not ((part < 0) | (part >= whole)).any()
        if is_part and _are_whole(times.stamps.values, whole) and _is_no_tag(columns, times, column):
            return _plus(times, column, part)
    return times


def _is_no_tag(columns: Columns, times: TimeColumns, column: int) -> bool:
    """A tag may be headed "SEC" or "MS" too. A part of the time follows the others, or tells their rows apart."""
    is_next = column == max(times.columns) + 1
    if columns.options.time_columns or columns.headed(headings.HOUR, times.columns):
        return True
    stamps = pl.Series(times.stamps.values, nan_to_null=True).drop_nulls()
    return _are_whole(columns.numbers(column), 1) and (is_next or 2 * stamps.n_unique() <= len(stamps))


def _plus(times: TimeColumns, column: int, milliseconds: Floats) -> TimeColumns:
    return TimeColumns((*times.columns, column), times.stamps._replace(values=times.stamps.values + milliseconds))


def _are_whole(stamps: Floats, unit: int) -> bool:
    return not (stamps[:100] % unit > 0).any() and not (stamps % unit > 0).any()  # The first rows mostly settle it.


def _refuse_unknown_times(columns: Columns, among: Sequence[int]) -> None:
    """Times that cannot be read must not be passed over, since the rows may be uneven. `--ignore-column` does that."""
    for column in columns.headed(headings.TIME, among):
        if columns.layout.kinds[column] is Kind.TEXT:
            raise InputError(
                f"{columns.cite(0, column)} cannot be read as a time; give --time-format, or --period and "
                f"--ignore-column {columns.name(column).removeprefix('column ')}"
            )
