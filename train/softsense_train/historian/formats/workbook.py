"""Workbooks and Parquet files, whose numbers are stored as numbers, as sheets of cells."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import fastexcel
import polars as pl

from softsense.errors import InputError
from softsense_train.historian.formats.sheet import SAMPLE_ROWS, SheetRow


class TypedSheet:
    """A `Sheet` whose cells have types.

    `headings` are rows that the file keeps apart from its `cells`, as Parquet does its column names.
    `numbers` has the same rows as `cells`, and is read for the columns that are wanted as numbers.
    """

    separator: str | None = None

    def __init__(self, name: str, headings: list[list[str]], cells: pl.DataFrame, numbers: pl.DataFrame) -> None:
        self.name = name
        self.is_empty = not cells.width
        self._headings = headings
        self._cells = cells
        self._numbers = numbers

    def rows(self) -> Iterator[SheetRow]:
        yield from (SheetRow(number, cells) for number, cells in enumerate(self._headings))
        yield from self._rows_from(0)

    def middle_rows(self) -> list[list[str]]:
        return [row.cells for row in islice(self._rows_from(len(self._cells) // 2), SAMPLE_ROWS)]

    def _rows_from(self, start: int) -> Iterator[SheetRow]:
        for offset in range(start, len(self._cells), SAMPLE_ROWS):
            texts = self._cells.slice(offset, SAMPLE_ROWS).cast(pl.String).fill_null("")
            for number, row in enumerate(texts.rows(), start=len(self._headings) + offset):
                cells = [cell.strip() for cell in row]
                if any(cells):
                    yield SheetRow(number, cells)

    def body(
        self, first_row: int, columns: Sequence[int], numeric: Collection[int] = (), *, decimal_comma: bool = False
    ) -> dict[int, pl.Series]:
        start = max(first_row - len(self._headings), 0)
        cells = self._cells[start:]
        numbers = self._numbers[start:]
        body = {}
        for column in columns:
            if column >= cells.width:
                body[column] = pl.Series([None] * len(cells), dtype=pl.String)
            elif column in numeric:
                body[column] = numbers[:, column].cast(pl.Float64, strict=False)
            else:
                body[column] = cells[:, column].cast(pl.String)
        return body


def workbook_sheets(path: Path) -> list[TypedSheet]:
    """Open the sheets of an xls or xlsx file that are not empty."""
    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheets = [_workbook_sheet(book, name) for name in book.sheet_names]
    except fastexcel.FastExcelError as error:
        raise InputError(f"it cannot be opened as a workbook ({str(error).splitlines()[0]}); save it again") from None
    return [sheet for sheet in sheets if not sheet.is_empty]


def _workbook_sheet(book: fastexcel.ExcelReader, name: str) -> TypedSheet:
    """The library writes a number as text with nine decimals at most, so one that has more is written anew."""
    texts = _load_sheet(book, name, "string")
    numbers = _load_sheet(book, name, "float")
    exact = []
    for text, number in zip(texts, numbers, strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != number).arg_true()
        exact.append(text.scatter(rounded, number.gather(rounded).cast(pl.String)) if len(rounded) else text)
    return TypedSheet(name=name, headings=[], cells=pl.DataFrame(exact), numbers=numbers)


def _load_sheet(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def parquet_sheet(path: Path) -> TypedSheet:
    """Open a Parquet file, without the columns of a type that no tag or stamp has. Booleans become 1 and 0."""
    plain_types = ~pl.selectors.nested() & ~pl.selectors.binary() & ~pl.selectors.duration()
    try:
        frame = pl.read_parquet(path, glob=False).select(plain_types)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"it cannot be opened as Parquet ({error}); export it again") from None
    frame = frame.cast({pl.Boolean: pl.Int8}).fill_nan(None)
    return TypedSheet(name="", headings=[frame.columns], cells=frame, numbers=frame)
