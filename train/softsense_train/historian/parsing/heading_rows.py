"""Which of the rows that head a table hold its names, its units and its codes."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from softsense.text.table import FORMULA_STARTS
from softsense_train.historian.parsing.headings import BARE_VALUE, MENTIONS_TIME, TIME, UNIT
from softsense_train.historian.parsing.kinds import Kind, kind_of, used_columns

MIN_HEADING_FILL = 0.6  # a heading fills this share of the columns; a title or a note does not
MAX_UNIT_LENGTH = 12  # characters; longer text is a name or a description

_BRACKETED_UNIT = re.compile(rf"[\[(（]([^\[\]()（）]{{1,{MAX_UNIT_LENGTH}}})[\])）]$")

Row = list[str]


class _Distinctness(NamedTuple):
    """How well a row tells the columns apart. More is better."""

    score: int  # how many different cells it has, with words counted twice
    words: int  # how many of them are words
    heads_time: bool  # whether it has a word such as "Time" over the stamps


class Headings(NamedTuple):
    name_row: int | None
    rows: list[int]  # those that gave names or codes
    names: Row
    units: Row
    codes: Row
    above: Row


def read_headings(rows: list[Row], heading_rows: list[int], kinds: list[Kind], *, is_first_named: bool) -> Headings:
    """Read the `rows` above the data. The `heading_rows` among them fill enough columns to head it."""
    blank = [""] * len(kinds)
    if not heading_rows:
        return Headings(name_row=None, rows=[], names=blank, units=blank, codes=blank, above=blank)
    used = used_columns(kinds)
    # The names are the row that best tells the columns apart. Words beat numbers, and an upper row beats a lower one.
    # Of rows that do so equally, one that heads the stamps as a time is the real heading, and not a preamble's.
    name_row = heading_rows[0] if is_first_named else max(heading_rows, key=lambda row: _distinctness(rows[row], kinds))
    name_rows, name_cells = _with_groups(rows, name_row, kinds)
    is_shifted = _lacks_clock_heading(name_cells, kinds)

    others = [row for row in heading_rows if row not in name_rows]
    labelled = [row for row in others if _is_labelled_units(rows[row])]
    unit_rows = (labelled or [row for row in others if row > name_row and _is_units(rows[row], used)])[:1]
    others = [row for row in others if row not in unit_rows and _distinctness(rows[row], kinds).score]
    code_rows = [row for row in others if _distinctness(rows[row], kinds).words >= MIN_HEADING_FILL * len(used)][:1]
    unit_cells = rows[unit_rows[0]] if unit_rows else blank
    if is_shifted:
        name_cells = _with_clock_column(name_cells, kinds)
        unit_cells = _with_clock_column(unit_cells, kinds)

    # A column that the names leave blank, as they often do the time's, takes its name from any other heading.
    name_sources = [name_cells, *(rows[row] for row in others)]
    headings = [next(filter(None, cells), "") for cells in zip(*name_sources, strict=True)]
    return Headings(
        name_row=name_row,
        rows=[*name_rows, *code_rows],
        names=list(map(_as_name, headings)),
        units=[_bare_unit(unit) or _unit_in_name(heading) for unit, heading in zip(unit_cells, headings, strict=True)],
        codes=rows[code_rows[0]] if code_rows else blank,
        above=rows[name_rows[0] - 1] if name_rows[0] else blank,
    )


def _with_groups(rows: Sequence[Row], name_row: int, kinds: Sequence[Kind]) -> tuple[list[int], Row]:
    """Give the rows that name the columns, and the names. A merged "Boiler 1" over "load" gives "Boiler 1 load"."""
    columns = [column for column in used_columns(kinds) if kinds[column] not in (Kind.STAMP, Kind.CLOCK)]
    if kinds.count(Kind.STAMP) > 1 or _are_distinct(rows[name_row], columns):
        return [name_row], rows[name_row]
    without_units = [row for row, cells in enumerate(rows) if row == name_row or not _is_labelled_units(cells)]
    for upper, lower in pairwise(without_units):
        if name_row in (upper, lower) and _heads_groups(rows[upper], rows[lower], columns):
            names = _joined(rows[upper], rows[lower], columns)
            if _are_distinct(names, columns):
                return [upper, lower], names
    return [name_row], rows[name_row]


def _are_distinct(row: Row, columns: Sequence[int]) -> bool:
    return len({row[column] for column in columns} - {""}) == len(columns)


def _heads_groups(upper: Row, lower: Row, columns: Sequence[int]) -> bool:
    """A group's name stands over its first column. The others have blanks or repeats there, and words below."""
    blanks = [column for column in columns if not upper[column]]
    if not blanks:
        return not _are_distinct(upper, columns) and not _are_distinct(lower, columns)
    return len(blanks) < len(columns) and all(kind_of(lower[column]) is Kind.TEXT for column in blanks)


def _joined(upper: Row, lower: Row, columns: Sequence[int]) -> Row:
    names = [cell or below for cell, below in zip(upper, lower, strict=True)]
    groups: Row = []
    for column in columns:
        groups.append(upper[column] or (groups[-1] if groups else ""))
    for column, group in zip(columns, groups, strict=True):
        is_enough = group and (groups.count(group) == 1 or BARE_VALUE.fullmatch(lower[column]))
        names[column] = group if is_enough else f"{group} {lower[column]}".strip()
    return names


def _lacks_clock_heading(names: Row, kinds: Sequence[Kind]) -> bool:
    """A stamp that the separator has cut into a date and a time of day has one heading for the two."""
    if Kind.CLOCK not in kinds or Kind.STAMP not in kinds or any(names[used_columns(kinds)[-1] :]):
        return False
    over_clock = names[kinds.index(Kind.CLOCK)]
    return bool(over_clock) and not MENTIONS_TIME.search(over_clock)


def _with_clock_column(row: Row, kinds: Sequence[Kind]) -> Row:
    clock = kinds.index(Kind.CLOCK)
    return [*row[:clock], "", *row[clock:-1]]


def _distinctness(row: Row, column_kinds: Sequence[Kind]) -> _Distinctness:
    names = {row[column] for column in used_columns(column_kinds)} - {""}
    if any(name.endswith(":") for name in names):  # a label and its value, such as "Number of Values:" and 12
        return _Distinctness(score=0, words=0, heads_time=False)
    words = sum(kind_of(name) is Kind.TEXT for name in names)
    heads_time = any(kind is Kind.STAMP and TIME.match(cell) for cell, kind in zip(row, column_kinds, strict=True))
    return _Distinctness(score=len(names) + words, words=words, heads_time=heads_time)


def _is_labelled_units(row: Row) -> bool:
    return bool(UNIT.match(row[0]))


def _is_units(row: Row, used: Sequence[int]) -> bool:
    """Whether most of a row's cells look like units. The first column is ignored, as it is usually the time's."""
    cells = [row[column] for column in used[1:] if row[column]]
    return bool(cells) and sum(map(_looks_like_unit, cells)) >= MIN_HEADING_FILL * len(cells)


def _looks_like_unit(cell: str) -> bool:
    """A unit is a short word. Two digits in a row, or an underscore, mark a tag's code instead."""
    is_short = all(len(part) <= MAX_UNIT_LENGTH for part in cell.split("/"))
    return is_short and not re.search(r"\d\d|_", cell) and kind_of(cell) is Kind.TEXT


def _as_name(heading: str) -> str:
    """Put a heading on one line, and drop the apostrophe that keeps a spreadsheet from taking it for a formula."""
    name = " ".join(heading.splitlines()).removesuffix(";")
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
