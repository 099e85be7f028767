"""A sheet's columns to series: from a wide table or side-by-side blocks, or from a row for each sample."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import polars as pl

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError
from softsense_train.historian.formats.sheet import MAX_COLUMNS
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import Kind
from softsense_train.historian.parsing.quality import is_good, is_quality_words
from softsense_train.historian.parsing.roles import BARE_VALUE, QUALITY, TIME, UNIT, VALUE, Roles
from softsense_train.historian.parsing.sentinels import sentinel_in
from softsense_train.historian.series import Series

# More unreadable stamps than a footer and the odd slip explain mean that the column was misunderstood.
MAX_UNSTAMPED_SHARE, MAX_UNSTAMPED_ROWS = 0.02, 5
HUGE = 1e15  # no instrument reads this much: it is a historian's "no value", or a mean that took one in


class Shaper:
    """Finds the series in a sheet, noting what it leaves out. Rows without stamps lie `period` apart from `start`."""

    def __init__(self, columns: Columns, period: int | None, start: int, name: str) -> None:
        self._columns, self._layout, self._roles = columns, columns.layout, Roles(columns, name)
        self._period, self._start = period, start
        self.notes: list[str] = []
        self.bad: Counter[str] = Counter()
        self.huge: Counter[str] = Counter()

    def series(self) -> list[Series]:
        stamps = self._roles.stamp_columns()
        if len(stamps) == 1 and (keys := self._roles.key_columns(*next(iter(stamps.items())))):
            return self._long(*next(iter(stamps.items())), keys)
        values = [
            i for i in self._layout.columns(Kind.NUMBER, Kind.TEXT, Kind.EMPTY) if self._roles.holds_values(i, stamps)
        ]
        if not values:
            raise InputError("it has no column of values")
        names = dict(zip(values, self._roles.names(values, stamps), strict=True))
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

    def _block(self, column: int | None, stamps: Floats | None, names: dict[int, str]) -> Series:
        columns, layout = self._columns, self._layout
        values: Floats = np.empty((columns.rows, len(names)), order="F")
        written: Bools = np.empty(values.shape, bool, "F")

        def fill(place: int, i: int) -> None:
            values[:, place], written[:, place] = columns.numbers(i), columns.written(i).to_numpy()
            if i + 1 < len(layout.kinds) and self._roles.is_quality(i + 1):
                values[~is_good(columns.text(i + 1), layout.names[i + 1]), place] = np.nan

        with ThreadPoolExecutor() as threads:  # for a large file, touching fresh memory is a third of the work
            list(threads.map(fill, range(len(names)), names))
        if column is None or stamps is None:
            for unread in (i for i in self._roles.matching(TIME) if layout.kinds[i] is Kind.TEXT):
                raise InputError(
                    f"{columns.place(0, unread)} is no time that it knows. Write times like 2027-01-31 14:05:00"
                )
            if self._period is None:
                raise InputError(
                    "no column holds dates and times; give the time between its rows, such as --period 10s"
                )
            kept: Bools = np.asarray(written.any(axis=1))
            stamps = self._start + (kept.cumsum() - 1.0) * self._period
        else:
            stamps = columns.in_utc(column, stamps)
            kept = self._stamped(column, stamps, values)
            self._check_headings(column, kept, names)
        for place, (i, name) in enumerate(names.items()):
            self._screen(name, i, values[:, place], written[:, place] & kept, None)
        units = {name: layout.units[i] for i, name in names.items() if layout.units[i]}
        codes = {layout.codes[i]: name for i, name in names.items() if layout.codes[i]}
        series = Series(np.nan_to_num(stamps).astype(np.int64), tuple(names.values()), values, written, units, codes)
        return series if kept.all() else series.rows(kept)

    def _long(self, column: int, stamps: Floats, keys: list[int]) -> list[Series]:
        columns, others = self._columns, {*keys, column, *self._roles.matching(QUALITY)}
        numeric, named = self._layout.columns(Kind.NUMBER), self._roles.matching(VALUE)
        value = next(i for i in [*(i for i in named if i in numeric), *named, *numeric, -1] if i not in others)
        if value < 0:
            raise InputError("it names a tag in each row, but has no column of values")
        values = np.array(columns.numbers(value))
        worded = [
            i for i in self._layout.columns(Kind.TEXT) if i not in (*keys, value) and is_quality_words(columns.text(i))
        ]
        for quality in (rating := [*self._roles.matching(QUALITY), *worded][:1]):
            values[~is_good(columns.text(quality), self._layout.names[quality])] = np.nan
        used = {*keys, column, value, *rating, *self._roles.matching(UNIT)}
        if unused := [name for i, name in enumerate(self._layout.names) if name and i not in used]:
            self.notes.append(
                f"values are from {self._layout.names[value]!r}; no use is made of {', '.join(map(repr, unused))}"
            )
        names = pl.select(pl.concat_str([pl.lit(columns.text(key)) for key in keys], separator=".")).to_series()
        kept = self._stamped(column, stamps, values[:, None])
        by_tag = pl.DataFrame({"tag": names}).with_row_index().filter(pl.Series(kept), pl.col("tag") != "")
        groups = by_tag.group_by("tag", maintain_order=True).agg("index")
        if len(groups) > MAX_COLUMNS:
            raise InputError(f"it names {len(groups):,} tags, and the limit is {MAX_COLUMNS:,}; export fewer")
        units, found = [columns.text(i) for i in self._roles.matching(UNIT) if i not in keys], []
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
            if len(lost) > max(MAX_UNSTAMPED_ROWS, MAX_UNSTAMPED_SHARE * len(stamps)):
                raise InputError(f"{cause}. Write times like 2027-01-31 14:05:00, and check any --timezone")
            self.notes.append(f"{cause}; left out")
        return kept

    def _check_headings(self, column: int, kept: Bools, names: dict[int, str]) -> None:
        """Exports pasted under one another may repeat their heading, but it must head the same tags."""
        rows = np.flatnonzero(~kept[: np.flatnonzero(kept).max(initial=0)])
        if not len(rows) or not self._layout.names[column]:
            return
        repeats = rows[
            (self._columns.text(column).gather(rows) == self._layout.names[column]).fill_null(False).to_numpy()
        ]
        for i in names if len(repeats) else ():
            lone_value = len(names) == 1 and BARE_VALUE.fullmatch(self._layout.names[i])
            if lone_value or (self._columns.text(i).gather(repeats) != self._layout.names[i]).any():
                raise InputError(
                    f"{self._columns.place(int(repeats[0]), i)} begins another table; save each as a file of its own"
                )

    def _screen(self, name: str, column: int, values: Floats, written: Bools, rows: Ints | None) -> None:
        """Blank infinite and absurdly large values in place, and note them and the cells that held no number."""
        low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        if (sentinel := sentinel_in(values, low, high)) is not None:
            values[values == sentinel] = np.nan
        elif -HUGE < low <= high < HUGE and not np.isnan(values.sum()):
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
