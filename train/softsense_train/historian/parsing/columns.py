"""One sheet's columns, read on demand as stamps or as numbers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.times import DAY
from softsense_train.historian.formats.sheet import Sheet
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing.header import Kind, Layout, find_layout
from softsense_train.historian.parsing.numbers import is_grouped_by_points, parse_numbers, uses_decimal_comma
from softsense_train.historian.parsing.timestamps import counted_stamps, has_offsets, local_to_utc, parse_stamps


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Put the file's name to any complaint raised inside."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None


class Columns:
    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        self._options, self.sheet = options, sheet
        self.layout: Layout = find_layout(self.sheet.head, self.sheet.width)
        self._comma = self._decimal_comma([cell for row in self.sheet.head[self.layout.first_row :] for cell in row])
        numeric = self.layout.columns(Kind.NUMBER, Kind.EMPTY)
        self._body = self.sheet.body(self.layout.first_row, range(self.sheet.width + 1), numeric, bool(self._comma))
        self.rows = len(self._body[0])
        self._stored: dict[int, pl.Series] = {}  # a workbook's numbers, which as text would lose digits
        # A workbook hands over the text "24.746" as a small number, even where the point separates thousands.
        spelled = [i for i in numeric if self._comma and sheet.separator is None and is_grouped_by_points(self.text(i))]
        self._body |= sheet.body(self.layout.first_row, spelled) if spelled else {}
        if doubtful := [i for i in numeric if i not in spelled and self._body[i].null_count()]:
            self._stored = {i: self._body[i] for i in doubtful}
            self._body |= self.sheet.body(self.layout.first_row, doubtful)
            if self._comma is None:
                self._comma = self._decimal_comma(pl.concat([self._body[i] for i in doubtful]))
        self._check_width()

    def stamps(self, column: int) -> Floats | None:
        """As written, and None unless the column holds stamps. Clock times beside dates are joined to them."""
        if self.layout.kinds[column] is Kind.NUMBER:
            return counted_stamps(self.numbers(column))
        cells = self._stamp_cells(column)
        stamps = parse_stamps(cells, self._options.date_order)
        if np.isnan(stamps).any():  # 24:00 is the midnight that ends a day
            ending = cells.str.contains(r"[ T]24:00").fill_null(False).to_numpy()
            if ending.any():
                stamps = (
                    parse_stamps(cells.str.replace(r"([ T])24:00", "${1}00:00"), self._options.date_order)
                    + DAY * ending
                )
        return stamps if np.isfinite(stamps).any() else None

    def in_utc(self, column: int, stamps: Floats) -> Floats:
        """Convert one series of a column's stamps by the time zone, unless they carry their own."""
        if self._options.timezone is None:
            return stamps
        if self.layout.kinds[column] is Kind.NUMBER:  # of counted stamps, only a spreadsheet's days are local
            absolute = bool(np.nanmedian(self.numbers(column)[:100]) > 1e6)
        else:
            absolute = has_offsets(self._stamp_cells(column, 100))
        return stamps if absolute else local_to_utc(stamps, self._options.timezone)

    def numbers(self, column: int) -> Floats:
        cells = self._body[column]
        if cells.dtype != pl.String:
            return cells.to_numpy()
        if self.sheet.separator is None and column in self._stored:
            stored = self._stored[column].to_numpy()
            return np.where(np.isnan(stored), parse_numbers(cells, bool(self._comma)), stored)
        return parse_numbers(cells, bool(self._comma))

    def text(self, column: int) -> pl.Series:
        cells = self._body[column]
        if cells.dtype != pl.String:
            cells = self.sheet.body(self.layout.first_row, [column])[column]
        return cells.str.strip_chars(' \t"\0')

    def written(self, column: int) -> pl.Series:
        """Whether each cell holds anything."""
        cells = self._body[column]
        return (cells.str.strip_chars() != "").fill_null(False) if cells.dtype == pl.String else cells.is_not_null()

    def place(self, row: int, column: int) -> str:
        return f"line {self.sheet.line_of(self.layout.first_row + row)}: {self._body[column][row] or ''!r}"

    def _stamp_cells(self, column: int, rows: int | None = None) -> pl.Series:
        cells = self._body[column][:rows].cast(pl.String)
        clocks = [
            i for i in (column + 1, column - 1) if 0 <= i < self.sheet.width and self.layout.kinds[i] is Kind.CLOCK
        ]
        if clocks:
            # A workbook gives a bare date a midnight, and a bare time a date at the start of its calendar.
            clock = self._body[clocks[0]][:rows].str.strip_chars().str.replace(r"^1899-12-3\d ", "")
            cells = cells.str.strip_chars().str.replace(" 00:00:00$", "") + " " + clock
        return cells

    def _decimal_comma(self, cells: Sequence[str] | pl.Series) -> bool | None:
        if self._options.decimal:
            return self._options.decimal == "comma"
        return uses_decimal_comma(pl.Series(cells, dtype=pl.String), self.sheet.separator)

    def _check_width(self) -> None:
        named = max((i for i, name in enumerate(self.layout.names) if name), default=self.sheet.width - 1)
        named = max(
            [named, *(i + 1 for i in self.layout.columns(Kind.STAMP)[1:])]
        )  # a block's one name may be over its stamps
        for column in range(named + 1, self.sheet.width + 1) if self.sheet.separator else ():
            if len(rows := self.written(column).arg_true()):
                raise InputError(
                    f"{self.place(rows[0], column)} lies beyond the last named column, so values may have shifted. "
                    "Look for a stray separator, or name the column"
                )
