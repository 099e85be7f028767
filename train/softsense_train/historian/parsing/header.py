"""Where the names, units, stamps and data lie in a sheet, judged from the rows around the table's start."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from softsense.errors import InputError
from softsense.tag_names import find_name
from softsense_train.historian.formats.sheet import MAX_COLUMNS, Sheet, SheetRow
from softsense_train.historian.parsing.body import MIN_RUN, rows_around_start
from softsense_train.historian.parsing.heading_rows import MIN_HEADING_FILL, Row, read_headings
from softsense_train.historian.parsing.headings import TIME
from softsense_train.historian.parsing.kinds import (
    Kind,
    has_figures,
    is_data,
    kinds_of,
    used_columns,
    usual_kind,
)
from softsense_train.historian.parsing.titles import named_day

MAX_HEADING_DISTANCE = 2  # rows from the last heading down to the data; words that stand further off are prose
MAX_LISTED_HEADINGS = 12  # keeps a message short
MAX_HEADING_ROWS = 4  # Names, descriptions, codes and units take no more.


class NoTable(InputError):
    """A sheet has no samples. That is no fault in a workbook's cover sheet, so callers can tell it apart."""

    def __init__(
        self, cause: str = "it holds no rows of numbers", remedy: str = "check --separator and --encoding"
    ) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause = cause


@dataclass(frozen=True)
class Layout:
    """Where a sheet's data begins and what heads it. Each list has an item for every column, which may be empty."""

    top_row: int  # of the headings, or of the data if there are none
    has_preamble: bool  # whether anything is written above that
    first_row: int  # of data
    first_cells: Row  # all those of the first few hundred rows of data
    kinds: list[Kind]  # what each column mostly holds
    names: Row
    units: Row
    codes: Row  # another row of names, such as tag codes under descriptions
    above: Row  # the row over the names, which in side-by-side blocks may hold the tags
    day: str  # the date in the sheet's name or title, if its rows have only times of day

    @property
    def title(self) -> str:
        """The last words above the names, without a label such as "Tag:"."""
        last_cell = next(filter(None, reversed(self.above)), "")
        return last_cell.rpartition(": ")[2]

    @property
    def listing(self) -> str:
        """The first headings, for a message."""
        named = [repr(name) for name in self.names if name]
        shown = ", ".join(named[:MAX_LISTED_HEADINGS]) + (" and more" if len(named) > MAX_LISTED_HEADINGS else "")
        return shown or f"{len(self.names)} columns without headings"

    def find(self, wanted: Iterable[str]) -> list[int]:
        """Give the columns that options name, by a heading or by a number from 1. A heading may be on several."""
        columns = []
        for name in wanted:
            heading = find_name(name, list(dict.fromkeys(self.names)))
            if heading:
                columns += [column for column, other in enumerate(self.names) if other == heading]
            elif name.isdecimal() and 0 < int(name) <= len(self.names):
                columns.append(int(name) - 1)
        return columns

    def columns(self, *kinds: Kind) -> list[int]:
        """Give the columns that mostly hold one of these kinds."""
        return [column for column, kind in enumerate(self.kinds) if kind in kinds]


def find_layout(sheet: Sheet, heading_row: int | None = None) -> Layout:
    """Work out a sheet's layout, or raise `NoTable`. A `heading_row` counts from 1, and 0 says that there is none."""
    excerpt = rows_around_start(sheet, heading_row)
    width = max((len(row.cells) for row in excerpt), default=0)
    if width > MAX_COLUMNS:
        raise InputError(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}; export fewer tags")
    rows = [[*row.cells, *[""] * (width - len(row.cells))] for row in excerpt]
    cell_kinds = [kinds_of(row, width) for row in rows]
    column_kinds = _column_kinds(cell_kinds)
    data_rows = [row for row, kinds in enumerate(cell_kinds) if is_data(kinds, column_kinds)]
    if heading_row:
        data_rows = [row for row in data_rows if row]
    if not data_rows:
        raise NoTable

    heading_rows = [] if heading_row == 0 else _heading_rows(excerpt, rows, column_kinds, data_rows)
    if heading_row:
        heading_rows = sorted({0, *heading_rows})
    first_row = _first_data_row(data_rows, heading_rows)
    heading_rows = [row for row in heading_rows if row < first_row]
    headings = read_headings(rows[:first_row], heading_rows, column_kinds, is_first_named=bool(heading_row))
    if headings.name_row is not None and not heading_row:
        _check_names(excerpt[headings.name_row], first_row - headings.name_row, column_kinds, sheet.separator)
    top_row = excerpt[min(headings.rows, default=first_row)].number
    has_only_clocks = Kind.CLOCK in column_kinds and Kind.STAMP not in column_kinds
    return Layout(
        top_row=top_row,
        has_preamble=next(sheet.rows()).number < top_row,
        first_row=excerpt[first_row].number,
        first_cells=[cell for row in rows[first_row:] for cell in row],
        kinds=column_kinds,
        names=headings.names,
        units=headings.units,
        codes=headings.codes,
        above=headings.above,
        day=named_day(sheet.name, rows[:first_row]) if has_only_clocks else "",
    )


