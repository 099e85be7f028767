"""A sheet's columns to series: from a wide table or side-by-side blocks, or from a row for each sample."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import polars as pl

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError
from softsense_train.historian.columns import Columns
from softsense_train.historian.layout import Kind
from softsense_train.historian.quality import is_good
from softsense_train.historian.series import Series
from softsense_train.historian.sheet import MOST_COLUMNS

# More unreadable stamps than a footer and the odd slip explain mean that the column was misunderstood.
MOST_UNSTAMPED_SHARE, MOST_UNSTAMPED_ROWS = 0.02, 5
HUGE = 1e15  # no instrument reads this much: it is a historian's "no value", or a mean that took one in


def _named(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?i)(?:{words})(?:\W.*)?$")


_TIME = _named(r"date|time|date.?time|time.?(?:stamp|string)|ts|时间|日期|时间戳|zeit|zeitstempel|datum|fecha")
_TAG = _named(
    r"tag.?(?:name|id|path)?|(?:var|point|item|signal|sensor|variable|parameter|channel|node).?(?:name|id)?|name|测点.*|点名|位号|标签.*"
)
_VALUE = _named(r"(?:var|y.?|raw.?|float)?value|val|reading|result|数?值|测量值|wert|valor")
_QUALITY = _named(r"(?:opc.?)?quality.?(?:code|detail)?|validity|valid|status.?(?:code)?|质量.*|状态|qualität")
_UNIT = _named(r"(?:eng.?)?units?|uom|单位|einheit")


class Shaper:
    """Finds the series in a sheet, noting whatever it has to leave out. `period` spaces rows that have no stamps."""

    def __init__(self, columns: Columns, period: int | None, start: int) -> None:
        self._columns, self._layout, self._period, self._start = columns, columns.layout, period, start
        self.notes: list[str] = []
        self.bad: Counter[str] = Counter()
        self.huge: Counter[str] = Counter()

    def series(self) -> list[Series]:
        stamps = self._stamp_columns()
        if stamps and (tag := self._tag_column()) is not None:
            return self._long(*next(iter(stamps.items())), tag)
        values = [i for i in self._layout.columns(Kind.NUMBER, Kind.TEXT, Kind.EMPTY) if self._holds_values(i, stamps)]
        if not values:
            raise InputError("it has no column of values")
        names = dict(zip(values, self._names(values, stamps), strict=True))
        if not stamps:
            return [self._block(None, None, names)]
        # Each column of stamps serves the values to its right. A lone one serves those to its left as well.
        edges = [0, *list(stamps)[1:], len(self._layout.kinds)]
        blocks = [{i: name for i, name in names.items() if left <= i < right} for left, right in pairwise(edges)]
        return [
            self._block(column, own, block)
            for (column, own), block in zip(stamps.items(), blocks, strict=True)
            if block
        ]

    def _stamp_columns(self) -> dict[int, Floats]:
        """One with no values of its own after it, such as the start of a mean's span, begins no block."""
        kinds, named = self._layout.kinds, self._matching(_TIME)
        stamped = self._layout.columns(Kind.STAMP) or named
        starts = [a for a, b in pairwise([*stamped, len(kinds)]) if {Kind.NUMBER, Kind.TEXT} & set(kinds[a + 1 : b])]
        if len(starts) < 2 or kinds[stamped[0]] is not Kind.STAMP:
            starts = sorted(stamped, key=lambda i: (i not in starts, i not in named))[:1]
        return {i: stamps for i in starts if (stamps := self._columns.stamps(i)) is not None}

    def _tag_column(self) -> int | None:
        """The column that names each row's tag, if there is one."""
        kinds = self._layout.kinds
        if kinds.count(Kind.STAMP) > 1 and len(self._matching(_VALUE)) > 1:
            return None
        for column in self._matching(_TAG):
            if self._matching(_VALUE) or (kinds[column] is Kind.TEXT and kinds.count(Kind.NUMBER) == 1):
                return column
        texts = [
            i for i in self._layout.columns(Kind.TEXT) if i not in self._matching(_QUALITY) + self._matching(_UNIT)
        ]
        if texts and (self._matching(_VALUE) or not any(self._layout.names)) and len(kinds) <= 6:
            return texts[0] if np.isnan(self._columns.numbers(texts[0])).all() else None
        return None

    def _holds_values(self, column: int, stamps: dict[int, Floats]) -> bool:
        name = self._layout.names[column]
        if column in stamps or _TIME.match(name) or self._is_quality(column):
            return False
        nameless_block = len(stamps) > 1 and column - 1 in stamps
        return bool(name) or (
            self._layout.kinds[column] is Kind.NUMBER and (nameless_block or not any(self._layout.names))
        )

    def _is_quality(self, column: int) -> bool:
        """Whether a column rates the one before it. Where it holds numbers, a bare "status" may be a tag itself."""
        name, before = self._layout.names[column], self._layout.names[max(column - 1, 0)]
        stem = re.sub(r"(?i)\W*_?value$", "", before)
        if stem and name.startswith(stem) and re.match(r"(?i)[\W_]*(quality|validity)$", name.removeprefix(stem)):
            return True
        return bool(column and _QUALITY.match(name) and (_VALUE.match(before) or len(self._matching(_QUALITY)) > 1))

    def _names(self, values: Sequence[int], stamps: dict[int, Floats]) -> list[str]:
        def name_of(column: int) -> str:
            names, above = self._layout.names, self._layout.above
            if names[column] and not _VALUE.fullmatch(names[column]):
                return names[column]
            over_stamps = [names[column - 1]] if column - 1 in stamps and not _TIME.match(names[column - 1]) else []
            in_block = [*over_stamps, above[column], above[column - 1]] if len(stamps) > 1 else []
            return next(filter(None, [*in_block, names[column]]), str(column + 1))

        names = [name_of(column) for column in values]
        counts, codes = Counter(names), self._layout.codes
        # A name that heads several columns belongs to none of them.
        return [
            n if counts[n] == 1 else f"{n} ({codes[i] or f'column {i + 1}'})"
            for n, i in zip(names, values, strict=True)
        ]

    def _block(self, column: int | None, stamps: Floats | None, names: dict[int, str]) -> Series:
        columns, layout = self._columns, self._layout
        values: Floats = np.empty((columns.rows, len(names)), order="F")
        written: Bools = np.empty(values.shape, bool, "F")

        def fill(place: int, i: int) -> None:
            values[:, place], written[:, place] = columns.numbers(i), columns.written(i).to_numpy()
            if i + 1 < len(layout.kinds) and self._is_quality(i + 1):
                values[~is_good(columns.text(i + 1), layout.names[i + 1]), place] = np.nan

        with ThreadPoolExecutor() as threads:  # for a large file, touching fresh memory is a third of the work
            list(threads.map(fill, range(len(names)), names))
        if column is None or stamps is None:
            if self._period is None:
                raise InputError(
                    "no column holds dates and times; give the time between its rows, such as --period 10s"
                )
            kept: Bools = np.asarray(written.any(axis=1))
            stamps = self._start + (kept.cumsum() - 1.0) * self._period
        else:
            stamps = columns.in_utc(column, stamps)
            kept = self._stamped(column, stamps, values)
        for place, (i, name) in enumerate(names.items()):
            self._screen(name, i, values[:, place], written[:, place] & kept, None)
        units = {name: layout.units[i] for i, name in names.items() if layout.units[i]}
        codes = {layout.codes[i]: name for i, name in names.items() if layout.codes[i]}
        series = Series(np.nan_to_num(stamps).astype(np.int64), tuple(names.values()), values, written, units, codes)
        return series if kept.all() else series.rows(kept)

    def _long(self, column: int, stamps: Floats, tag: int) -> list[Series]:
        columns, others = self._columns, {tag, column, *self._matching(_QUALITY)}
        value = next(i for i in [*self._matching(_VALUE), *self._layout.columns(Kind.NUMBER), -1] if i not in others)
        if value < 0:
            raise InputError("it names a tag in each row, but has no column of values")
        values = np.array(columns.numbers(value))
        for quality in self._matching(_QUALITY)[:1]:
            values[~is_good(columns.text(quality), self._layout.names[quality])] = np.nan
        kept = self._stamped(column, stamps, values[:, None])
        by_tag = pl.DataFrame({"tag": columns.text(tag)}).with_row_index().filter(pl.Series(kept), pl.col("tag") != "")
        groups = by_tag.group_by("tag", maintain_order=True).agg("index")
        if len(groups) > MOST_COLUMNS:
            raise InputError(f"it names {len(groups):,} tags, and the limit is {MOST_COLUMNS:,}; export fewer")
        units, found = [columns.text(i) for i in self._matching(_UNIT)], []
        for name, places in zip(groups["tag"], groups["index"], strict=True):
            rows = places.to_numpy().astype(np.int64)
            own, times, written = values[rows], columns.in_utc(column, stamps[rows]), np.ones(len(rows), bool)
            self._screen(name, value, own, written, rows)
            unit = {name: units[0][int(rows[0])] or ""} if units else {}
            if np.isfinite(own).any():  # else it is the logger's own remark, such as that it stopped
                series = Series(np.nan_to_num(times).astype(np.int64), (name,), own[:, None], written[:, None], unit)
                found.append(series.rows(np.isfinite(times)))
        if not found:
            raise InputError("none of its rows has a value of good quality")
        return found

    def _stamped(self, column: int, stamps: Floats, values: Floats) -> Bools:
        kept: Bools = np.isfinite(stamps)
        if len(lost := np.flatnonzero(~kept)[np.isfinite(values[~kept]).any(axis=1)]):
            cause = f"no usable time in {len(lost):,} of its rows, first on {self._columns.place(int(lost[0]), column)}"
            if len(lost) > max(MOST_UNSTAMPED_ROWS, MOST_UNSTAMPED_SHARE * len(stamps)):
                raise InputError(f"{cause}. Write times like 2027-01-31 14:05:00, and check any --timezone")
            self.notes.append(f"{cause}; left out")
        return kept

    def _screen(self, name: str, column: int, values: Floats, written: Bools, rows: Ints | None) -> None:
        """Blank infinite and absurdly large values in place, and note them and the cells that held no number."""
        if -HUGE < values.min(initial=0) <= values.max(initial=0) < HUGE:
            return
        finite = np.isfinite(values)
        kinds = [
            ("no good number", self.bad, ~finite),
            (f"a value over {HUGE:g}", self.huge, finite & (np.abs(values) >= HUGE)),
        ]
        for cause, counts, where in kinds:
            if len(bad := np.flatnonzero(written & where)):
                first = self._columns.place(int(bad[0] if rows is None else rows[bad[0]]), column)
                self.notes.append(f"{name!r} has {cause} in {len(bad):,} of its cells, first on {first}")
                counts[name] += len(bad)
                values[bad] = np.nan

    def _matching(self, pattern: re.Pattern[str]) -> list[int]:
        return [i for i, name in enumerate(self._layout.names) if pattern.match(name)]
