"""A long table has a row for each sample: a tag, a time and a value, and perhaps a quality and a unit."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError
from softsense_train.historian.formats.sheet import MAX_COLUMNS
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import Kind
from softsense_train.historian.parsing.quality import is_good, is_quality_words
from softsense_train.historian.parsing.roles import QUALITY, UNIT, VALUE, Roles
from softsense_train.historian.parsing.screening import CellScreen
from softsense_train.historian.parsing.series import Series


class LongTable:
    """Reads a sheet that has a row for each sample, as one series for each tag. The `key_columns` name the tags."""

    def __init__(
        self, columns: Columns, roles: Roles, screen: CellScreen, time_column: int, key_columns: Sequence[int]
    ) -> None:
        self._columns = columns
        self._layout = columns.layout
        self._roles = roles
        self._screen = screen
        self._time_column = time_column
        self._key_columns = key_columns
        self._value_column = self._find_value_column()
        self._quality_column = self._find_quality_column()

    def read(self, local_stamps: Floats) -> list[Series]:
        """Give each tag's series. `local_stamps` are the (rows,) stamps as written."""
        values = self._good_values()
        self._note_unused_columns()
        stamped = np.isfinite(local_stamps)
        self._screen.note_unstamped_rows(self._time_column, stamped, values[:, None])
        rows_by_tag = self._rows_by_tag(stamped)
        units = self._unit_cells()
        all_series = []
        for tag, rows in rows_by_tag.items():
            # Each tag is converted apart, because the order of its rows shows which pass of a repeated hour is which.
            stamps = self._columns.in_utc(self._time_column, local_stamps[rows])
            tag_values = values[rows]
            written = np.ones(len(rows), bool)
            self._screen.blank_bad_values(tag, self._value_column, tag_values, written, rows)
            if not np.isfinite(tag_values).any():
                continue  # it is a remark of the logger's, such as that it stopped
            series = Series(
                times=np.nan_to_num(stamps).astype(np.int64),
                tags=(tag,),
                values=tag_values[:, None],
                written=written[:, None],
                units={} if units is None else {tag: units[int(rows[0])] or ""},
            )
            all_series.append(series.rows(np.isfinite(stamps)))
        if not all_series:
            raise InputError("none of its rows has a value of good quality")
        return all_series

    def _find_value_column(self) -> int:
        """Prefer numbers under a heading such as "Value", then anything under such a heading, then any numbers."""
        taken = {*self._key_columns, self._time_column, *self._roles.headed(QUALITY)}
        numeric = self._layout.columns(Kind.NUMBER)
        headed = self._roles.headed(VALUE)
        headed_and_numeric = [column for column in headed if column in numeric]
        for column in [*headed_and_numeric, *headed, *numeric]:
            if column not in taken:
                return column
        raise InputError("it names a tag in each row, but has no column of values")

    def _find_quality_column(self) -> int | None:
        """Prefer a column with a heading such as "Quality" to one that is only full of words such as "Good"."""
        headed = self._roles.headed(QUALITY)
        if headed:
            return headed[0]
        taken = {*self._key_columns, self._value_column}
        for column in self._layout.columns(Kind.TEXT):
            if column not in taken and is_quality_words(self._columns.text(column)):
                return column
        return None

    def _good_values(self) -> Floats:
        """Give every row's value, with NaN where its quality is not good."""
        values = np.array(self._columns.numbers(self._value_column))
        quality = self._quality_column
        if quality is not None:
            values[~is_good(self._columns.text(quality), self._layout.names[quality])] = np.nan
        return values

    def _note_unused_columns(self) -> None:
        names = self._layout.names
        used = {self._time_column, self._value_column, self._quality_column, *self._key_columns}
        used.update(self._roles.headed(UNIT))
        unused = ", ".join(repr(name) for column, name in enumerate(names) if name and column not in used)
        if unused:
            self._screen.notes.append(f"values are from {names[self._value_column]!r}; no use is made of {unused}")

    def _rows_by_tag(self, stamped: Bools) -> dict[str, Ints]:
        """Group the rows that have a stamp by their tag, whose name is the key cells joined by points."""
        keys = [pl.lit(self._columns.text(column)) for column in self._key_columns]
        tags = pl.select(pl.concat_str(keys, separator=".")).to_series()
        samples = pl.DataFrame({"tag": tags}).with_row_index().filter(pl.Series(stamped), pl.col("tag") != "")
        groups = samples.group_by("tag", maintain_order=True).agg("index")
        if len(groups) > MAX_COLUMNS:
            raise InputError(f"it names {len(groups):,} tags, and the limit is {MAX_COLUMNS:,}; export fewer")
        return {tag: rows.to_numpy().astype(np.int64) for tag, rows in zip(groups["tag"], groups["index"], strict=True)}

    def _unit_cells(self) -> pl.Series | None:
        """Give every row's unit, from a column that is not part of the tag's name."""
        for column in self._roles.headed(UNIT):
            if column not in self._key_columns:
                return self._columns.text(column)
        return None
