"""An I/O list, as CSV or a workbook: each tag's place on the PLC, in the words that such lists use."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from softsense.commission.init.sheets import sheets
from softsense.errors import InputError, choose_from

HEADINGS = {
    "tag": ("tag", "tag name", "tagname", "tag no", "name", "signal", "signal name"),
    "address": ("modbus address", "address", "register", "register address", "modbus register", "addr"),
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
ORDERS = {
    "ABCD": ("big endian",),
    "CDAB": ("word swap", "word swapped"),
    "BADC": ("byte swap",),
    "DCBA": ("little endian",),
}
NO_TYPE = ("ai", "ao", "di", "do", "", "n a")  # a kind of signal says nothing of its bytes
_PREFIXES = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}


@dataclass(frozen=True)
class Listed:
    """One line of the list. Its cells are read only if a model wants the tag."""

    place: str
    cells: dict[str, str]
    unread: tuple[str, ...]  # the headings of its sheet that mean nothing here

    def keys(self, first_address: int | None, kind: str | None) -> dict[str, Any]:
        """The tag's keys in the config, but for its source. `kind` is the type of a register that has none."""
        cells = self.cells
        keys: dict[str, Any] = {"node": cells["node"]} if "node" in cells else _modbus(cells, first_address, kind)
        scaling = {key: _number(key, cells[key]) for key in ("scale", "offset") if key in cells}
        if scaling.get("offset") and "address" in keys and scaling["offset"] - keys["address"] in (0, 1):
            raise InputError(
                "its offset seems to be the register's, and would be added to its value; rename that column"
            )
        return keys | scaling


def read_io_list(path: Path, encoding: str) -> dict[str, list[Listed]]:
    listed: dict[str, list[Listed]] = {}
    try:
        for sheet, rows in sheets(path, encoding):
            columns: dict[str, int] = {}
            for number, row in enumerate(rows, 1):
                if not columns:
                    columns = _columns(row)
                    unread = tuple(cell for i, cell in enumerate(row) if cell and i not in columns.values())
                elif "tag" in (cells := {key: row[i] for key, i in columns.items() if i < len(row) and row[i]}):
                    listed.setdefault(cells.pop("tag"), []).append(
                        Listed(f"{path}: {sheet}line {number}", cells, unread)
                    )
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


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text.casefold()).strip()


def _columns(row: Sequence[str]) -> dict[str, int]:
    names = list(map(_plain, row))
    columns = {key: names.index(word) for key, words in HEADINGS.items() for word in words[::-1] if word in names}
    return columns if "tag" in columns and columns.keys() & {"address", "node"} else {}


def _modbus(cells: dict[str, str], first_address: int | None, kind: str | None) -> dict[str, Any]:
    table = _word("table", cells["table"], TABLES) if "table" in cells else None
    written, _, bit = re.sub(r"\s*-\s*\d+$", "", cells.get("address", "")).replace(":", ".").partition(".")
    plain = table and first_address is not None and written.isdecimal()
    match = re.fullmatch(r"([0134])(?:[xX](\d{1,5})|(\d{4,5}))", written)
    if match and not plain and table in (None, _PREFIXES[match[1]]):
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
    bit, typed = cells.get("bit", bit), _plain(cells.get("type", "")) not in NO_TYPE
    kind = _word("type", cells["type"], TYPES) if typed else None if bit else kind
    if table in ("coil", "discrete"):
        return keys
    if bit and (kind in (None, "bool") or _whole("bit", bit)):  # beside a number's type, a 0 only fills the cell
        if kind in ("float32", "float64"):
            raise InputError(f"it is a {kind}, and so cannot be bit {bit}")
        return keys | {"bit": _whole("bit", bit)}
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
