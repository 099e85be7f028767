"""What a sheet of cells offers, whatever the format of its file."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

import polars as pl

SAMPLE_ROWS = 300  # a layout is judged by this many rows at a time, so that it costs no more for a large file
MAX_COLUMNS = 5_000  # of one file; also the limit on the tags of a table that has a row for each sample


class SheetRow(NamedTuple):
    number: int  # from 0, so an editor or a spreadsheet shows one more
    cells: list[str]


class Sheet(Protocol):
    """A grid of cells. Its rows and columns count from 0."""

    name: str  # empty unless the file is a workbook
    separator: str | None  # None if the file is not text, and so stores numbers as numbers

    def rows(self) -> Iterator[SheetRow]:
        """Yield the rows that are not blank, as text, from the top. This is slow for many rows."""

    def middle_rows(self) -> list[list[str]]:
        """Give up to `SAMPLE_ROWS` rows that are not blank, from the middle of the sheet on."""

    def body(
        self, first_row: int, columns: Sequence[int], numeric: Collection[int] = (), *, decimal_comma: bool = False
    ) -> dict[int, pl.Series]:
        """Give these columns from `first_row` down, as text, with null beyond the end of a row.

        The `numeric` ones come as numbers, with null for a cell that is not plainly a number.
        """
