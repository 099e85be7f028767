"""Workbooks and Parquet: sheets whose numbers are stored as numbers."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import fastexcel
import polars as pl

from softsense.errors import InputError
from softsense_train.historian.formats.sheet import HEAD_ROWS


class TypedSheet:
    """`cells` holds every row after the `above` ones; `exact` gives the same rows with full precision."""

    separator: str | None = None

    def __init__(
        self, name: str, above: list[list[str]], cells: pl.DataFrame, exact: Callable[[], pl.DataFrame]
    ) -> None:
        self.name, self.width, self._above, self._cells, self._exact = name, cells.width, len(above), cells, exact
        text = cells.head(HEAD_ROWS).cast(pl.String).fill_null("")
        self.head = above + [[cell.strip() for cell in row] for row in text.rows()]

    def line_of(self, row: int) -> int:
        return row + 1

    def body(
        self, first_row: int, columns: Sequence[int], numeric: Collection[int] = (), decimal_comma: bool = False
    ) -> dict[int, pl.Series]:
        start = max(first_row - self._above, 0)
        cells, numbers = self._cells[start:], (self._exact() if numeric else self._cells)[start:]

        def column(i: int) -> pl.Series:
            if i == self.width:
                return pl.Series([None] * len(cells), dtype=pl.String)
            return numbers[:, i].cast(pl.Float64, strict=False) if i in numeric else cells[:, i].cast(pl.String)

        return {i: column(i) for i in columns}


def workbook_sheets(path: Path) -> list[TypedSheet]:
    try:
        book = fastexcel.read_excel(path.read_bytes())

        def load(name: str, kind: fastexcel.DType) -> pl.DataFrame:
            return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()

        def sheet(name: str) -> TypedSheet:
            return TypedSheet(name, [], load(name, "string"), lambda: load(name, "float"))

        return [own for own in map(sheet, book.sheet_names) if own.width]
    except fastexcel.FastExcelError as error:
        raise InputError(f"it cannot be opened as a workbook ({str(error).splitlines()[0]}); save it again") from None


def parquet_sheet(path: Path) -> TypedSheet:
    try:
        frame = pl.read_parquet(path, glob=False).select(
            ~pl.selectors.nested() & ~pl.selectors.binary() & ~pl.selectors.duration()
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"it cannot be opened as Parquet ({error}); export it again") from None
    frame = frame.cast({pl.Boolean: pl.Int8}).fill_nan(None)
    return TypedSheet("", [frame.columns], frame, lambda: frame)
