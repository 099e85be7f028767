"""Where the names, units, stamps and data lie in a sheet, judged from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from softsense.errors import InputError
from softsense.text.table import FORMULA_STARTS
from softsense_train.historian.parsing.numbers import NUMBER
from softsense_train.historian.parsing.timestamps import CLOCK, STAMP

MIN_HEADING_FILL = 0.6  # a heading fills this share of the columns; a title or a note does not
MAX_HEADING_DISTANCE = 2  # rows from the last heading down to the data; words that stand further off are prose
MAX_UNIT_LENGTH = 12  # characters; longer text is a name or a description
WORKBOOK_DAY_ZERO = "1899-12-3"  # a workbook stores a bare time of day on the 30th or 31st of that month

_NUMBER = re.compile(NUMBER)
_BRACKETED_UNIT = re.compile(rf"[\[(（]([^\[\]()（）]{{1,{MAX_UNIT_LENGTH}}})[\])）]$")

Row = list[str]


class NoTable(InputError):
    """A sheet has no rows of data. That is no fault in a workbook's cover sheet, so callers can tell it apart."""

    def __init__(self) -> None:
        super().__init__("it holds no rows of numbers; export it again")


class Kind(Enum):
    """What a cell holds."""

    EMPTY = auto()
    NUMBER = auto()
    STAMP = auto()  # a date, with or without a time of day
    CLOCK = auto()  # a time of day alone
    TEXT = auto()


@dataclass(frozen=True)
class Layout:
    """Where a sheet's data begins and what heads it. Each list has an item for every column, which may be empty."""

    first_row: int  # of data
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

    def columns(self, *kinds: Kind) -> list[int]:
        """Give the columns that mostly hold one of these kinds."""
        return [column for column, kind in enumerate(self.kinds) if kind in kinds]


def find_layout(head: Sequence[Sequence[str]], width: int) -> Layout:
    """Work out the layout from a sheet's first rows. Raise `NoTable` if none of them is a row of data."""
    rows = [[*row, *[""] * (width - len(row))] for row in head]
    cell_kinds = [[kind_of(cell) for cell in row] for row in rows]
    column_kinds = _column_kinds(cell_kinds)
    data_rows = [row for row, kinds in enumerate(cell_kinds) if _is_data(kinds, column_kinds)]
    if not data_rows:
        raise NoTable
    heading_rows = _heading_rows(rows, column_kinds, data_rows)
    first_row = _first_data_row(data_rows, heading_rows)
    return _read_headings(rows, [rows[row] for row in heading_rows if row < first_row], first_row, column_kinds)


def kind_of(cell: str) -> Kind:
    if not cell:
        return Kind.EMPTY
    if STAMP.match(cell):
        return Kind.CLOCK if cell.startswith(WORKBOOK_DAY_ZERO) else Kind.STAMP
    if _NUMBER.match(cell):
        return Kind.NUMBER
    return Kind.CLOCK if CLOCK.match(cell) else Kind.TEXT


