"""Delimited text, such as CSV, as a sheet of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import charset_normalizer
import polars as pl

from softsense.errors import InputError
from softsense_train.historian.formats.quoting import with_stray_quotes_escaped
from softsense_train.historian.formats.sheet import SAMPLE_ROWS, SheetRow

SEPARATORS = "\t;|,"  # on a tie the earlier wins, because commas turn up inside numbers too
SEPARATOR_NAMES = {"tab": "\t", "space": " "}
MIN_SEPARATED_LINES = 3  # fewer lines with a separator may be only the prose above a table of spaces
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252", "cp1251", "cp932"]
ASIAN_ENCODINGS = ("gb18030", "cp932")
SAMPLE_BYTES = 2**20  # the encoding is judged by this much of the file
MAX_LINE_BYTES = 4 * 2**20  # far more than the most columns need, even with long names
MAX_MESS = 0.9  # how unlike prose charset_normalizer lets the text be, from 0 to 1; a table is very unlike it


class DelimitedSheet:
    """A `Sheet` of text in UTF-8. Its separator is worked out, unless it is given."""

    def __init__(self, content: bytes | Path, separator: str | None = None, name: str = "") -> None:
        self.name = name
        self._content = content
        chosen = SEPARATOR_NAMES.get(separator or "", separator) or self._find_separator()
        if len(chosen.encode()) != 1:
            raise InputError(f"--separator is {chosen!r}; give one plain character, tab or space")
        self.separator: str | None = chosen
        if chosen == " ":
            self._replace_spaces_with_tabs()
            chosen = "\t"
        self._separator = chosen
        self._content = with_stray_quotes_escaped(self._content, chosen)

    def rows(self) -> Iterator[SheetRow]:
        with self._open() as file:
            yield from _split(_lines(file), self._separator)

    def middle_rows(self) -> list[list[str]]:
        return [row.cells for row in _split(self._middle_lines(), self._separator)]

    def body(
        self, first_row: int, columns: Sequence[int], numeric: Collection[int] = (), *, decimal_comma: bool = False
    ) -> dict[int, pl.Series]:
        with self._open() as file:  # polars takes the number of columns from the first row.
            first_cells = next(_split(islice(_lines(file), first_row, None), self._separator)).cells
        width = max(len(first_cells), max(columns) + 1)
        schema = {str(column): pl.Float64 if column in numeric else pl.String for column in range(width)}
        try:
            frame = pl.read_csv(
                self._content,
                has_header=False,
                glob=False,
                skip_lines=first_row,
                separator=self._separator,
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

    def _find_separator(self) -> str:
        """Give the separator that splits the most lines alike. A long file is judged by its middle, not its preamble.

        Spaces count only where the best other separator splits next to no lines, or under a tenth as many as they do.
        """
        with self._open() as file:
            lines = list(islice(_filled(_lines(file)), 2 * SAMPLE_ROWS))
        if len(lines) == 2 * SAMPLE_ROWS:
            lines = self._middle_lines() or lines
        text = b"".join(lines)
        agreeing = {mark: _agreeing_lines(lines, mark) if mark.encode() in text else 0 for mark in SEPARATORS}
        best = max(agreeing, key=agreeing.__getitem__)
        spaced = _agreeing_lines(lines, " ")
        return " " if agreeing[best] < min(spaced, max(MIN_SEPARATED_LINES, spaced / 10)) else best

    def _middle_lines(self) -> list[bytes]:
        with self._open() as file:
            file.seek(file.seek(0, io.SEEK_END) // 2)
            file.readline(MAX_LINE_BYTES)  # This is the rest of a line.
            return list(islice(_filled(_lines(file)), SAMPLE_ROWS))

    def _replace_spaces_with_tabs(self) -> None:
        widths = Counter(len(line.split()) for line in self._middle_lines())
        width = max(widths, key=widths.__getitem__, default=0)
        with self._open() as file:
            self._content = b"\n".join(b"\t".join(_split_by_spaces(line, width)) for line in _lines(file))

    def _open(self) -> BinaryIO:
        return self._content.open("rb") if isinstance(self._content, Path) else io.BytesIO(self._content)


def _split(lines: Iterable[bytes], separator: str) -> Iterator[SheetRow]:
    """Yield the rows that are not blank. A quoted cell may span several lines, and a row has its first one's number."""
    texts = (line.decode("utf-8-sig", "replace") for line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    number = 0
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield SheetRow(number, cells)
            number = reader.line_num
    except csv.Error as error:
        raise InputError(f"it is not a table of text ({error}); export it as CSV") from None


def _split_by_spaces(line: bytes, width: int) -> list[bytes]:
    """Split a line of a table that has `width` columns. Names with spaces in them stand further apart than that."""
    words = line.split()
    if len(words) <= width:
        return words
    names = re.split(rb"\s\s+", line.strip())
    return names if len(names) in (width - 1, width) else words  # A date and its time may share a name.


def _agreeing_lines(lines: Sequence[bytes], separator: str) -> int:
    """Count the lines that split into the commonest number of cells, of two or more."""
    widths = Counter(len(row.cells) for row in _split(lines, separator) if len(row.cells) > 1)
    return max(widths.values(), default=0)


def _filled(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Pass over the lines that hold nothing but separators."""
    padding = f'{SEPARATORS} "\r\n'.encode()
    return (line for line in lines if line.strip(padding))


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES:
            raise _no_line_end()
        yield line


def _no_line_end() -> InputError:
    return InputError(f"it has a line of over {MAX_LINE_BYTES // 2**20} MiB, so it is damaged or is no table")


def read_utf8(path: Path, encoding: str | None) -> bytes | Path:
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
    # "°C" in a Western code page is also one Chinese character. Real Chinese or Japanese text has other bytes too.
    may_be_asian = sample.isascii() or re.search(rb"[\x80-\x9f]|[\xa0-\xff]{2}", sample)
    encodings = [name for name in ENCODINGS if may_be_asian or name not in ASIAN_ENCODINGS]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=encodings, threshold=MAX_MESS)
    if not matches:
        raise InputError("it is not text in a usual encoding; export it as CSV, or give --encoding")
    # The matches are ranked by how much like prose the text looks, which a few tag names never do.
    # Valid UTF-8 is no accident, so it wins whatever its rank.
    return max(matches, key=lambda match: match.encoding == "utf_8").encoding
