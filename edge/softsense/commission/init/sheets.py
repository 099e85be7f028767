"""A CSV file or a workbook as rows of text, on the base install and the xlsx extra."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from softsense.errors import InputError, import_extra

MAX_BYTES = 32 * 2**20


def sheets(path: Path, encoding: str) -> Iterator[tuple[str, Sequence[Sequence[str]]]]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB. Is it the I/O list?")
    if (content := path.read_bytes())[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        calamine = import_extra("python_calamine", "xlsx")
        try:
            book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
            for name in book.sheet_names:
                rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                yield f"sheet {name}, ", [list(map(_cell_text, row)) for row in rows]
        except calamine.CalamineError as error:
            raise InputError(f"{path} is not a workbook that can be read ({error}); save it again.") from None
        return
    text = content.decode(encoding).removeprefix("\ufeff")
    for separator in ",;\t|":  # only the right one shows the headings
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        yield "", [[cell.strip() for cell in row] for row in reader]


def _cell_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
