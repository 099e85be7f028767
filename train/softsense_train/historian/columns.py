"""One file's columns, read on demand as stamps or as numbers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense_train.historian.delimited import DelimitedSheet
from softsense_train.historian.layout import Kind, Layout, find_layout
from softsense_train.historian.numbers import parse_numbers, uses_decimal_comma
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.stamps import counted_stamps, parse_stamps


@contextmanager
def open_columns(path: Path, options: ReadOptions) -> Iterator["Columns"]:
    """Any complaint raised while the columns are in use gets the file's name."""
    try:
        yield Columns(path, options)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None


class Columns:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._options = options
        self.sheet = DelimitedSheet(path, options.encoding)
        self.layout: Layout = find_layout(self.sheet.head, self.sheet.width)
        self._comma = self._decimal_comma([cell for row in self.sheet.head[self.layout.first_row :] for cell in row])
        numeric = self.layout.columns(Kind.NUMBER, Kind.EMPTY)
        self._body = self.sheet.body(self.layout.first_row, range(self.sheet.width + 1), numeric, bool(self._comma))
        self.rows = len(self._body[0])
        self._check_width()
        if doubtful := [i for i in numeric if self._body[i].null_count()]:
            self._body |= self.sheet.body(self.layout.first_row, doubtful)
            if self._comma is None:
                self._comma = self._decimal_comma(pl.concat([self._body[i] for i in doubtful]))

    def stamps(self, column: int) -> Floats | None:
        """None unless the column holds stamps. A column of clock times beside one of dates is joined to it."""
        if self.layout.kinds[column] is Kind.NUMBER:
            return counted_stamps(self.numbers(column))
        cells = self._body[column].cast(pl.String)
        if self.layout.kinds[column + 1 : column + 2] == [Kind.CLOCK]:
            cells = cells.str.strip_chars() + " " + self._body[column + 1].str.strip_chars()
        stamps = parse_stamps(cells, self._options.date_order)
        return stamps if np.isfinite(stamps).any() else None

    def numbers(self, column: int) -> Floats:
        cells = self._body[column]
        values = parse_numbers(cells, bool(self._comma)) if cells.dtype == pl.String else cells.to_numpy()
        return np.where(np.isfinite(values), values, np.nan)

    def written(self, column: int) -> pl.Series:
        """Whether each cell holds anything."""
        cells = self._body[column]
        return (cells.str.strip_chars() != "").fill_null(False) if cells.dtype == pl.String else cells.is_not_null()

    def place(self, row: int, column: int) -> str:
        return f"line {self.sheet.line_of(self.layout.first_row + row)}: {self._body[column][row] or ''!r}"

    def _decimal_comma(self, cells: Sequence[str] | pl.Series) -> bool | None:
        if self._options.decimal:
            return self._options.decimal == "comma"
        return uses_decimal_comma(pl.Series(cells, dtype=pl.String), self.sheet.separator)

    def _check_width(self) -> None:
        named = max((i for i, name in enumerate(self.layout.names) if name), default=self.sheet.width - 1)
        for column in range(named + 1, self.sheet.width + 1):
            if len(rows := self.written(column).arg_true()):
                raise InputError(
                    f"{self.place(rows[0], column)} lies beyond the last named column, so values may have shifted. "
                    "Look for a stray separator, or name the column"
                )
