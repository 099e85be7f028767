"""An I/O list, as CSV or a workbook: each tag's place on the PLC, in the words that such lists use."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from softsense.errors import InputError, choose_from
from softsense.gateway.config import plugin

MOST_BYTES = 32 * 2**20
HEADINGS = {
    "tag": ("tag", "tag name", "tagname", "name", "signal", "signal name"),
    "address": ("modbus address", "address", "register", "register address", "modbus register", "addr"),
    "node": ("node", "node id", "nodeid"),
    "table": ("table", "register type", "function", "function code"),
    "type": ("data type", "datatype", "type", "format"),
    "order": ("order", "byte order", "word order"),
    "scale": ("scale", "scaling", "scale factor", "factor", "multiplier", "gain"),
    "offset": ("offset",),
    "bit": ("bit",),
    "unit": ("unit id", "slave", "slave id", "device id"),
    "host": ("host", "ip", "ip address"),
}
TABLES = {
    "holding": ("holding", "holding register", "hr", "4x", "3", "03"),
    "input": ("input", "input register", "ir", "3x", "4", "04"),
    "coil": ("coil", "0x", "1", "01"),
    "discrete": ("discrete", "discrete input", "di", "1x", "2", "02"),
}
TYPES = {
    "float32": ("float", "real", "f32", "single"),
    "float64": ("double", "lreal", "f64"),
    "int16": ("int", "short", "i16", "s16"),
    "uint16": ("uint", "word", "ushort", "u16"),
    "int32": ("dint", "i32", "s32"),
    "uint32": ("udint", "dword", "u32"),
    "int64": ("lint",),
    "uint64": ("ulint", "lword"),
    "bool": ("bit", "boolean"),
}
ORDERS = {"ABCD": ("big endian",), "CDAB": ("word swap", "word swapped"), "BADC": ("byte swap",), "DCBA": ()}
_PREFIXES = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}


@dataclass(frozen=True)
class Listed:
    """One line of the list. Its cells are read only if a model wants the tag."""

    place: str
    cells: dict[str, str]

    def keys(self, first_address: int | None, kind: str | None) -> dict[str, Any]:
        """The tag's keys in the config, but for its source. `kind` is the type of a register that has none."""
        cells = self.cells
        keys: dict[str, Any] = {"node": cells["node"]} if "node" in cells else _modbus(cells, first_address, kind)
        return keys | {key: _number(key, cells[key]) for key in ("scale", "offset") if key in cells}


def read_io_list(path: Path, encoding: str) -> dict[str, list[Listed]]:
    listed: dict[str, list[Listed]] = {}
    try:
        for sheet, rows in _sheets(path, encoding):
            columns: dict[str, int] = {}
            for number, row in enumerate(rows, 1):
                if not columns:
                    columns = _columns(row)
                elif "tag" in (cells := {key: row[i] for key, i in columns.items() if i < len(row) and row[i]}):
                    listed.setdefault(cells.pop("tag"), []).append(Listed(f"{path}: {sheet}line {number}", cells))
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


def _sheets(path: Path, encoding: str) -> Iterator[tuple[str, Sequence[Sequence[str]]]]:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over the limit of {MOST_BYTES // 2**20} MiB. Is it the I/O list?")
    if (content := path.read_bytes())[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        calamine = plugin("python_calamine", "xlsx")
        try:
            book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content), load_merged_cells=False)
            for name in book.sheet_names:
                rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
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


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text.casefold()).strip()


def _columns(row: Sequence[str]) -> dict[str, int]:
    names = list(map(_plain, row))
    columns = {key: names.index(word) for key, words in HEADINGS.items() for word in words[::-1] if word in names}
    return columns if "tag" in columns and columns.keys() & {"address", "node"} else {}


def _modbus(cells: dict[str, str], first_address: int | None, kind: str | None) -> dict[str, Any]:
    table = _word("table", cells["table"], TABLES) if "table" in cells else None
    written, _, bit = cells.get("address", "").replace(":", ".").partition(".")
    if (match := re.fullmatch(r"([0134])(?:[xX](\d{1,5})|(\d{4,5}))", written)) and table in (
        None,
        _PREFIXES[match[1]],
    ):
        table, address = _PREFIXES[match[1]], int(match[2] or match[3]) - 1
    elif not (table and written.isdecimal()):
        raise InputError(
            f"the address is {cells.get('address', '')!r}; write it like 40001, or add a column named table"
        )
    elif first_address is None:
        raise InputError(f"the address {written} may count from 0 or from 1; give --first-address")
    else:
        address = int(written) - first_address
    keys: dict[str, Any] = {"table": table, "address": address}
    keys |= {"unit": _whole("unit id", cells["unit"])} if "unit" in cells else {}
    kind = _word("type", cells["type"], TYPES) if "type" in cells else None if bit or "bit" in cells else kind
    if table in ("coil", "discrete"):
        return keys
    if "bit" in cells or (bit and (kind in (None, "bool") or bit != "0")):  # a spreadsheet may write 40001.0
        return keys | {"bit": _whole("bit", cells.get("bit", bit))}
    if kind is None:
        raise InputError("it has no type; add a column named type, or give --type for all such lines")
    return keys | {"type": kind} | ({"order": _word("order", cells["order"], ORDERS)} if "order" in cells else {})


def _word(what: str, cell: str, words: dict[str, tuple[str, ...]]) -> str:
    plain = _plain(cell)
    for word, others in words.items():
        if plain.replace(" ", "") == word.casefold() or plain.removesuffix("s") in others:
            return word
    raise InputError(f"the {what} is {cell!r}; {choose_from(words)}")


def _whole(what: str, cell: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,9})(\.0+)?", cell)):
        raise InputError(f"the {what} is {cell!r}; write a whole number")
    return int(match[1])


def _number(what: str, cell: str) -> float:
    try:
        if not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell):  # one, or a thousand?
            return float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        pass
    raise InputError(f"the {what} is {cell!r}; write a plain number, such as 0.1 or 1000")
