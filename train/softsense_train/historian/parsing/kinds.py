"""What a cell holds, and what a column mostly holds."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from softsense_train.historian.parsing.numbers import LEDGER_NEGATIVE, NUMBER
from softsense_train.historian.parsing.stamp_spellings import is_clock, is_stamp

WORKBOOK_DAY_ZERO = "1899-12-3"  # a workbook stores a bare time of day on the 30th or 31st of that month
WORKBOOK_DAY_END = "1900-01-01 00:00:00"  # and 24:00 as this

_NUMBER = re.compile(f"{NUMBER}|{LEDGER_NEGATIVE}")
_PLAIN_NUMBER = re.compile(r"-?\d{1,9}(?:[.,]\d+)?")  # Most cells are such, and are too short for a compact stamp.


class Kind(Enum):
    """What a cell holds."""

    EMPTY = auto()
    NUMBER = auto()
    STAMP = auto()  # a date, with or without a time of day
    CLOCK = auto()  # a time of day alone
    TEXT = auto()


def kind_of(cell: str) -> Kind:
    return Kind.NUMBER if _PLAIN_NUMBER.fullmatch(cell) else _kind_of_other(cell)


@lru_cache(maxsize=2**12)  # Names and statuses come again in row after row.
def _kind_of_other(cell: str) -> Kind:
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


def used_columns(column_kinds: Sequence[Kind]) -> list[int]:
    return [column for column, kind in enumerate(column_kinds) if kind is not Kind.EMPTY]


def usual_kind(cell_kinds: Sequence[Sequence[Kind]], column: int) -> Kind:
    """Give the commonest kind among a column's filled cells. Text loses a tie, as it may stand for a bad value."""
    cells = [kinds[column] for kinds in cell_kinds]
    filled = sorted((kind for kind in Kind if kind is not Kind.EMPTY and kind in cells), key=cells.index)
    return max(filled, key=lambda kind: (cells.count(kind), kind is not Kind.TEXT), default=Kind.EMPTY)


def is_data(row_kinds: Sequence[Kind], column_kinds: Sequence[Kind]) -> bool:
    """Whether a row has a stamp where stamps belong or, in a sheet without stamps, mostly numbers where they belong."""
    pairs = zip(row_kinds, column_kinds, strict=True)
    if Kind.STAMP in column_kinds:
        return (Kind.STAMP, Kind.STAMP) in pairs
    numeric = [kind for kind, usual in pairs if usual is Kind.NUMBER]
    mostly_numbers = numeric.count(Kind.NUMBER) > max(numeric.count(Kind.TEXT), numeric.count(Kind.EMPTY))
    return mostly_numbers and row_kinds[0] in (column_kinds[0], Kind.EMPTY)
