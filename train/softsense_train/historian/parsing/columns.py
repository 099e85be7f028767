"""One sheet's columns, which are read on demand as numbers or text."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from softsense.arrays import Bools, Floats
from softsense.errors import InputError
from softsense_train.historian.formats.sheet import Sheet
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing.header import Layout
from softsense_train.historian.parsing.kinds import Kind
from softsense_train.historian.parsing.numbers import (
    is_grouped_by_points,
    parse_numbers,
    parse_quantities,
    uses_decimal_comma,
)

DECIMAL_SAMPLE_CELLS = 10_000  # of a column of text, to show the decimal mark where the first rows hid it


class Columns:
    """The rows of data in a sheet, column by column. Row 0 is the first row of data, and every array is (rows,)."""

    def __init__(self, sheet: Sheet, layout: Layout, options: ReadOptions) -> None:
        self._sheet = sheet
        self.layout = layout
        self.options = options
        self.width = len(layout.kinds)
        self._decimal_comma = self._uses_decimal_comma(layout.first_cells)
        self._texts: dict[int, pl.Series] = {}
        self._labels: dict[int, pl.Series] = {}
        self._sample_rows: dict[int, pl.Series] = {}

        # Reading straight to numbers is much the quicker way. Only the columns where that fails are read as text.
        numeric = layout.columns(Kind.NUMBER, Kind.EMPTY)
        decimal_comma = bool(self._decimal_comma)
        self._body = sheet.body(layout.first_row, range(self.width + 1), numeric, decimal_comma=decimal_comma)
        self.row_count = len(self._body[0])
        self._stored_numbers: dict[int, pl.Series] = {}  # a workbook's, which as text would lose digits
        grouped = self._columns_grouped_by_points(numeric)
        self._reread_as_text(grouped)
        self._reread_incomplete([column for column in numeric if column not in grouped])
        self._check_width()

    def name(self, column: int) -> str:
        """Give a column's name for a message, as an option would take it."""
        heading = self.layout.names[column]
        return repr(heading) if heading and self.layout.names.count(heading) == 1 else f"column {column + 1}"

    def headed(self, pattern: re.Pattern[str], among: Iterable[int]) -> list[int]:
        return [column for column in among if pattern.match(self.layout.names[column])]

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

    def quantities(self, cells: pl.Series) -> tuple[Floats, pl.Series]:
        """Give the numbers and the units of cells such as "506.2 t/h"."""
        return parse_quantities(cells, decimal_comma=bool(self._decimal_comma))

    def text(self, column: int) -> pl.Series:
        """Give a column's cells as text, without padding or quotes."""
        if column not in self._texts:
            cells = self._body[column]
            if cells.dtype != pl.String:
                cells = self._sheet.body(self.layout.first_row, [column])[column]
            self._texts[column] = cells.str.strip_chars(' \t"\0')
        return self._texts[column]

    def cells(self, column: int) -> pl.Series:
        """Give a column as text, or as numbers if it holds nothing else. This never reads the file again."""
        cells = self._body[column]
        return self.text(column) if cells.dtype == pl.String else cells

    def mark_samples(self, columns: Iterable[int], is_sample: Bools) -> None:
        """Say which rows of these columns are samples, so that a footer or a repeated heading adds no label."""
        self._labels.clear()
        if not is_sample.all():
            self._sample_rows |= dict.fromkeys(columns, pl.Series(is_sample))

    def of_samples(self, column: int, cells: pl.Series) -> pl.Series:
        """Give a column's cells with null in the rows that are no samples."""
        return cells.set(~self._sample_rows[column], None) if column in self._sample_rows else cells

    def labels(self, column: int) -> pl.Series:
        """Give each different cell of a column's samples once, but not the blank one."""
        if column not in self._labels:
            distinct = self.of_samples(column, self.cells(column)).drop_nulls().unique(maintain_order=True)
            self._labels[column] = distinct.filter(distinct != "") if distinct.dtype == pl.String else distinct
        return self._labels[column]

    def written(self, column: int) -> pl.Series:
        """Whether each cell holds anything."""
        cells = self._body[column]
        if cells.dtype != pl.String:
            return cells.is_not_null()
        return (cells.str.strip_chars(' \t"\0\r') != "").fill_null(value=False)

    def has_text(self, column: int) -> bool:
        """Whether a column was not seen to hold numbers in the first rows, and has something written anywhere."""
        if self.layout.kinds[column] is Kind.NUMBER or self._body[column].dtype != pl.String:
            return False
        stored = self._stored_numbers.get(column)
        has_plain_numbers = stored is not None and 2 * stored.count() > self.written(column).sum()
        return not has_plain_numbers and bool(self.written(column).any())

    def is_words(self, column: int) -> bool:
        """Whether a column has words, and no numbers or quantities anywhere."""
        if not self.has_text(column):
            return False
        labels = self.labels(column)
        if np.isfinite(parse_numbers(labels, decimal_comma=bool(self._decimal_comma))).any():
            return False
        return bool(len(labels) and np.isfinite(self.quantities(labels)[0]).mean() <= 0.5)

    def cite(self, row: int, column: int) -> str:
        """Give a cell's line number and content for a message, such as `line 6: 'I/O Timeout'`."""
        cell = self._body[column][row]
        return f"line {self.layout.first_row + row + 1}: {'' if cell is None else cell!r}"

    def _uses_decimal_comma(self, cells: Sequence[str] | pl.Series) -> bool | None:
        if self.options.decimal:
            return self.options.decimal == "comma"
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
        if self._decimal_comma is None:
            texts = [self._body[column] for column in incomplete]
            for column in self.layout.columns(Kind.TEXT):
                texts.append(self._body[column].gather_every(self.row_count // DECIMAL_SAMPLE_CELLS + 1))
            self._decimal_comma = self._uses_decimal_comma(pl.concat(texts) if texts else [])

    def _check_width(self) -> None:
        """Refuse a text file with a value beyond its last named column."""
        if not self._sheet.separator:
            return
        named = [column for column, name in enumerate(self.layout.names) if name]
        last_named = max(named, default=self.width - 1)
        # A side-by-side block's only name may be over its stamps, so the column after those counts as named.
        after_block_stamps = [column + 1 for column in self.layout.columns(Kind.STAMP)[1:]]
        ignored = self.layout.find(self.options.ignored_columns)
        for column in range(max([last_named, *after_block_stamps, *ignored]) + 1, self.width + 1):
            rows = self.written(column).arg_true()
            if len(rows) and not (column < self.width and self.is_words(column)):
                raise InputError(
                    f"{self.cite(rows[0], column)} lies beyond the last named column, so values may have shifted. "
                    f"Look for a stray separator, or give --heading-row or --ignore-column {column + 1}"
                )
