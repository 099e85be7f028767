"""Delimited text as a sheet of cells."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path

import charset_normalizer
import polars as pl

from softsense.errors import InputError

HEAD_ROWS = 300
HEAD_BYTES = 4 * 2**20
MOST_BYTES = 4 * 2**30
MOST_COLUMNS = 5_000
SEPARATORS = "\t;|,"  # on a tie the earlier wins: commas turn up inside numbers too
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252", "cp1251", "cp932"]


class DelimitedSheet:
    """`head` holds the first rows as text, for working out the layout; `body` reads the rest in bulk."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._content = _read_utf8(path, encoding)
        self._lines = list(islice(io.BytesIO(self._content), HEAD_ROWS))
        text = [line.decode(errors="replace") for line in self._lines]
        try:
            self.separator = max(SEPARATORS, key=lambda separator: _agreement(text, separator))
            reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
            rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
        except csv.Error as error:
            raise InputError(f"it is not a table of text ({error}); export it as CSV") from None
        self.head = [cells for cells, _ in rows]
        self._first_lines = [0, *(end for _, end in rows)]
        self.width = max(map(len, self.head), default=0)
        if self.width > MOST_COLUMNS:
            raise InputError(f"it has {self.width:,} columns, and the limit is {MOST_COLUMNS:,}; export fewer tags")

    def line_of(self, row: int) -> int:
        """The line number that an editor shows for a row."""
        known = min(row, len(self.head))
        return self._first_lines[known] + row - known + 1

    def body(
        self, first_row: int, columns: Sequence[int], numeric: Collection[int] = (), decimal_comma: bool = False
    ) -> dict[int, pl.Series]:
        """Columns from `first_row` down, as text; `numeric` ones as numbers, null where not plainly so."""
        schema = {str(i): pl.Float64 if i in numeric else pl.String for i in range(self.width + 1)}
        try:
            frame = pl.read_csv(
                self._content,
                has_header=False,
                skip_lines=self._first_lines[first_row],
                separator=self.separator,
                schema=schema,
                decimal_comma=decimal_comma,
                encoding="utf8-lossy",
                ignore_errors=True,
                truncate_ragged_lines=True,
                missing_columns="insert",
                columns=sorted(columns),
            )
        except pl.exceptions.PolarsError:
            raise InputError("its cells cannot be told apart; look for a quotation mark that is never closed") from None
        return {i: frame[str(i)] for i in columns}


def _read_utf8(path: Path, encoding: str | None) -> bytes:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"it is over the limit of {MOST_BYTES // 2**30} GiB; export fewer tags, or longer periods")
    content = path.read_bytes()
    if encoding is None:
        if (match := charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS).best()) is None:
            raise InputError("it is not text in a usual encoding; export it as CSV, or give --encoding")
        encoding = match.encoding
    try:
        text = content.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"it cannot be read as {encoding} ({error}); give another --encoding") from None
    return io.StringIO(text.removeprefix("\ufeff"), newline=None).getvalue().encode()


def _agreement(lines: Sequence[str], separator: str) -> int:
    """How many lines split into the same number of cells, that number being more than one."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if len(row) > 1)
    return max(widths.values(), default=0)
