"""A table is found by its body: the rows in the middle of the sheet show what a row of data looks like."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from softsense_train.historian.formats.sheet import SAMPLE_ROWS, Sheet, SheetRow
from softsense_train.historian.parsing.kinds import Kind, has_figures, is_data, kinds_of, usual_kind

ROWS_ABOVE = 40  # of the data, in which its headings may lie
JUDGED_ROWS = 20  # of the middle, which is enough to show each column's kind
MIN_RUN = 5  # rows of data in a row; a preamble may have a few lines that look like data


def rows_around_start(sheet: Sheet, heading_row: int | None) -> list[SheetRow]:
    """Give the table's first rows, and those just above it. `heading_row` counts from 1, and is the user's word."""
    rows = sheet.rows()
    if heading_row:
        return list(islice((row for row in rows if row.number + 1 >= heading_row), SAMPLE_ROWS))
    top = list(islice(rows, SAMPLE_ROWS))
    if len(top) < SAMPLE_ROWS:
        return top
    return _around_first_run(sheet.rows(), _body_kinds(sheet)) or top


def _body_kinds(sheet: Sheet) -> list[Kind]:
    middle = sheet.middle_rows()[:JUDGED_ROWS]
    width = max(map(len, middle), default=0)
    filled = [kinds for cells in middle if has_figures(kinds := kinds_of(cells, width))]
    return [usual_kind(filled, column) for column in range(width)]


def _around_first_run(rows: Iterator[SheetRow], body_kinds: list[Kind]) -> list[SheetRow]:
    if not has_figures(body_kinds):
        return []
    recent: deque[SheetRow] = deque(maxlen=ROWS_ABOVE + MIN_RUN)
    run = 0
    for row in rows:
        recent.append(row)
        run = run + 1 if is_data(kinds_of(row.cells, len(body_kinds)), body_kinds) else 0
        if run == MIN_RUN:
            return [*recent, *islice(rows, SAMPLE_ROWS)]
    return []