def _check_names(names: SheetRow, rows_to_data: int, column_kinds: Sequence[Kind], separator: str | None) -> None:
    """Refuse names that end elsewhere than the data does, if they may be a line of settings or be split by spaces."""
    last_name = max(column for column, cell in enumerate(names.cells) if cell)
    last_column = used_columns(column_kinds)[-1]
    stamp_columns = [column for column, kind in enumerate(column_kinds) if kind is Kind.STAMP]
    heads_time = any(TIME.match(cell) for column, cell in enumerate(names.cells) if column in stamp_columns)
    may_be_settings = len(stamp_columns) == 1 and rows_to_data > MAX_HEADING_ROWS and not heads_time
    if (may_be_settings and last_name != last_column) or (separator == " " and last_name > last_column):
        raise InputError(
            f"the words on line {names.number + 1} do not line up with its columns; give --heading-row for the line "
            "that names them, or --heading-row 0 to number them"
        )


def _column_kinds(cell_kinds: Sequence[Sequence[Kind]]) -> list[Kind]:
    """Judge each column by the later half of the rows with a number or a stamp, as the earlier may be a preamble."""
    filled = [kinds for kinds in cell_kinds if has_figures(kinds)]
    if not filled:
        raise NoTable
    dated = [kinds for kinds in filled if Kind.STAMP in kinds or Kind.CLOCK in kinds]
    if len(dated) >= MIN_RUN and 2 * len(dated) > len(filled):  # A short table may have a long footer of totals.
        filled = dated
    later = filled[len(filled) // 2 :]
    column_kinds = [usual_kind(later, column) for column in range(len(filled[0]))]
    if Kind.STAMP not in column_kinds:
        return column_kinds
    # A block of a few rows beside a long one is over before the later rows begin.
    stamped = [kinds for kinds in filled if is_data(kinds, column_kinds)]
    return [usual_kind(stamped, column) if kind is Kind.EMPTY else kind for column, kind in enumerate(column_kinds)]


def _heading_rows(
    excerpt: Sequence[SheetRow], rows: Sequence[Row], column_kinds: Sequence[Kind], data_rows: Sequence[int]
) -> list[int]:
    """Find the rows, above the middle of the data, that are not data and fill enough columns to head them."""
    used = used_columns(column_kinds)
    stamp_columns = column_kinds.count(Kind.STAMP)
    min_filled = min(MIN_HEADING_FILL * len(used), max(len(used) - 1, 1))
    if stamp_columns > 1:  # each side-by-side block may be named by one cell
        min_filled = min(min_filled, stamp_columns)
    candidates = sorted(set(range(data_rows[len(data_rows) // 2])) - set(data_rows))
    headings = [row for row in candidates if sum(bool(rows[row][column]) for column in used) >= min_filled]
    # A row that is wider than the data heads some other table, or is prose in a sheet that is split by spaces.
    data_width = max(len(excerpt[row].cells) for row in data_rows[len(data_rows) // 2 :])
    fitting = [row for row in headings if sum(map(bool, rows[row])) <= data_width + 1]
    if stamp_columns:
        return fitting or headings
    headings = fitting
    return [] if headings and _is_prose(excerpt, headings, data_rows) else headings


def _is_prose(excerpt: Sequence[SheetRow], heading_rows: Sequence[int], data_rows: Sequence[int]) -> bool:
    """Words that only happen to be as many as the columns stand apart from the data, as names do not."""
    first_row = _first_data_row(data_rows, heading_rows)
    last_heading = max(row for row in heading_rows if row < first_row)
    return excerpt[first_row].number - excerpt[last_heading].number > MAX_HEADING_DISTANCE


def _first_data_row(data_rows: Sequence[int], heading_rows: Sequence[int]) -> int:
    """Give the first row of data below the first heading. What looks like data above that is part of a preamble."""
    return next(row for row in data_rows if not heading_rows or row > heading_rows[0])
