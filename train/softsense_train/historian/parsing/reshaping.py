"""A table whose times run from left to right is rewritten here, so that they run down as in any other."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, islice, takewhile, zip_longest

from softsense_train.historian.formats.delimited import DelimitedSheet
from softsense_train.historian.formats.sheet import Sheet, SheetRow
from softsense_train.historian.parsing.body import ROWS_ABOVE
from softsense_train.historian.parsing.kinds import Kind, kind_of

MIN_TIMES_ACROSS = 4  # A title may have a start, an end and the day of printing side by side.
JUDGED_COLUMNS = 12  # Times that run across have begun by then, and so have those that run down.

TURNED = "its times run from left to right, so it was turned from that line on; messages count the turned lines"


def upright(sheet: Sheet) -> Sheet:
    """Give the sheet itself, unless its headings are times."""
    top = list(islice(sheet.rows(), ROWS_ABOVE))
    kinds = [[kind_of(cell) for cell in row.cells[:JUDGED_COLUMNS]] for row in top]
    across = [place for place, row_kinds in enumerate(kinds) if _has_times_across(row_kinds)]
    if not across or len(across) > 2 or across[-1] == len(top) - 1:  # The dates and their times may each have a row.
        return sheet
    heading = top[across[0]]
    times = [cell for cell in top[across[-1]].cells[:JUDGED_COLUMNS] if kind_of(cell) in (Kind.STAMP, Kind.CLOCK)]
    if 2 * len(set(times)) <= len(times):  # Each tag may have the export's start above it.
        return sheet
    below = kinds[across[-1] + 1 :]
    has_dates_down = 2 * sum(Kind.STAMP in row_kinds for row_kinds in below) > len(below)
    rows = dropwhile(lambda row: row.number < heading.number, sheet.rows())
    if not has_dates_down:
        return _as_sheet(_turned([row.cells for row in rows]), sheet)
    if Kind.STAMP not in kinds[across[0]]:
        return _as_sheet(_row_for_each_hour(heading, islice(rows, 1, None)), sheet)
    return sheet


def _has_times_across(row_kinds: Sequence[Kind]) -> bool:
    """Tell whether a row is labels and then times. A row of data has numbers as well."""
    times = row_kinds.count(Kind.STAMP) + row_kinds.count(Kind.CLOCK)
    return times >= MIN_TIMES_ACROSS and Kind.NUMBER not in row_kinds


def _turned(rows: Sequence[list[str]]) -> Iterable[Sequence[str]]:
    """Turn a table that has a row for each tag. A line of one cell, such as a footer, is no tag."""
    return zip_longest(*(cells for cells in rows if sum(map(bool, cells)) > 1), fillvalue="")


def _row_for_each_hour(heading: SheetRow, days: Iterable[SheetRow]) -> Iterator[Sequence[str]]:
    """Unfold a table that has a row for each day and a column for each hour. Daily means after those are left."""
    labels = list(takewhile(lambda cell: kind_of(cell) is not Kind.CLOCK, heading.cells))
    clocks = {column: cell for column, cell in enumerate(heading.cells) if kind_of(cell) is Kind.CLOCK}
    yield [*labels, "Time", "Value"]
    for day in days:
        for column, clock in clocks.items():
            yield [*day.cells[: len(labels)], clock, *day.cells[column : column + 1]]


def _as_sheet(rows: Iterable[Sequence[str]], original: Sheet) -> Sheet:
    separator = (original.separator or "").strip() or "\t"
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return DelimitedSheet(text.getvalue().encode(), separator, original.name)
