"""A quotation mark inside a bare cell, such as the inch mark of `6" valve`, is a part of that cell's text.

Spreadsheets and Python's `csv` read it so. polars takes it for the start of a quoted cell when it counts the lines.
"""

import mmap
import re
from codecs import BOM_UTF8
from pathlib import Path


def with_stray_quotes_escaped(content: bytes | Path, separator: str) -> bytes | Path:
    """Give the text with each such cell in proper quotes. Text that has none is given back as it is."""
    if isinstance(content, bytes):
        return _escaped(content, separator.encode()) or content
    with content.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return _escaped(text, separator.encode()) or content


def _escaped(text: bytes | mmap.mmap, separator: bytes) -> bytes | None:
    """Give None if there is nothing to change."""
    if text.find(b'"') < 0:
        return None
    ends = re.escape(separator) + rb"\r\n"
    # A quoted cell may follow the byte order mark, spaces of padding, or the = by which a spreadsheet keeps text.
    cell_start = rb"(?:(?<![^%b])|(?<=^%b)|(?<=[%b ][ =]))" % (ends, BOM_UTF8, ends)
    sound_text = re.compile(rb'(?:[^"]++|%b(?:"[^"]*+")++)*+' % cell_start)
    rest_of_cell = re.compile(rb"[^%b]*" % ends)
    text_start = len(BOM_UTF8) if text[: len(BOM_UTF8)] == BOM_UTF8 else 0
    pieces = []
    copied = 0
    position = text_start
    while (quote := _end_of(sound_text, text, position)) < len(text):
        line_start = max(text_start, text.rfind(b"\n", 0, quote) + 1)
        start = max(line_start, text.rfind(separator, line_start, quote) + 1)
        is_bare = start >= position and text[start:quote].strip() and b'"' not in text[start:quote]
        position = _end_of(rest_of_cell, text, quote)
        if is_bare:
            pieces += [text[copied:start], b'"', text[start:position].replace(b'"', b'""'), b'"']
            copied = position
    return b"".join([*pieces, text[copied:]]) if pieces else None


def _end_of(pattern: re.Pattern[bytes], text: bytes | mmap.mmap, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
