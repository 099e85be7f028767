"""A table whose times run from left to right is rewritten here, so that they run down as in any other."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import dropwhile, islice, zip_longest

import numpy as np
import polars as pl

from softsense.errors import InputError
from softsense.times import DAY, MINUTE
from softsense_train.historian.formats.delimited import DelimitedSheet
from softsense_train.historian.formats.sheet import Sheet, SheetRow
from softsense_train.historian.formats.workbook import TypedSheet
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing.body import ROWS_ABOVE
from softsense_train.historian.parsing.clocks import plain_clocks, since_midnight
from softsense_train.historian.parsing.day_slots import number_in, slot_length
from softsense_train.historian.parsing.kinds import WORKBOOK_DAY_END, Kind, kind_of
from softsense_train.historian.parsing.stamp_spellings import is_bare_date

MIN_TIMES_ACROSS = 4  # A title may have a start, an end and the day of printing side by side.
JUDGED_COLUMNS = 12  # Times that run across have begun by then, and so have those that run down.

TURNED = "its times run from left to right, so it was turned from that line on; messages count the turned lines"


def upright(sheet: Sheet, options: ReadOptions) -> Sheet:
    """Give the sheet itself, unless its headings are times."""
    top = list(islice(sheet.rows(), ROWS_ABOVE))
    kinds = [[_kind_across(cell) for cell in row.cells[:JUDGED_COLUMNS]] for row in top]
    across = [place for place, row_kinds in enumerate(kinds) if _has_times_across(row_kinds)]
    if not across:
        return sheet if options.value_columns else _with_numbered_hours_down(sheet, top)
    if len(across) > 2 or across[-1] == len(top) - 1:  # The dates and their times may each have a row.
        return sheet
    heading = top[across[0]]
    times = [cell for cell in top[across[-1]].cells[:JUDGED_COLUMNS] if kind_of(cell) in (Kind.STAMP, Kind.CLOCK)]
    if 2 * len(set(times)) <= len(times):  # Each tag may have the export's start above it.
        return sheet
    below = kinds[across[-1] + 1 :]
    has_dates_down = 2 * sum(Kind.STAMP in row_kinds for row_kinds in below) > len(below)
    if not has_dates_down:
        return _as_sheet(_turned([row.cells for row in _rows_from(sheet, heading.number)]), sheet)
    if Kind.STAMP not in kinds[across[0]]:
        return _as_sheet(_row_for_each_hour(sheet, heading, _clocks_in(heading)), sheet)
    return sheet


def _with_numbered_hours_down(sheet: Sheet, top: Sequence[SheetRow]) -> Sheet:
    """Unfold a table whose headings count through the day, as 1 to 24 do, if its rows have no times of their own."""
    for place, heading in enumerate(top):
        numbers = {column: n for column, cell in enumerate(heading.cells) if (n := number_in(cell)) is not None}
        if not (length := slot_length(numbers.values())):
            continue
        labels = heading.cells[: min(numbers)]
        is_heading = all(kind_of(label) in (Kind.TEXT, Kind.EMPTY) for label in labels)
        if is_heading and _has_bare_dates(top[place + 1 :], len(labels)):
            clocks = {column: "{:02}:{:02}".format(*divmod(n * length // MINUTE, 60)) for column, n in numbers.items()}
            return _as_sheet(_row_for_each_hour(sheet, heading, clocks), sheet)
    return sheet


def _has_bare_dates(rows: Sequence[SheetRow], width: int) -> bool:
    """Tell whether the rows' first cells are mostly dates, with no time of day or number beside them."""
    dated = [row.cells[:width] for row in rows if Kind.STAMP in map(kind_of, row.cells[:width])]
    others = [cell for cells in dated for cell in cells if kind_of(cell) is not Kind.STAMP]
    dates = [cell for cells in dated for cell in cells if kind_of(cell) is Kind.STAMP]
    has_times = any(kind_of(cell) in (Kind.CLOCK, Kind.NUMBER) for cell in others) or not all(map(is_bare_date, dates))
    return 2 * len(dated) > len(rows) and not has_times


def _clocks_in(heading: SheetRow) -> dict[int, str]:
    """Give the times of day by their columns. A midnight that comes last ends the day."""
    cells = heading.cells
    columns = [column for column, cell in enumerate(cells) if _kind_across(cell) is Kind.CLOCK]
    clocks = plain_clocks(pl.Series([cells[column] for column in columns]))
    times = since_midnight(clocks)
    if times[-1] == 0 and times[0] < times[-2]:
        clocks[-1] = "24:00"
        times[-1] = DAY
    steps = np.diff(times)
    if (steps < 0).any() and (steps > 0).any():
        raise InputError(
            f"the hours on line {heading.number + 1} run through midnight, so their dates are unclear; export each "
            "day from midnight on, or a row for each hour"
        )
    return dict(zip(columns, clocks, strict=True))


def _rows_from(sheet: Sheet, number: int) -> Iterator[SheetRow]:
    return dropwhile(lambda row: row.number < number, sheet.rows())


def _kind_across(cell: str) -> Kind:
    return Kind.CLOCK if cell == WORKBOOK_DAY_END else kind_of(cell)


def _has_times_across(row_kinds: Sequence[Kind]) -> bool:
    """Tell whether a row is labels and then times. A row of data has numbers as well."""
    times = row_kinds.count(Kind.STAMP) + row_kinds.count(Kind.CLOCK)
    return times >= MIN_TIMES_ACROSS and Kind.NUMBER not in row_kinds


def _turned(rows: Sequence[list[str]]) -> Iterable[Sequence[str]]:
    """Turn a table that has a row for each tag. A line of one cell, such as a footer, is no tag."""
    return zip_longest(*(cells for cells in rows if sum(map(bool, cells)) > 1), fillvalue="")


def _row_for_each_hour(sheet: Sheet, heading: SheetRow, clocks: Mapping[int, str]) -> Iterator[Sequence[str]]:
    """Unfold a table that has a row for each day and a column for each hour. Daily means after those are left."""
    label_count = min(clocks)
    yield [*heading.cells[:label_count], "Time", "Value"]
    for day in _rows_from(sheet, heading.number + 1):
        for column, clock in clocks.items():
            yield [*day.cells[:label_count], clock, *day.cells[column : column + 1]]


def _as_sheet(rows: Iterable[Sequence[str]], original: Sheet) -> Sheet:
    if original.separator is None:  # Its stored numbers have a point, whatever mark those in text have.
        columns = zip_longest(*rows, fillvalue="")
        cells = pl.DataFrame([pl.Series([cell or None for cell in column], dtype=pl.String) for column in columns])
        return TypedSheet(original.name, headings=[], cells=cells, numbers=cells)
    separator = original.separator.strip() or "\t"
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return DelimitedSheet(text.getvalue().encode(), separator, original.name)
