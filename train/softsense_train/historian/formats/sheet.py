"""What a sheet of cells offers, whatever the format of its file."""

from collections.abc import Collection, Sequence
from typing import Protocol

import polars as pl

HEAD_ROWS = 300  # the layout is judged by these alone, so that it costs no more for a large file
MAX_COLUMNS = 5_000  # of one file; also the limit on the tags of a table that has a row for each sample


class Sheet(Protocol):
    """A grid of cells. Its rows and columns count from 0."""

    name: str  # empty unless the file is a workbook
    head: list[list[str]]  # the first rows as text, for working out the layout
    width: int  # how many cells the head's widest row has
    separator: str | None  # None if the file is not text, and so stores numbers as numbers

    def line_of(self, row: int) -> int:
        """Give the number that an editor or a spreadsheet shows for a row."""

    def body(
        self, first_row: int, columns: Sequence[int], numeric: Collection[int] = (), *, decimal_comma: bool = False
    ) -> dict[int, pl.Series]:
        """Give these columns from `first_row` down, as text.

        The `numeric` ones come as numbers, with null for a cell that is not plainly a number. The column `width`
        may be asked for too: it holds anything beyond the head's widest row.
        """
