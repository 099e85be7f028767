"""What each column of a sheet is for, by its heading and its content: stamps, tag names, values, quality or units."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import Kind
from softsense_train.historian.parsing.quality import is_quality_words

MAX_LONG_TABLE_COLUMNS = 12  # a wider table has a column for each tag, unless a heading such as "Tag" says otherwise
# A column is part of a key if it multiplies the distinct rows by more than this. Two assets would double them.
MIN_KEY_GAIN = 1.4


def _heading(words: str) -> re.Pattern[str]:
    """Match a heading that is one of these words, but for a vendor's prefix before it and a unit or zone after it."""
    return re.compile(rf"(?i)(?:_|\w+[._])?(?:{words})\s*(?:[\[(（].*|utc|local)?$")


TIME = _heading(r"date|time|date.?time|(?:time|t).?(?:stamp|string)|ts|时间|日期|时间戳|zeit|zeitstempel|datum|fecha")
TAG = _heading(
    r"tag.?(?:name|id|path)?|(?:var|point|item|signal|sensor|variable|parameter|channel|node).?(?:name|id)?"
    r"|name|id|field|测点(?:名称?|编号)?|点名|位号|标签名?"
)
VALUE = _heading(r"(?:var|y.?|raw.?|float)?value|val|reading|result|average|avg|数?值|测量值|wert|valor")
_QUALITY_WORDS = (
    r"(?:opc.?)?quality.?(?:code|detail)?|validity|valid|q?status.?(?:code)?|confidence|质量码?|状态|qualität"
)
QUALITY = _heading(_QUALITY_WORDS)
UNIT = _heading(r"(?:eng.?)?units?|uom|单位|einheit")
BARE_VALUE = re.compile(r"(?i)(?:value|val|数?值|wert|valor)(?:\s*[\[(].*)?")  # a heading that names no tag


