"""What each column of a sheet is for, by its heading and its content: stamps, tag names, values, quality or units."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import Kind
from softsense_train.historian.parsing.quality import is_quality_words

MAX_LONG_COLUMNS = 12


def _named(words: str) -> re.Pattern[str]:
    """The whole of a heading, but for a unit or zone after it and any vendor's prefix before."""
    return re.compile(rf"(?i)(?:_|\w+[._])?(?:{words})\s*(?:[\[(（].*|utc|local)?$")


TIME = _named(r"date|time|date.?time|(?:time|t).?(?:stamp|string)|ts|时间|日期|时间戳|zeit|zeitstempel|datum|fecha")
TAG = _named(
    r"tag.?(?:name|id|path)?|(?:var|point|item|signal|sensor|variable|parameter|channel|node).?(?:name|id)?|name|id|field|测点(?:名称?|编号)?|点名|位号|标签名?"
)
VALUE = _named(r"(?:var|y.?|raw.?|float)?value|val|reading|result|average|avg|数?值|测量值|wert|valor")
_QUALITY_WORDS = (
    r"(?:opc.?)?quality.?(?:code|detail)?|validity|valid|q?status.?(?:code)?|confidence|质量码?|状态|qualität"
)
QUALITY = _named(_QUALITY_WORDS)
UNIT = _named(r"(?:eng.?)?units?|uom|单位|einheit")
BARE_VALUE = re.compile(r"(?i)(?:value|val|数?值|wert|valor)(?:\s*[\[(].*)?")


class Roles:
    """`name` is that of a lone column headed only "Value"."""

    def __init__(self, columns: Columns, name: str) -> None:
        self._columns, self._layout, self._name = columns, columns.layout, name

    def stamp_columns(self) -> dict[int, Floats]:
        """One with no values of its own after it, such as the start of a mean's span, begins no block."""
        kinds, named = self._layout.kinds, self.matching(TIME)
        stamped = self._layout.columns(Kind.STAMP) or named
        starts = [a for a, b in pairwise([*stamped, len(kinds)]) if {Kind.NUMBER, Kind.TEXT} & set(kinds[a + 1 : b])]
        if len(starts) < 2 or kinds[stamped[0]] is not Kind.STAMP:
            starts = sorted(stamped, key=lambda i: (i not in starts, i not in named))[:1]
        return {i: stamps for i in starts if (stamps := self._columns.stamps(i)) is not None}

    def key_columns(self, column: int, stamps: Floats) -> list[int]:
        """The columns that together name each row's tag, in a table with a row for each sample; else none."""
        kinds, roles = (
            self._layout.kinds,
            {column, *self.matching(QUALITY), *self.matching(UNIT), *self.matching(VALUE)},
        )
        texts = [
            i for i in self._layout.columns(Kind.TEXT) if i not in roles and np.isnan(self._columns.numbers(i)).all()
        ]
        named = [i for i in self.matching(TAG) if i not in roles and (i in texts or self.matching(VALUE))]
        if not named and not (texts and len(kinds) <= MAX_LONG_COLUMNS):
            return []
        cells = pl.DataFrame(
            {str(i): self._columns.text(i) for i in {*named, *texts, *self.matching(UNIT)}}
        ).with_columns(time=stamps)
        keys = [i for i in named if i in texts or 2 * cells[str(i)].n_unique() <= len(cells)][-1:]
        if not keys and texts and (self.matching(VALUE) or not any(self._layout.names)):
            keys = [i for i in texts if not is_quality_words(cells[str(i)])][:1]
        # Further columns belong to the name if they tell apart rows that would otherwise collide, as an asset's does.
        for other in [*named, *texts, *self.matching(UNIT)]:
            before, after = (cells.n_unique(["time", *map(str, own)]) for own in (keys, {*keys, other}))
            if after > 1.4 * before and 2 * cells[str(other)].n_unique() <= len(cells):
                keys.append(other)
        return sorted(keys)

    def holds_values(self, column: int, stamps: dict[int, Floats]) -> bool:
        name = self._layout.names[column]
        if (
            column in stamps
            or (TIME.match(name) and self._columns.stamps(column) is not None)
            or self.is_quality(column)
        ):
            return False
        nameless_block = len(stamps) > 1 and column - 1 in stamps
        return bool(name) or (
            self._layout.kinds[column] is Kind.NUMBER and (nameless_block or not any(self._layout.names))
        )

    def is_quality(self, column: int) -> bool:
        """Whether a column rates the one before it. Where it holds numbers, a bare "status" may be a tag itself."""
        name, before = self._layout.names[column], self._layout.names[max(column - 1, 0)]
        stem = re.sub(r"(?i)\W*_?value$", "", before)
        own = bool(
            stem and name.startswith(stem) and re.fullmatch(rf"(?i)[\W_]*(?:{_QUALITY_WORDS})", name.removeprefix(stem))
        )
        if self._layout.kinds[column] is Kind.TEXT and column and self._layout.kinds[column - 1] is Kind.NUMBER:
            return is_quality_words(self._columns.text(column))
        repeated = bool(
            re.fullmatch(f"(?i){_QUALITY_WORDS}", name) and (VALUE.match(before) or self._layout.names.count(name) > 1)
        )
        return bool(column) and ((own and "status" not in name.lower()) or repeated)

    def names(self, values: Sequence[int], stamps: dict[int, Floats]) -> list[str]:
        def name_of(column: int) -> str:
            names, above = self._layout.names, self._layout.above
            if names[column] and not BARE_VALUE.fullmatch(names[column]):
                return names[column]
            over_stamps = [names[column - 1]] if column - 1 in stamps and not TIME.match(names[column - 1]) else []
            in_block = (
                [*over_stamps, above[column], above[column - 1]]
                if len(stamps) > 1
                else [self._name] * (len(values) == 1 and bool(names[column]))
            )
            return next(filter(None, [*in_block, names[column]]), str(column + 1))

        names = [name_of(column) for column in values]
        counts, codes = Counter(names), self._layout.codes
        # A name that heads several columns belongs to none of them.
        return [
            n if counts[n] == 1 else f"{n} ({codes[i] or f'column {i + 1}'})"
            for n, i in zip(names, values, strict=True)
        ]

    def matching(self, pattern: re.Pattern[str]) -> list[int]:
        return [i for i, name in enumerate(self._layout.names) if pattern.match(name)]
