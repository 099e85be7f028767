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
from softsense_train.historian.parsing.headings import ONLY_REMARKS
from softsense_train.historian.parsing.kinds import Kind, kind_of
from softsense_train.historian.parsing.numbers import (
    SWITCH_WORDS,
    is_grouped_by_points,
    parse_numbers,
    parse_quantities,
    uses_decimal_comma,
)
from softsense_train.historian.parsing.statuses import Meaning, meaning_of, tells_of_fault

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
        self._stored_numbers: dict[int, pl.Series] = {}  # as first read, of the columns that were then read as text
        grouped = self._columns_grouped_by_points(numeric)
        self._reread_as_text(grouped)
        self._reread_incomplete([column for column in numeric if column not in grouped])
        self._check_width()
        self._check_spaced_rows()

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
        if column not in self._stored_numbers:
            return parse_numbers(cells, decimal_comma=bool(self._decimal_comma))
        numbers = self._stored_numbers[column].to_numpy(writable=True)
        unread = np.flatnonzero(np.isnan(numbers))
        numbers[unread] = parse_numbers(cells.gather(unread), decimal_comma=bool(self._decimal_comma))
        return numbers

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
        if column not in self._stored_numbers:
            return _are_written(cells)
        has_number = self._stored_numbers[column].is_not_null()
        others = (~has_number).arg_true()
        return has_number.scatter(others, _are_written(cells.gather(others)))

    def has_text(self, column: int) -> bool:
        """Whether a column was not seen to hold numbers in the first rows, and has something written anywhere."""
        if self.layout.kinds[column] is Kind.NUMBER or self._body[column].dtype != pl.String:
            return False
        stored = self._stored_numbers.get(column)
        has_plain_numbers = stored is not None and 2 * stored.count() > self.written(column).sum()
        return not has_plain_numbers and bool(self.written(column).any())

    def is_words(self, column: int) -> bool:
        """Whether a column has words, and is no tag with numbers, quantities or a switch's two states."""
        if not self.has_text(column):
            return False
        if ONLY_REMARKS.match(self.layout.names[column]):  # A remark may well begin with a number.
            return bool(len(self.labels(column)))
        labels = self.labels(column)
        is_number = np.isfinite(parse_numbers(labels, decimal_comma=bool(self._decimal_comma)))
        if is_number.any():
            return _are_states(labels.filter(is_number), labels.filter(~is_number))
        return bool(len(labels) and np.isfinite(self.quantities(labels)[0]).mean() <= 0.5)

    def fill_down(self, column: int) -> None:
        """Give each blank cell the text above it, as merged cells mean."""
        self._stored_numbers.pop(column, None)
        self._body[column] = self._texts[column] = self.text(column).replace("", None).forward_fill()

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
            if self._decimal_comma and self._sheet.separator:  # They were read with the wrong mark.
                self._stored_numbers = {}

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

    def _check_spaced_rows(self) -> None:
        """Refuse a row that lacks a value where spaces split the cells, since those after it have moved to the left."""
        numeric = self.layout.columns(Kind.NUMBER)
        if self._sheet.separator != " " or len(numeric) < 2:
            return
        is_short = self.written(numeric[0]) & ~self.written(numeric[-1])
        for row in is_short.head(-1).arg_true():  # A copy may have been cut off in its last row.
            if kind_of(self.text(0)[row] or "") is self.layout.kinds[0]:
                raise InputError(
                    f"{self.cite(row, 0)} begins a row with too few values, and spaces do not show which is missing; "
                    "export it as CSV, or remove that line"
                )


def _are_written(cells: pl.Series) -> pl.Series:
    return (cells.str.strip_chars(' \t"\0\r') != "").fill_null(value=False)


def _are_states(numbers: pl.Series, words: pl.Series) -> bool:
    """Tell "Running", "Standby" and "Shutdown" from a switch, which has only its two states and a logger's errors."""
    if words.is_empty() or not numbers.str.to_lowercase().is_in(list(SWITCH_WORDS)).all():
        return False
    has_both_states = len({SWITCH_WORDS[word.lower()] for word in numbers}) == 2
    if has_both_states:
        return any(meaning_of(word) is not Meaning.BAD for word in words)
    return not all(map(tells_of_fault, words))
