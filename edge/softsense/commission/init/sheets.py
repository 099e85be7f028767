"""A CSV file or a workbook as rows of text. CSV needs only the base install, and a workbook the xlsx extra."""

import csv
import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from softsense.errors import InputError, import_extra

MAX_LIST_BYTES = 32 * 2**20  # a larger file was almost surely named by mistake
MAX_UNPACKED_BYTES = 16 * MAX_LIST_BYTES
ZIP_START = b"PK\x03\x04"
WORKBOOK_STARTS = (ZIP_START, b"\xd0\xcf\x11\xe0")  # a zip archive such as xlsx, and the older xls
ODS_MARK = b"mimetypeapplication/vnd.oasis"
ODS_MARK_AT = 30  # the name of an archive's first file starts at this byte
SEPARATORS = ",;\t|"


class Sheet(NamedTuple):
    name: str | None  # None for a CSV file
    rows: list[list[str]]
    merged: Sequence[tuple[int, range]] = ()  # the column and the rows of each cell that is merged downwards


def read_sheets(path: Path, encoding: str) -> Iterator[Sheet]:
    """Yield each sheet of a workbook.

    A CSV file is yielded once for each separator that it might have. Only the right one will show the headings.
    """
    if path.stat().st_size > MAX_LIST_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_LIST_BYTES // 2**20} MiB. Is it the I/O list?")
    content = path.read_bytes()
    if content.startswith(WORKBOOK_STARTS):
        yield from _workbook_sheets(path, content)
        return
    text = content.decode(encoding).removeprefix("\ufeff")
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        yield Sheet(None, [list(map(_cell_text, row)) for row in reader])


def _workbook_sheets(path: Path, content: bytes) -> Iterator[Sheet]:
    calamine = import_extra("python_calamine", "xlsx")
    has_merges = not content.startswith(ODS_MARK, ODS_MARK_AT)  # calamine cannot give those of an ods file
    try:
        if content.startswith(ZIP_START):
            _check_unpacked_size(path, content)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)  # A blank scale would mean 1.
            rows = [
                [cell.value if isinstance(cell, calamine.CellError) else _cell_text(cell) for cell in row]
                for row in cells
            ]
            corners = sheet.merged_cell_ranges if has_merges else ()
            merged = [(left, range(top, bottom + 1)) for (top, left), (bottom, _) in corners if bottom > top]
            yield Sheet(name, rows, merged)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a workbook that can be read ({error}); save it again.") from None


def _check_unpacked_size(path: Path, content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        if sum(entry.file_size for entry in book.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES // 2**20} MiB. Is it the I/O list?")


def _cell_text(cell: object) -> str:
    """A workbook holds the address 40001 as 40001.0, so a float with no fraction is written as an integer."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()
