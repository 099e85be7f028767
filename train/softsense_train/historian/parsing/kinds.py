"""What a cell holds, and what a column mostly holds."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto

from softsense_train.historian.parsing.numbers import NUMBER
from softsense_train.historian.parsing.stamp_spellings import is_clock, is_stamp

WORKBOOK_DAY_ZERO = "1899-12-3"  # a workbook stores a bare time of day on the 30th or 31st of that month

_NUMBER = re.compile(NUMBER)


class Kind(Enum):
    """What a cell holds."""

    EMPTY = auto()
    NUMBER = auto()
    STAMP = auto()  # a date, with or without a time of day
    CLOCK = auto()  # a time of day alone
    TEXT = auto()


def kind_of(cell: str) -> Kind:
    if not cell:
        return Kind.EMPTY
    is_number = bool(_NUMBER.match(cell.removeprefix("'")))
    if is_stamp(cell, is_number=is_number):
        return Kind.CLOCK if cell.startswith(WORKBOOK_DAY_ZERO) else Kind.STAMP
    if is_number:
        return Kind.NUMBER
    return Kind.CLOCK if is_clock(cell) else Kind.TEXT


def kinds_of(cells: Sequence[str], width: int) -> list[Kind]:
    """Give the kinds of a row's cells, for exactly `width` columns."""
    return [*map(kind_of, cells[:width]), *[Kind.EMPTY] * (width - len(cells))]


def has_figures(row_kinds: Sequence[Kind]) -> bool:
    return Kind.NUMBER in row_kinds or Kind.STAMP in row_kinds


def usual_kind(cell_kinds: Sequence[Sequence[Kind]], column: int) -> Kind:
    """Give the commonest kind among a column's filled cells. Text loses a tie, as it may stand for a bad value."""
    counts = Counter(kinds[column] for kinds in cell_kinds if kinds[column] is not Kind.EMPTY)
    return max(counts, key=lambda kind: (counts[kind], kind is not Kind.TEXT), default=Kind.EMPTY)


def is_data(row_kinds: Sequence[Kind], column_kinds: Sequence[Kind]) -> bool:
    """Whether a row has a stamp where stamps belong or, in a sheet without stamps, mostly numbers where they belong."""
    pairs = list(zip(row_kinds, column_kinds, strict=True))
    if Kind.STAMP in column_kinds:
        return (Kind.STAMP, Kind.STAMP) in pairs
    numeric = [kind for kind, usual in pairs if usual is Kind.NUMBER]
    mostly_numbers = numeric.count(Kind.NUMBER) > max(numeric.count(Kind.TEXT), numeric.count(Kind.EMPTY))
    return mostly_numbers and row_kinds[0] in (column_kinds[0], Kind.EMPTY)
