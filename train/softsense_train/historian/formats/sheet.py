"""A file as sheets of cells, whatever its format."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

import polars as pl

from softsense.errors import InputError

HEAD_ROWS = 300
MAX_BYTES = 4 * 2**30
MAX_COLUMNS = 5_000

_WORKBOOKS, _PARQUET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1"


class Sheet(Protocol):
    name: str  # within its file, where that has several
    head: list[list[str]]  # the first rows as text, for working out the layout
    width: int
    separator: str | None  # None where numbers are stored as numbers

    def line_of(self, row: int) -> int:
        """The number that an editor or spreadsheet shows for a row."""

    def body(
        self, first_row: int, columns: Sequence[int], numeric: Collection[int] = (), decimal_comma: bool = False
    ) -> dict[int, pl.Series]:
        """Columns from `first_row` down, as text; `numeric` ones as numbers, null where not plainly so.

        Column `width` may be asked for too: it holds anything beyond the head's widest row.
        """


def open_sheets(path: Path, encoding: str | None) -> Sequence[Sheet]:
    """Go by what is in the file: historians save text as .xls, and people save workbooks as .csv."""
    from softsense_train.historian.formats import delimited
    from softsense_train.historian.formats import workbook as typed

    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES // 2**30} GiB; export fewer tags, or longer periods")
    with path.open("rb") as file:
        start = file.read(4)
    sheets: Sequence[Sheet]
    if start in _WORKBOOKS:
        sheets = typed.workbook_sheets(path)
    else:
        sheets = [typed.parquet_sheet(path) if start == _PARQUET else delimited.DelimitedSheet(path, encoding)]
    if (width := max((sheet.width for sheet in sheets), default=0)) > MAX_COLUMNS:
        raise InputError(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}; export fewer tags")
    return sheets
