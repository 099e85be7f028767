"""A file's format is recognised here, and the file is opened as sheets."""

from collections.abc import Sequence
from pathlib import Path

from softsense.errors import InputError
from softsense_train.historian.formats.delimited import DelimitedSheet
from softsense_train.historian.formats.sheet import Sheet
from softsense_train.historian.formats.workbook import parquet_sheet, workbook_sheets

GIB = 2**30
MAX_FILE_BYTES = 4 * GIB  # all of a file's cells are held in memory

# The first four bytes of each kind of file.
XLSX_MAGIC = b"PK\x03\x04"
XLS_MAGIC = b"\xd0\xcf\x11\xe0"
PARQUET_MAGIC = b"PAR1"


def open_sheets(path: Path, encoding: str | None, separator: str | None = None) -> Sequence[Sheet]:
    """Open a file by its content, not its name: historians save text as .xls, and people save workbooks as .csv."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"it is over the limit of {MAX_FILE_BYTES // GIB} GiB; export fewer tags, or longer periods")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic in (XLSX_MAGIC, XLS_MAGIC):
        return workbook_sheets(path)
    if magic == PARQUET_MAGIC:
        return [parquet_sheet(path)]
    return [DelimitedSheet(path, encoding, separator)]
