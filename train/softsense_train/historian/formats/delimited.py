"""Delimited text as a sheet of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import charset_normalizer
import polars as pl

from softsense.errors import InputError
from softsense_train.historian.formats.sheet import HEAD_ROWS

# On a tie the earlier wins: commas turn up inside numbers too. Spaces count only where nothing else does.
SEPARATORS = "\t;|,"
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252", "cp1251", "cp932"]
SAMPLE_BYTES = 2**20  # the encoding is judged by this much


class DelimitedSheet:
    name = ""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._content = _read_utf8(path, encoding)
        try:
            self.separator: str | None = max(SEPARATORS, key=self._agreement)
            if (lines := self._agreement(self.separator)) < (spaced := self._agreement(" ")) and lines < max(
                3, spaced / 10
            ):
                with self._open() as file:
                    self._content, self.separator = b"\n".join(b"\t".join(line.split()) for line in file), "\t"
            reader = self._head_reader(self.separator)
            rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
        except csv.Error as error:
            raise InputError(f"it is not a table of text ({error}); export it as CSV") from None
        self.head = [cells for cells, _ in rows]
        self._first_lines = [0, *(end for _, end in rows)]
        self.width = max(map(len, self.head), default=0)

    def _open(self) -> BinaryIO:
        return self._content.open("rb") if isinstance(self._content, Path) else io.BytesIO(self._content)

    def _head_reader(self, separator: str) -> Any:
        with self._open() as file:
            lines = [line.decode("utf-8-sig", "replace") for line in islice(file, HEAD_ROWS)]
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    def _agreement(self, separator: str) -> int:
        """How many lines split into the same number of cells, that number being more than one."""
        return max(Counter(len(row) for row in self._head_reader(separator) if len(row) > 1).values(), default=0)

    def line_of(self, row: int) -> int:
        known = min(row, len(self.head))
        return self._first_lines[known] + row - known + 1

    def body(
        self, first_row: int, columns: Sequence[int], numeric: Collection[int] = (), decimal_comma: bool = False
    ) -> dict[int, pl.Series]:
        schema = {str(i): pl.Float64 if i in numeric else pl.String for i in range(self.width + 1)}
        try:
            frame = pl.read_csv(
                self._content,
                has_header=False,
                glob=False,
                skip_lines=self._first_lines[first_row],
                separator=self.separator or ",",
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


def _read_utf8(path: Path, encoding: str | None) -> bytes | Path:
    """The file as UTF-8, its lines ending in LF or CRLF. A large one that already is so is left where it is."""
    with path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
    large = len(sample) == SAMPLE_BYTES
    if encoding is None:
        # Cut at a line's end, with the zero that follows it in UTF-16, so that no character is cut in two.
        sample = re.sub(rb"(?s)^(.*\n\0?).*", rb"\1", sample) if large else sample
        if not (matches := charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=0.9)):
            raise InputError("it is not text in a usual encoding; export it as CSV, or give --encoding")
        # It ranks by how much like prose the text looks, which a few tag names never do. UTF-8 is no accident.
        encoding = max(matches, key=lambda match: match.encoding == "utf_8").encoding
    if encoding == "utf_8" and large and b"\n" in sample:
        return path
    try:
        text = path.read_bytes().decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"it cannot be read as {encoding} ({error}); give another --encoding") from None
    return io.StringIO(text.removeprefix("\ufeff"), newline=None).getvalue().encode()
