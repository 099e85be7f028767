"""Where the names, units, stamps and data lie in a sheet, judged from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from softsense.errors import InputError
from softsense_train.historian.parsing.numbers import NUMBER
from softsense_train.historian.parsing.timestamps import CLOCK, STAMP
from softsense_train.historian.table import from_cell_text

# A row names the columns if it fills this share of them; a title or a note does not.
MIN_FILL = 0.6
LONGEST_UNIT = 12

_NUMBER = re.compile(NUMBER)


class NoTable(InputError):
    def __init__(self) -> None:
        super().__init__("it holds no rows of numbers; export it again")


class Kind(Enum):
    EMPTY = auto()
    NUMBER = auto()
    STAMP = auto()
    CLOCK = auto()
    TEXT = auto()


@dataclass(frozen=True)
class Layout:
    first_row: int  # of data
    kinds: list[Kind]  # what each column mostly holds
    names: list[str]
    units: list[str]
    codes: list[str]  # another row of names, such as tag codes under descriptions
    above: list[str]  # the row over the names, which in side-by-side blocks may hold the tags

    @property
    def title(self) -> str:
        """The last words above the names, without a label such as "Tag:"."""
        return next(filter(None, reversed(self.above)), "").rpartition(": ")[2]

    def columns(self, *kinds: Kind) -> list[int]:
        return [i for i, kind in enumerate(self.kinds) if kind in kinds]


def kind_of(cell: str) -> Kind:
    if not cell:
        return Kind.EMPTY
    if STAMP.match(cell):
        return Kind.CLOCK if cell.startswith("1899-12-3") else Kind.STAMP  # how a workbook stores a bare time
    if _NUMBER.match(cell):
        return Kind.NUMBER
    return Kind.CLOCK if CLOCK.match(cell) else Kind.TEXT


def find_layout(head: Sequence[Sequence[str]], width: int) -> Layout:
    rows = [[*row, *[""] * (width - len(row))] for row in head]
    cells = [[kind_of(cell) for cell in row] for row in rows]
    filled = [i for i, row in enumerate(cells) if Kind.NUMBER in row or Kind.STAMP in row]
    if not filled:
        raise NoTable
    later = filled[len(filled) // 2 :]
    kinds = [_usual([cells[i][column] for i in later]) for column in range(width)]
    # A block of a few rows beside a long one is over before the later rows begin.
    if Kind.STAMP in kinds:
        stamped = [i for i in filled if _is_data(cells[i], kinds)]
        kinds = [
            _usual([cells[i][column] for i in stamped]) if kind is Kind.EMPTY else kind
            for column, kind in enumerate(kinds)
        ]
    used = [column for column, kind in enumerate(kinds) if kind is not Kind.EMPTY]
    data = [i for i in filled if _is_data(cells[i], kinds)]
    if not data:
        raise NoTable
    blocks = kinds.count(Kind.STAMP) if kinds.count(Kind.STAMP) > 1 else 0  # each may be named by one cell
    naming = [
        i
        for i in sorted(set(range(data[len(data) // 2])) - set(data))
        if sum(bool(rows[i][column]) for column in used)
        >= min(MIN_FILL * len(used), max(len(used) - 1, 1), blocks or width)
        and (Kind.STAMP in kinds or sum(map(bool, rows[i])) <= len(used) + 1)
    ]
    if Kind.STAMP not in kinds and naming and _is_prose(rows, naming, data):
        naming = []
    first_row = next(i for i in data if not naming or i > naming[0])
    header = [rows[i] for i in naming if i < first_row]
    # The names are the row that best tells the columns apart; words beat numbers, and an upper row a lower one.
    best = max(header, key=lambda row: _distinctness(row, used), default=[""] * width)
    blank, below = [""] * width, header[header.index(best) + 1 :] if header else []
    units = next((row for row in below if _is_units(row, used)), blank)
    others = [row for row in header if row is not best and row is not units and any(_distinctness(row, used))]
    codes = next((row for row in others if _distinctness(row, used)[1] >= MIN_FILL * len(used)), blank)
    above = next((row for row in reversed(rows[: rows.index(best)]) if any(row)), blank) if header else blank
    # A column that the names leave blank, as they often do the time's, takes its name from any other row.
    cells_named = [name or next((row[i] for row in others if row[i]), "") for i, name in enumerate(best)]
    names, own_units = zip(*(_name_and_unit(name) for name in cells_named), strict=True)
    return Layout(
        first_row, kinds, list(names), [a or b for a, b in zip(_bare(units), own_units, strict=True)], codes, above
    )


def _is_prose(rows: Sequence[Sequence[str]], naming: Sequence[int], data: Sequence[int]) -> bool:
    """Words that happen to be as many as the columns stand apart from the data, as names do not."""
    start = next(i for i in data if i > naming[0])
    return start - max(i for i in naming if i < start) > 2


def _name_and_unit(cell: str) -> tuple[str, str]:
    """A unit in brackets at the end is noted, but stays part of the name: it may be all that tells two tags apart."""
    unit = re.search(rf"[\[(（]([^\[\]()（）]{{1,{LONGEST_UNIT}}})[\])）]$", cell)
    return from_cell_text(" ".join(cell.splitlines())), unit[1] if unit else ""


def _usual(kinds: Sequence[Kind]) -> Kind:
    counts = Counter(kind for kind in kinds if kind is not Kind.EMPTY)
    return max(counts, key=lambda kind: (counts[kind], kind is not Kind.TEXT), default=Kind.EMPTY)


def _is_data(row: Sequence[Kind], kinds: Sequence[Kind]) -> bool:
    if Kind.STAMP in kinds:
        return any(own is Kind.STAMP and usual is Kind.STAMP for own, usual in zip(row, kinds, strict=True))
    numeric = [own for own, usual in zip(row, kinds, strict=True) if usual is Kind.NUMBER]
    return numeric.count(Kind.NUMBER) > max(numeric.count(Kind.TEXT), numeric.count(Kind.EMPTY)) and row[0] in (
        kinds[0],
        Kind.EMPTY,
    )


def _distinctness(row: Sequence[str], used: Sequence[int]) -> tuple[int, int]:
    names = {row[column] for column in used} - {""}
    words = sum(kind_of(name) is Kind.TEXT for name in names)
    labelled = any(name.endswith(":") for name in names)  # as in "Number of Values:", and then that number
    return (0, 0) if labelled else (len(names) + words, words)


def _is_units(row: Sequence[str], used: Sequence[int]) -> bool:
    cells = [row[column] for column in used[1:] if row[column]]
    unit_like = [
        cell
        for cell in cells
        if len(cell) <= LONGEST_UNIT and not re.search(r"\d\d|_", cell) and kind_of(cell) is Kind.TEXT
    ]
    return len(unit_like) >= MIN_FILL * len(cells) > 0


def _bare(units: Sequence[str]) -> list[str]:
    return [re.sub(r"^[\[(](.*)[\])]$|^-$", lambda match: match[1] or "", unit) for unit in units]