class Roles:
    """Answers what a sheet's columns are for. `default_tag` names a lone column that is headed only "Value"."""

    def __init__(self, columns: Columns, default_tag: str) -> None:
        self._columns = columns
        self._layout = columns.layout
        self._default_tag = default_tag

    def headed(self, pattern: re.Pattern[str]) -> list[int]:
        """Give the columns whose heading matches a pattern, such as `TIME`."""
        return [column for column, name in enumerate(self._layout.names) if pattern.match(name)]

    def stamp_columns(self) -> dict[int, Floats]:
        """Give the columns that each begin a block, with their (rows,) stamps as written.

        A column of stamps with no values after it, such as the start of a mean's span, begins no block.
        """
        kinds = self._layout.kinds
        headed = self.headed(TIME)
        candidates = self._layout.columns(Kind.STAMP) or headed
        starts = [
            column
            for column, following in pairwise([*candidates, len(kinds)])
            if {Kind.NUMBER, Kind.TEXT} & set(kinds[column + 1 : following])
        ]
        if len(starts) < 2 or kinds[candidates[0]] is not Kind.STAMP:
            # There is one block. Prefer the column that has values after it, and then one with a heading like "Time".
            starts = sorted(candidates, key=lambda column: (column not in starts, column not in headed))[:1]
        stamps_by_column = {column: self._columns.stamps(column) for column in starts}
        return {column: stamps for column, stamps in stamps_by_column.items() if stamps is not None}

    def key_columns(self, time_column: int, stamps: Floats) -> list[int]:
        """Give the columns that together name each row's tag, or none if the table has a column for each tag."""
        units = self.headed(UNIT)
        has_value_heading = bool(self.headed(VALUE))
        taken = {time_column, *self.headed(QUALITY), *units, *self.headed(VALUE)}
        texts = [column for column in self._layout.columns(Kind.TEXT) if column not in taken and self._is_words(column)]
        headed = [column for column in self.headed(TAG) if column not in taken]
        if not has_value_heading:
            headed = [column for column in headed if column in texts]
        if not headed and not (texts and len(self._layout.kinds) <= MAX_LONG_TABLE_COLUMNS):
            return []

        cells = pl.DataFrame({str(column): self._columns.text(column) for column in {*headed, *texts, *units}})
        cells = cells.with_columns(time=stamps)
        keys = [column for column in headed if column in texts or _repeats_itself(cells[str(column)])][-1:]
        if not keys and (has_value_heading or not any(self._layout.names)):
            keys = [column for column in texts if not is_quality_words(cells[str(column)])][:1]
        for column in [*headed, *texts, *units]:
            if _extends_key(cells, keys, column):
                keys.append(column)
        return sorted(keys)

    def holds_values(self, column: int, stamp_columns: Collection[int]) -> bool:
        """Whether a column holds a tag's values, in a table with a column for each tag."""
        name = self._layout.names[column]
        holds_times = column in stamp_columns or (TIME.match(name) and self._columns.stamps(column) is not None)
        if holds_times or self.is_quality(column):
            return False
        if name:
            return True
        follows_block_stamps = len(stamp_columns) > 1 and column - 1 in stamp_columns
        return self._layout.kinds[column] is Kind.NUMBER and (follows_block_stamps or not any(self._layout.names))

    def is_quality(self, column: int) -> bool:
        """Whether a column rates the one before it."""
        if column == 0:
            return False
        if self._layout.kinds[column] is Kind.TEXT and self._layout.kinds[column - 1] is Kind.NUMBER:
            return is_quality_words(self._columns.text(column))
        name = self._layout.names[column]
        name_before = self._layout.names[column - 1]
        # Where it holds numbers, a "status" may be a tag itself, such as a pump's.
        if _is_quality_heading_of(name, name_before) and "status" not in name.lower():
            return True
        if not re.fullmatch(f"(?i){_QUALITY_WORDS}", name):
            return False
        return bool(VALUE.match(name_before)) or self._layout.names.count(name) > 1

    def tag_names(self, value_columns: Sequence[int], stamp_columns: Collection[int]) -> dict[int, str]:
        """Name the tag in each column of values."""
        is_lone = len(value_columns) == 1
        names = {column: self._tag_name(column, stamp_columns, is_lone=is_lone) for column in value_columns}
        uses = Counter(names.values())
        for column, name in names.items():
            if uses[name] > 1:  # a name that heads several columns belongs to none of them
                suffix = self._layout.codes[column] or f"column {column + 1}"
                names[column] = f"{name} ({suffix})"
        return names

    def _tag_name(self, column: int, stamp_columns: Collection[int], *, is_lone: bool) -> str:
        """Give the heading. If that names no tag, look in the cells nearby, and at last use the column's number."""
        names = self._layout.names
        heading = names[column]
        if heading and not BARE_VALUE.fullmatch(heading):
            return heading
        candidates = []
        if len(stamp_columns) > 1:
            if column - 1 in stamp_columns and not TIME.match(names[column - 1]):
                candidates.append(names[column - 1])
            candidates += [self._layout.above[column], self._layout.above[column - 1]]
        elif is_lone and heading:
            candidates.append(self._default_tag)
        return next(filter(None, [*candidates, heading]), str(column + 1))

    def _is_words(self, column: int) -> bool:
        return bool(np.isnan(self._columns.numbers(column)).all())


def _repeats_itself(cells: pl.Series) -> bool:
    """Whether each different cell occurs twice or more on average, as a tag's name does and a row's number does not."""
    return 2 * cells.n_unique() <= len(cells)


def _extends_key(cells: pl.DataFrame, keys: Sequence[int], column: int) -> bool:
    """Whether a column belongs to the tag's name because it tells apart rows that would collide, as an asset does."""
    rows_without = cells.n_unique(["time", *map(str, keys)])
    rows_with = cells.n_unique(["time", *map(str, {*keys, column})])
    return rows_with > MIN_KEY_GAIN * rows_without and _repeats_itself(cells[str(column)])


def _is_quality_heading_of(heading: str, value_heading: str) -> bool:
    """Whether a heading is like "FI101 Quality", for values that are headed "FI101" or "FI101 Value"."""
    tag = re.sub(r"(?i)\W*_?value$", "", value_heading)
    if not tag or not heading.startswith(tag):
        return False
    return bool(re.fullmatch(rf"(?i)[\W_]*(?:{_QUALITY_WORDS})", heading.removeprefix(tag)))
