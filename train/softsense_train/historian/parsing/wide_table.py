"""A wide table has a column for each tag. Several may stand side by side as blocks, each with its own stamps."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softsense.arrays import Bools, Floats
from softsense.errors import InputError
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import Kind
from softsense_train.historian.parsing.quality import is_good
from softsense_train.historian.parsing.roles import BARE_VALUE, TIME, Roles
from softsense_train.historian.parsing.screening import CellScreen
from softsense_train.historian.parsing.series import Series

TagsByColumn = Mapping[int, str]


class RowClock(NamedTuple):
    """The times to give to rows that have no stamps."""

    start: int  # of the first row, in ms since 1970
    period: int  # ms


class WideTable:
    """Reads a sheet that has a column for each tag, as one series for each block."""

    def __init__(self, columns: Columns, roles: Roles, screen: CellScreen) -> None:
        self._columns = columns
        self._layout = columns.layout
        self._roles = roles
        self._screen = screen

    def read(self, stamps_by_column: Mapping[int, Floats], row_clock: RowClock | None) -> list[Series]:
        """Read the blocks that these columns of stamps begin. If there are none, time the rows by `row_clock`."""
        candidates = self._layout.columns(Kind.NUMBER, Kind.TEXT, Kind.EMPTY)
        value_columns = [column for column in candidates if self._roles.holds_values(column, stamps_by_column)]
        if not value_columns:
            raise InputError("it has no column of values")
        tags = self._roles.tag_names(value_columns, stamps_by_column)
        if not stamps_by_column:
            return [self._read_unstamped(tags, row_clock)]
        # Each column of stamps serves the values to its right. The first serves those to its left as well.
        edges = [0, *list(stamps_by_column)[1:], len(self._layout.kinds)]
        blocks = []
        for time_column, (left, right) in zip(stamps_by_column, pairwise(edges), strict=True):
            block_tags = {column: tag for column, tag in tags.items() if left <= column < right}
            if block_tags:
                blocks.append(self._read_block(block_tags, time_column, stamps_by_column[time_column]))
        return blocks

    def _read_block(self, tags: TagsByColumn, time_column: int, local_stamps: Floats) -> Series:
        values, written = self._read_values(list(tags))
        stamps = self._columns.in_utc(time_column, local_stamps)
        stamped = np.isfinite(stamps)
        self._screen.note_unstamped_rows(time_column, stamped, values)
        self._check_repeated_headings(time_column, stamped, list(tags))
        return self._screened_series(tags, stamps, values, written, is_sample=stamped)

    def _read_unstamped(self, tags: TagsByColumn, row_clock: RowClock | None) -> Series:
        """Read a sheet without stamps. An empty row takes up no time."""
        values, written = self._read_values(list(tags))
        for column in self._roles.headed(TIME):
            if self._layout.kinds[column] is Kind.TEXT:
                cell = self._columns.cite(0, column)
                raise InputError(f"{cell} is no time that it knows. Write times like 2027-01-31 14:05:00")
        if row_clock is None:
            raise InputError("no column holds dates and times; give the time between its rows, such as --period 10s")
        filled = np.asarray(written.any(axis=1))
        stamps = row_clock.start + (filled.cumsum() - 1.0) * row_clock.period
        return self._screened_series(tags, stamps, values, written, is_sample=filled)

    def _read_values(self, value_columns: Sequence[int]) -> tuple[Floats, Bools]:
        """Give (rows, tags) values, with NaN where their quality is not good, and whether each cell was written."""
        values: Floats = np.empty((self._columns.row_count, len(value_columns)), order="F")
        written: Bools = np.empty(values.shape, bool, order="F")

        def fill(place: int, column: int) -> None:
            values[:, place] = self._columns.numbers(column)
            written[:, place] = self._columns.written(column).to_numpy()
            following = column + 1
            if following < len(self._layout.kinds) and self._roles.is_quality(following):
                values[~is_good(self._columns.text(following), self._layout.names[following]), place] = np.nan

        with ThreadPoolExecutor() as threads:  # for a large file, touching fresh memory is a third of the work
            list(threads.map(fill, range(len(value_columns)), value_columns))
        return values, written

    def _check_repeated_headings(self, time_column: int, stamped: Bools, value_columns: Sequence[int]) -> None:
        """Exports that are pasted under one another may repeat their heading, but it must head the same tags."""
        names = self._layout.names
        last_stamped = np.flatnonzero(stamped).max(initial=0)
        unstamped = np.flatnonzero(~stamped[:last_stamped])
        if not len(unstamped) or not names[time_column]:
            return
        is_heading = self._columns.text(time_column).gather(unstamped) == names[time_column]
        heading_rows = unstamped[is_heading.fill_null(value=False).to_numpy()]
        if not len(heading_rows):
            return
        for column in value_columns:
            # A lone "Value" is named by a title, so the same heading may well stand over another tag.
            is_lone_value = len(value_columns) == 1 and BARE_VALUE.fullmatch(names[column])
            if is_lone_value or (self._columns.text(column).gather(heading_rows) != names[column]).any():
                cell = self._columns.cite(int(heading_rows[0]), column)
                raise InputError(f"{cell} begins another table; save each as a file of its own")

    def _screened_series(
        self, tags: TagsByColumn, stamps: Floats, values: Floats, written: Bools, is_sample: Bools
    ) -> Series:
        """Blank the bad values, and give the rows for which the (rows,) `is_sample` is true."""
        for place, (column, tag) in enumerate(tags.items()):
            self._screen.blank_bad_values(tag, column, values[:, place], written[:, place] & is_sample)
        units = self._layout.units
        codes = self._layout.codes
        series = Series(
            times=np.nan_to_num(stamps).astype(np.int64),
            tags=tuple(tags.values()),
            values=values,
            written=written,
            units={tag: units[column] for column, tag in tags.items() if units[column]},
            codes={codes[column]: tag for column, tag in tags.items() if codes[column]},
        )
        return series if is_sample.all() else series.rows(is_sample)