def _column_kinds(cell_kinds: Sequence[Sequence[Kind]]) -> list[Kind]:
    """Judge each column by the later half of the rows with a number or a stamp, as the earlier may be a preamble."""
    filled = [kinds for kinds in cell_kinds if Kind.NUMBER in kinds or Kind.STAMP in kinds]
    if not filled:
        raise NoTable
    later = filled[len(filled) // 2 :]
    column_kinds = [_usual_kind(later, column) for column in range(len(filled[0]))]
    if Kind.STAMP not in column_kinds:
        return column_kinds
    # A block of a few rows beside a long one is over before the later rows begin.
    stamped = [kinds for kinds in filled if _is_data(kinds, column_kinds)]
    return [_usual_kind(stamped, column) if kind is Kind.EMPTY else kind for column, kind in enumerate(column_kinds)]


def _usual_kind(cell_kinds: Sequence[Sequence[Kind]], column: int) -> Kind:
    """Give the commonest kind among a column's filled cells. Text loses a tie, as it may stand for a bad value."""
    counts = Counter(kinds[column] for kinds in cell_kinds if kinds[column] is not Kind.EMPTY)
    return max(counts, key=lambda kind: (counts[kind], kind is not Kind.TEXT), default=Kind.EMPTY)


def _is_data(row_kinds: Sequence[Kind], column_kinds: Sequence[Kind]) -> bool:
    """Whether a row has a stamp where stamps belong or, in a sheet without stamps, mostly numbers where they belong."""
    pairs = list(zip(row_kinds, column_kinds, strict=True))
    if Kind.STAMP in column_kinds:
        return (Kind.STAMP, Kind.STAMP) in pairs
    numeric = [kind for kind, usual in pairs if usual is Kind.NUMBER]
    mostly_numbers = numeric.count(Kind.NUMBER) > max(numeric.count(Kind.TEXT), numeric.count(Kind.EMPTY))
    return mostly_numbers and row_kinds[0] in (column_kinds[0], Kind.EMPTY)


def _used_columns(column_kinds: Sequence[Kind]) -> list[int]:
    return [column for column, kind in enumerate(column_kinds) if kind is not Kind.EMPTY]


def _heading_rows(rows: Sequence[Row], column_kinds: Sequence[Kind], data_rows: Sequence[int]) -> list[int]:
    """Find the rows, above the middle of the data, that are not data and fill enough columns to head them."""
    used = _used_columns(column_kinds)
    stamp_columns = column_kinds.count(Kind.STAMP)
    min_filled = min(MIN_HEADING_FILL * len(used), max(len(used) - 1, 1))
    if stamp_columns > 1:  # each side-by-side block may be named by one cell
        min_filled = min(min_filled, stamp_columns)
    candidates = sorted(set(range(data_rows[len(data_rows) // 2])) - set(data_rows))
    headings = [row for row in candidates if sum(bool(rows[row][column]) for column in used) >= min_filled]
    if stamp_columns:
        return headings
    # A sheet without stamps may be split by spaces, and then each line of prose has many cells too.
    headings = [row for row in headings if sum(map(bool, rows[row])) <= len(used) + 1]
    return [] if headings and _is_prose(headings, data_rows) else headings


def _is_prose(heading_rows: Sequence[int], data_rows: Sequence[int]) -> bool:
    """Words that only happen to be as many as the columns stand apart from the data, as names do not."""
    first_row = _first_data_row(data_rows, heading_rows)
    return first_row - max(row for row in heading_rows if row < first_row) > MAX_HEADING_DISTANCE


def _first_data_row(data_rows: Sequence[int], heading_rows: Sequence[int]) -> int:
    """Give the first row of data below the first heading. What looks like data above that is part of a preamble."""
    return next(row for row in data_rows if not heading_rows or row > heading_rows[0])


class _Distinctness(NamedTuple):
    """How well a row tells the columns apart. More is better."""

    score: int  # how many different cells it has, with words counted twice
    words: int  # how many of them are words


def _read_headings(rows: list[Row], headings: list[Row], first_row: int, column_kinds: list[Kind]) -> Layout:
    """Decide which of the `headings`, the rows that head the data, hold the names, the units and the codes."""
    blank = [""] * len(column_kinds)
    if not headings:
        return Layout(first_row=first_row, kinds=column_kinds, names=blank, units=blank, codes=blank, above=blank)
    used = _used_columns(column_kinds)
    # The names are the row that best tells the columns apart. Words beat numbers, and an upper row beats a lower one.
    name_row = max(headings, key=lambda row: _distinctness(row, used))
    below = headings[headings.index(name_row) + 1 :]
    unit_row = next((row for row in below if _is_units(row, used)), blank)
    others = [row for row in headings if row is not name_row and row is not unit_row and _distinctness(row, used).score]
    code_row = next((row for row in others if _distinctness(row, used).words >= MIN_HEADING_FILL * len(used)), blank)
    above = next((row for row in reversed(rows[: rows.index(name_row)]) if any(row)), blank)

    names = []
    units = []
    for column in range(len(column_kinds)):
        # A column that the names leave blank, as they often do the time's, takes its name from any other heading.
        heading = next((row[column] for row in (name_row, *others) if row[column]), "")
        names.append(_as_name(heading))
        units.append(_bare_unit(unit_row[column]) or _unit_in_name(heading))
    return Layout(first_row=first_row, kinds=column_kinds, names=names, units=units, codes=code_row, above=above)


def _distinctness(row: Row, used: Sequence[int]) -> _Distinctness:
    names = {row[column] for column in used} - {""}
    if any(name.endswith(":") for name in names):  # a label and its value, such as "Number of Values:" and 12
        return _Distinctness(score=0, words=0)
    words = sum(kind_of(name) is Kind.TEXT for name in names)
    return _Distinctness(score=len(names) + words, words=words)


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
