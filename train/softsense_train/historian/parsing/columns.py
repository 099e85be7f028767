"""One sheet's columns, which are read on demand as stamps, numbers or text."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.times import DAY
from softsense_train.historian.formats.sheet import Sheet
from softsense_train.historian.parsing.header import WORKBOOK_DAY_ZERO, Kind, find_layout
from softsense_train.historian.parsing.numbers import is_grouped_by_points, parse_numbers, uses_decimal_comma
from softsense_train.historian.parsing.timestamps import has_offsets, local_to_utc, parse_stamps, stamps_from_numbers

ZONE_SAMPLE_ROWS = 100  # the first rows show whether a column's stamps are local
MIN_EPOCH_COUNT = 1e6  # far above any spreadsheet's serial day, and far below any count of seconds since 1970


class Conventions(Protocol):
    """What the user has said about how cells are written. `ReadOptions` fits this, and lists the values."""

    @property
    def timezone(self) -> str | None: ...

    @property
    def date_order(self) -> str | None: ...

    @property
    def decimal(self) -> str | None: ...


class Columns:
    """The rows of data in a sheet, column by column. Row 0 is the first row of data, and every array is (rows,)."""

    def __init__(self, sheet: Sheet, conventions: Conventions) -> None:
        self._sheet = sheet
        self._conventions = conventions
        self.layout = find_layout(sheet.head, sheet.width)
        first_row = self.layout.first_row
        self._decimal_comma = self._uses_decimal_comma([cell for row in sheet.head[first_row:] for cell in row])

        # Reading straight to numbers is much the quicker way. Only the columns where that fails are read as text.
        numeric = self.layout.columns(Kind.NUMBER, Kind.EMPTY)
        self._body = sheet.body(first_row, range(sheet.width + 1), numeric, decimal_comma=bool(self._decimal_comma))
        self.row_count = len(self._body[0])
        self._stored_numbers: dict[int, pl.Series] = {}  # a workbook's numbers, which as text would lose digits
        grouped = self._columns_grouped_by_points(numeric)
        self._reread_as_text(grouped)
        self._reread_incomplete([column for column in numeric if column not in grouped])
        self._check_width()

    def stamps(self, column: int) -> Floats | None:
        """Give a column's stamps as written, in ms since 1970, or None if it holds none. See also `in_utc`."""
        if self.layout.kinds[column] is Kind.NUMBER:
            return stamps_from_numbers(self.numbers(column))
        cells = self._stamp_cells(column)
        stamps = parse_stamps(cells, self._conventions.date_order)
        if np.isnan(stamps).any():
            ends_day = cells.str.contains(r"[ T]24:00").fill_null(value=False).to_numpy()
            if ends_day.any():  # 24:00 is the midnight that ends a day
                starting_day = cells.str.replace(r"([ T])24:00", "${1}00:00")
                stamps = parse_stamps(starting_day, self._conventions.date_order) + DAY * ends_day
        return stamps if np.isfinite(stamps).any() else None

    def in_utc(self, column: int, stamps: Floats) -> Floats:
        """Convert one series of a column's stamps from the user's time zone, unless they carry their own."""
        timezone = self._conventions.timezone
        if timezone is None or self._is_in_utc(column):
            return stamps
        return local_to_utc(stamps, timezone)

    def numbers(self, column: int) -> Floats:
        """Give a column's numbers, with NaN for each cell that holds none."""
        cells = self._body[column]
        if cells.dtype != pl.String:
            return cells.to_numpy()
        parsed = parse_numbers(cells, decimal_comma=bool(self._decimal_comma))
        if self._sheet.separator is None and column in self._stored_numbers:
            stored = self._stored_numbers[column].to_numpy()
            return np.where(np.isnan(stored), parsed, stored)
        return parsed

    def text(self, column: int) -> pl.Series:
        """Give a column's cells as text, without padding or quotes."""
        cells = self._body[column]
        if cells.dtype != pl.String:
            cells = self._sheet.body(self.layout.first_row, [column])[column]
        return cells.str.strip_chars(' \t"\0')

    def written(self, column: int) -> pl.Series:
        """Whether each cell holds anything."""
        cells = self._body[column]
        if cells.dtype != pl.String:
            return cells.is_not_null()
        return (cells.str.strip_chars() != "").fill_null(value=False)

    def cite(self, row: int, column: int) -> str:
        """Give a cell's line number and content for a message, such as `line 6: 'I/O Timeout'`."""
        cell = self._body[column][row] or ""
        return f"line {self._sheet.line_of(self.layout.first_row + row)}: {cell!r}"

    def _uses_decimal_comma(self, cells: Sequence[str] | pl.Series) -> bool | None:
        if self._conventions.decimal:
            return self._conventions.decimal == "comma"
        return uses_decimal_comma(pl.Series(cells, dtype=pl.String), self._sheet.separator)

    def _columns_grouped_by_points(self, numeric: Sequence[int]) -> list[int]:
        """A workbook hands over the text "24.746" as a small number, even where the point separates thousands."""
        if not self._decimal_comma or self._sheet.separator is not None:
            return []
        return [column for column in numeric if is_grouped_by_points(self.text(column))]

    def _reread_as_text(self, columns: Sequence[int]) -> None:
        if columns:
            self._body |= self._sheet.body(self.layout.first_row, columns)

    def _reread_incomplete(self, numeric: Sequence[int]) -> None:
        """Read as text the columns with cells that gave no number. Those may show a decimal mark that the head hid."""
        incomplete = [column for column in numeric if self._body[column].null_count()]
        self._stored_numbers = {column: self._body[column] for column in incomplete}
        self._reread_as_text(incomplete)
        if incomplete and self._decimal_comma is None:
            self._decimal_comma = self._uses_decimal_comma(pl.concat([self._body[column] for column in incomplete]))

    def _check_width(self) -> None:
        """Refuse a text file with a value beyond its last named column."""
        if not self._sheet.separator:
            return
        named = [column for column, name in enumerate(self.layout.names) if name]
        last_named = max(named, default=self._sheet.width - 1)
        # A side-by-side block's only name may be over its stamps, so the column after those counts as named.
        after_block_stamps = [column + 1 for column in self.layout.columns(Kind.STAMP)[1:]]
        for column in range(max([last_named, *after_block_stamps]) + 1, self._sheet.width + 1):
            rows = self.written(column).arg_true()
            if len(rows):
                raise InputError(
                    f"{self.cite(rows[0], column)} lies beyond the last named column, so values may have shifted. "
                    "Look for a stray separator, or name the column"
                )

    def _is_in_utc(self, column: int) -> bool:
        if self.layout.kinds[column] is Kind.NUMBER:  # of stamps that are numbers, only serial days are local
            return bool(np.nanmedian(self.numbers(column)[:ZONE_SAMPLE_ROWS]) > MIN_EPOCH_COUNT)
        return has_offsets(self._stamp_cells(column, ZONE_SAMPLE_ROWS))

    def _stamp_cells(self, column: int, max_rows: int | None = None) -> pl.Series:
        """Give a column's cells as text, each joined to any time of day in a column beside it."""
        cells = self._body[column][:max_rows].cast(pl.String)
        for neighbour in (column + 1, column - 1):
            if 0 <= neighbour < self._sheet.width and self.layout.kinds[neighbour] is Kind.CLOCK:
                # A workbook gives a bare date a midnight, and a bare time a date at the start of its calendar.
                dates = cells.str.strip_chars().str.replace(" 00:00:00$", "")
                clocks = self._body[neighbour][:max_rows].str.strip_chars().str.replace(rf"^{WORKBOOK_DAY_ZERO}\d ", "")
                return dates + " " + clocks
        return cells
