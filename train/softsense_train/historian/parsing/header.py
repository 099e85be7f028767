"""Where the names, units, stamps and data lie in a sheet, judged from the rows around the table's start."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from softsense.errors import InputError
from softsense.tag_names import find_name
from softsense.text.table import FORMULA_STARTS
from softsense_train.historian.formats.sheet import MAX_COLUMNS, Sheet, SheetRow
from softsense_train.historian.parsing.body import rows_around_start
from softsense_train.historian.parsing.headings import TIME
from softsense_train.historian.parsing.kinds import Kind, has_figures, is_data, kind_of, kinds_of, usual_kind

MIN_HEADING_FILL = 0.6  # a heading fills this share of the columns; a title or a note does not
MAX_HEADING_DISTANCE = 2  # rows from the last heading down to the data; words that stand further off are prose
MAX_LISTED_HEADINGS = 12  # keeps a message short
MAX_UNIT_LENGTH = 12  # characters; longer text is a name or a description

_BRACKETED_UNIT = re.compile(rf"[\[(（]([^\[\]()（）]{{1,{MAX_UNIT_LENGTH}}})[\])）]$")

Row = list[str]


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
    headings = _read_headings(rows, [rows[row] for row in heading_rows], column_kinds, is_first_named=bool(heading_row))
    used_rows = [row for row in heading_rows if rows[row] is headings.name_row or rows[row] is headings.codes]
    top_row = excerpt[min(used_rows, default=first_row)].number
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
    )


def _column_kinds(cell_kinds: Sequence[Sequence[Kind]]) -> list[Kind]:
    """Judge each column by the later half of the rows with a number or a stamp, as the earlier may be a preamble."""
    filled = [kinds for kinds in cell_kinds if has_figures(kinds)]
    if not filled:
        raise NoTable
    later = filled[len(filled) // 2 :]
    column_kinds = [usual_kind(later, column) for column in range(len(filled[0]))]
    if Kind.STAMP not in column_kinds:
        return column_kinds
    # A block of a few rows beside a long one is over before the later rows begin.
    stamped = [kinds for kinds in filled if is_data(kinds, column_kinds)]
    return [usual_kind(stamped, column) if kind is Kind.EMPTY else kind for column, kind in enumerate(column_kinds)]


def _used_columns(column_kinds: Sequence[Kind]) -> list[int]:
    return [column for column, kind in enumerate(column_kinds) if kind is not Kind.EMPTY]


def _heading_rows(
    excerpt: Sequence[SheetRow], rows: Sequence[Row], column_kinds: Sequence[Kind], data_rows: Sequence[int]
) -> list[int]:
    """Find the rows, above the middle of the data, that are not data and fill enough columns to head them."""
    used = _used_columns(column_kinds)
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


class _Distinctness(NamedTuple):
    """How well a row tells the columns apart. More is better."""

    score: int  # how many different cells it has, with words counted twice
    words: int  # how many of them are words
    heads_time: bool  # whether it has a word such as "Time" over the stamps


class _Headings(NamedTuple):
    name_row: Row  # as it stands in the sheet
    names: Row
    units: Row
    codes: Row
    above: Row


def _read_headings(
    rows: list[Row], headings: list[Row], column_kinds: list[Kind], *, is_first_named: bool
) -> _Headings:
    """Decide which of the `headings`, the rows that head the data, hold the names, the units and the codes."""
    blank = [""] * len(column_kinds)
    if not headings:
        return _Headings(name_row=blank, names=blank, units=blank, codes=blank, above=blank)
    used = _used_columns(column_kinds)
    # The names are the row that best tells the columns apart. Words beat numbers, and an upper row beats a lower one.
    # Of rows that do so equally, one that heads the stamps as a time is the real heading, and not a preamble's.
    name_row = headings[0] if is_first_named else max(headings, key=lambda row: _distinctness(row, column_kinds))
    below = headings[headings.index(name_row) + 1 :]
    unit_row = next((row for row in below if _is_units(row, used)), blank)
    others = [
        row
        for row in headings
        if row is not name_row and row is not unit_row and _distinctness(row, column_kinds).score
    ]
    code_row = next(
        (row for row in others if _distinctness(row, column_kinds).words >= MIN_HEADING_FILL * len(used)), blank
    )
    above = next((row for row in reversed(rows[: rows.index(name_row)]) if any(row)), blank)

    names = []
    units = []
    for column in range(len(column_kinds)):
        # A column that the names leave blank, as they often do the time's, takes its name from any other heading.
        heading = next((row[column] for row in (name_row, *others) if row[column]), "")
        names.append(_as_name(heading))
        units.append(_bare_unit(unit_row[column]) or _unit_in_name(heading))
    return _Headings(name_row=name_row, names=names, units=units, codes=code_row, above=above)


def _distinctness(row: Row, column_kinds: Sequence[Kind]) -> _Distinctness:
    names = {row[column] for column in _used_columns(column_kinds)} - {""}
    if any(name.endswith(":") for name in names):  # a label and its value, such as "Number of Values:" and 12
        return _Distinctness(score=0, words=0, heads_time=False)
    words = sum(kind_of(name) is Kind.TEXT for name in names)
    heads_time = any(kind is Kind.STAMP and TIME.match(cell) for cell, kind in zip(row, column_kinds, strict=True))
    return _Distinctness(score=len(names) + words, words=words, heads_time=heads_time)


def _is_units(row: Row, used: Sequence[int]) -> bool:
    """Whether most of a row's cells look like units. The first column is ignored, as it is usually the time's."""
    cells = [row[column] for column in used[1:] if row[column]]
    return bool(cells) and sum(map(_looks_like_unit, cells)) >= MIN_HEADING_FILL * len(cells)


def _looks_like_unit(cell: str) -> bool:
    """A unit is a short word. Two digits in a row, or an underscore, mark a tag's code instead."""
    return len(cell) <= MAX_UNIT_LENGTH and not re.search(r"\d\d|_", cell) and kind_of(cell) is Kind.TEXT


def _as_name(heading: str) -> str:
    """Put a heading on one line, and drop the apostrophe that keeps a spreadsheet from taking it for a formula."""
    name = " ".join(heading.splitlines())
    if name.startswith("'") and name[1:].startswith(FORMULA_STARTS):
        return name[1:]
    return name


def _unit_in_name(heading: str) -> str:
    """Give a unit in brackets at the end. It also stays in the name, as it may be all that tells two tags apart."""
    match = _BRACKETED_UNIT.search(heading)
    return match[1] if match else ""


def _bare_unit(cell: str) -> str:
    """Drop the brackets around a unit. A dash means that there is none."""
    return re.sub(r"^[\[(](.*)[\])]$|^-$", lambda match: match[1] or "", cell)
