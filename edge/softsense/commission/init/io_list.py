"""Reading an I/O list, which gives each tag's place on the PLC. It is a CSV file or a workbook."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from softsense.commission.init.cells import plain_words
from softsense.commission.init.sheets import Sheet, read_sheets
from softsense.errors import InputError

# Our name for each column, and the headings that lists give it. If a sheet has several of them, the first one wins.
HEADINGS = {
    "tag": ("tag", "tag name", "tagname", "tag no", "name", "signal", "signal name"),
    "address": (
        "modbus address",
        "address",
        "register",
        "register address",
        "modbus register",
        "addr",
        "logical address",
        "plc address",
        "s7 address",
    ),
    "node": ("node", "node id", "nodeid"),
    "table": ("table", "register type", "function", "function code"),
    "type": ("data type", "datatype", "type", "format"),
    "order": ("order", "byte order", "word order"),
    "scale": ("scale", "scaling", "scale factor", "factor", "multiplier", "gain"),
    "offset": ("offset",),
    "bit": ("bit",),
    "unit": ("unit id", "slave", "slave id", "slave address", "device id", "device address", "station"),
    "host": ("host", "ip", "ip address"),
}


@dataclass(frozen=True)
class ListedTag:
    """One line of the list. Its cells are interpreted only if a model wants the tag."""

    path: Path
    place: str  # such as "sheet AI, line 7"
    cells: dict[str, str]  # by our name for the column, without the tag's name and without empty cells
    unused_headings: tuple[str, ...]  # the headings of its sheet that mean nothing here


def read_io_list(path: Path, encoding: str) -> dict[str, list[ListedTag]]:
    """Return the lines of the list by the tag's name. A tag may be listed more than once."""
    listed: dict[str, list[ListedTag]] = {}
    try:
        for sheet in read_sheets(path, encoding):
            for name, line in _lines_of(path, sheet):
                listed.setdefault(name, []).append(line)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (UnicodeError, LookupError):
        raise InputError(
            f"{path} is not {encoding} text; give --encoding, such as cp1252, gb18030 or utf-16."
        ) from None
    except csv.Error as error:
        raise InputError(f"{path} is not a table of text ({error}); save it as CSV or xlsx.") from None
    if not listed:
        raise InputError(f"{path} has no columns named tag and address, or tag and node, with lines below them.")
    return listed


def _lines_of(path: Path, sheet: Sheet) -> Iterator[tuple[str, ListedTag]]:
    """Yield each line below the headings that names a tag, with that name. Titles above the headings are skipped."""
    prefix = "" if sheet.name is None else f"sheet {sheet.name}, "
    columns: dict[str, int] = {}
    for number, row in enumerate(sheet.rows, 1):
        if not columns:
            columns = _find_columns(row)
            unused = tuple(cell for i, cell in enumerate(row) if cell and i not in columns.values())
            continue
        cells = {column: row[i] for column, i in columns.items() if i < len(row) and row[i]}
        if "tag" in cells:
            name = cells.pop("tag")
            yield name, ListedTag(path=path, place=f"{prefix}line {number}", cells=cells, unused_headings=unused)


def _find_columns(row: Sequence[str]) -> dict[str, int]:
    """Return the index of each known column, or nothing if this is not the row of headings."""
    headings = [plain_words(cell) for cell in row]
    columns = {}
    for column, spellings in HEADINGS.items():
        present = [spelling for spelling in spellings if spelling in headings]
        if present:
            columns[column] = headings.index(present[0])
    is_header = "tag" in columns and ("address" in columns or "node" in columns)
    return columns if is_header else {}
