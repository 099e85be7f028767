"""Delimited text, such as CSV, as a sheet of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import charset_normalizer
import polars as pl

from softsense.errors import InputError
from softsense_train.historian.formats.sheet import HEAD_ROWS

SEPARATORS = "\t;|,"  # on a tie the earlier wins, because commas turn up inside numbers too
MIN_SEPARATED_LINES = 3  # fewer lines with a separator may be only the prose above a table of spaces
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252", "cp1251", "cp932"]
SAMPLE_BYTES = 2**20  # the encoding is judged by this much of the file
MAX_LINE_BYTES = 4 * 2**20  # far more than the most columns need, even with long names
MAX_MESS = 0.9  # how unlike prose charset_normalizer lets the text be, from 0 to 1; a table is very unlike it


class DelimitedSheet:
    """A `Sheet` of text. Its encoding, unless that is given, and its separator are worked out from its start."""

    name = ""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._content = _read_utf8(path, encoding)
        self.head: list[list[str]] = []
        self._lines_before = [0]  # for each row; a quoted cell may span several lines
        try:
            separator = max(SEPARATORS, key=self._agreeing_lines)
            if self._is_split_by_spaces(separator):
                self._replace_spaces_with_tabs()
                separator = "\t"
            self._read_head(separator)
        except csv.Error as error:
            raise InputError(f"it is not a table of text ({error}); export it as CSV") from None
        self.separator: str | None = separator
        self.width = max(map(len, self.head), default=0)

    def line_of(self, row: int) -> int:
        """Give a row's line number. Below the head, each row is taken to be one line."""
        known = min(row, len(self.head))
        return self._lines_before[known] + row - known + 1

    def body(
        self, first_row: int, columns: Sequence[int], numeric: Collection[int] = (), *, decimal_comma: bool = False
    ) -> dict[int, pl.Series]:
        schema = {str(column): pl.Float64 if column in numeric else pl.String for column in range(self.width + 1)}
        try:
            frame = pl.read_csv(
                self._content,
                has_header=False,
                glob=False,
                skip_lines=self._lines_before[first_row],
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
        return {column: frame[str(column)] for column in columns}

    def _is_split_by_spaces(self, best_separator: str) -> bool:
        """Spaces count only where the best separator splits next to no lines, or under a tenth as many as they do."""
        separated = self._agreeing_lines(best_separator)
        spaced = self._agreeing_lines(" ")
        return separated < spaced and separated < max(MIN_SEPARATED_LINES, spaced / 10)

    def _agreeing_lines(self, separator: str) -> int:
        """Count the lines of the head that split into the commonest number of cells, of two or more."""
        widths = Counter(len(row) for row in self._head_reader(separator) if len(row) > 1)
        return max(widths.values(), default=0)

    def _replace_spaces_with_tabs(self) -> None:
        with self._open() as file:
            self._content = b"\n".join(b"\t".join(line.split()) for line in _lines(file))

    def _read_head(self, separator: str) -> None:
        reader = self._head_reader(separator)
        for row in reader:
            self.head.append([cell.strip() for cell in row])
            self._lines_before.append(reader.line_num)

    def _head_reader(self, separator: str) -> Any:
        with self._open() as file:
            lines = list(islice(_lines(file), HEAD_ROWS))
        return csv.reader(
            [line.decode("utf-8-sig", "replace") for line in lines], delimiter=separator, skipinitialspace=True
        )

    def _open(self) -> BinaryIO:
        return self._content.open("rb") if isinstance(self._content, Path) else io.BytesIO(self._content)


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES:
            raise _no_line_end()
        yield line


def _no_line_end() -> InputError:
    return InputError(f"it has a line of over {MAX_LINE_BYTES // 2**20} MiB, so it is damaged or is no table")


def _read_utf8(path: Path, encoding: str | None) -> bytes | Path:
    """Give the file as UTF-8, with lines that end in LF or CRLF. For a large file that is so already, give its path."""
    with path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
        # A copy that was cut short is often filled up with zeros, so the end is looked at too.
        for start in (0, max(path.stat().st_size - MAX_LINE_BYTES, 0)):
            file.seek(start)
            piece = file.read(MAX_LINE_BYTES)
            if len(piece) == MAX_LINE_BYTES and b"\n" not in piece and b"\r" not in piece:
                raise _no_line_end()
    is_large = len(sample) == SAMPLE_BYTES
    if encoding is None:
        if is_large:
            # Cut at a line's end, with the zero that follows it in UTF-16, so that no character is cut in two.
            sample = re.sub(rb"(?s)^(.*\n\0?).*", rb"\1", sample)
        encoding = _detect_encoding(sample)
    if encoding == "utf_8" and is_large and b"\n" in sample:
        return path
    try:
        text = path.read_bytes().decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"it cannot be read as {encoding} ({error}); give another --encoding") from None
    return io.StringIO(text.removeprefix("\ufeff"), newline=None).getvalue().encode()


def _detect_encoding(sample: bytes) -> str:
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=MAX_MESS)
    if not matches:
        raise InputError("it is not text in a usual encoding; export it as CSV, or give --encoding")
    # The matches are ranked by how much like prose the text looks, which a few tag names never do.
    # Valid UTF-8 is no accident, so it wins whatever its rank.
    return max(matches, key=lambda match: match.encoding == "utf_8").encoding
