"""Turning the cells of one line of an I/O list into a tag's keys in the config. What is in doubt is never guessed."""

import re
from collections.abc import Mapping
from typing import Any

from softsense.commission.init.plc import Kind
from softsense.errors import InputError, choose_from
from softsense.sources.modbus.tags import BIT_TABLES
from softsense.sources.s7.addresses import looks_like_s7, parse_address

# The config's words, each with the other words that lists use for it.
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
    "int8": ("sint",),
    "uint8": ("usint", "byte"),
    "bcd16": ("bcd",),
    "bcd32": (),
    "bool": ("bit", "boolean"),
}
ORDERS = {
    "ABCD": ("big endian",),
    "CDAB": ("word swap", "word swapped"),
    "BADC": ("byte swap",),
    "DCBA": ("little endian",),
}
NO_TYPE = ("ai", "ao", "di", "do", "", "n a")  # a kind of signal says nothing of its bytes
_NO_TYPE_MESSAGE = "it has no type; add a column named type, or give --type for all such lines"

# In the Modicon notation, such as 40001, 400001 or 4x0001, the first digit is the table and the rest counts from 1.
_MODICON_ADDRESS = re.compile(r"([0134])(?:[xX](\d{1,5})|(\d{4,5}))")
_MODICON_TABLES = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}
# Schneider writes the holding register 20 as %MW20 or, for a float, %MF20. Its bit 3 is %MW20.3 or %MW20:X3.
_SCHNEIDER_ADDRESS = re.compile(r"%?M(?P<width>[WF]?) *(?P<number>\d{1,5})(?:(?:\.|:X)(?P<bit>\d+))?", re.IGNORECASE)
_IEC_ADDRESS = re.compile(r"%[MIQ].*", re.IGNORECASE)  # every maker has these, and each counts them in its own way
_END_OF_RANGE = re.compile(r"\s*-\s*\d+$")  # as in 40001-40002
_AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # is 1,000 one, or a thousand?


def tag_keys(
    cells: Mapping[str, str], kind: Kind | None, first_address: int | None, default_type: str | None
) -> dict[str, Any]:
    """Return the tag's keys in the config, except for its source.

    `kind` is that of the tag's PLC, if it is known. `first_address` is what the list's plain addresses count from.
    `default_type` is for a number that has no type.
    """
    keys: dict[str, Any]
    if "node" in cells:
        keys = {"node": cells["node"]}
    elif _kind_of_address(cells.get("address", ""), kind) == "s7":
        keys = _s7_keys(cells, default_type)
    else:
        keys = _modbus_keys(_from_schneider(cells, first_address), first_address, default_type)
    scaling = {key: _parse_number(key, cells[key]) for key in ("scale", "offset") if key in cells}
    if scaling.get("offset") and "table" in keys and scaling["offset"] - keys["address"] in (0, 1):
        raise InputError("its offset seems to be the register's, and would be added to its value; rename that column")
    return keys | scaling


def plain_words(text: str) -> str:
    """Reduce text to lower-case words with single spaces, so that "Tag_No." becomes "tag no"."""
    return re.sub(r"[\W_]+", " ", text.casefold()).strip()


def _kind_of_address(address: str, kind: Kind | None) -> Kind:
    """Tell which protocol reads this address. The kind of PLC decides, or else the way in which it is written."""
    if kind == "opcua":
        raise InputError("it has no node, but its PLC is an OPC UA server; add a column named node, or change --plc")
    if kind:
        return kind
    if _IEC_ADDRESS.fullmatch(address):
        raise InputError(
            f"{address} is another place in a Siemens PLC than in a Schneider one; "
            "give --plc as s7://HOST or as modbus://HOST"
        )
    return "s7" if looks_like_s7(address) else "modbus"


def _s7_keys(cells: Mapping[str, str], default_type: str | None) -> dict[str, Any]:
    address = cells.get("address", "")
    is_bit = parse_address(address).bit is not None
    if not is_bit and cells.get("bit", "0") != "0":  # beside a number, a 0 only fills the cell
        raise InputError("an S7 address includes its bit; write it like DB10.DBX0.3, and leave the bit column empty")
    type_name = _type_name(cells, "bool" if is_bit else default_type)
    if type_name is None:
        raise InputError(_NO_TYPE_MESSAGE)
    return {"address": address} if type_name == "bool" else {"address": address, "type": type_name}


def _from_schneider(cells: Mapping[str, str], first_address: int | None) -> Mapping[str, str]:
    """Rewrite an address such as %MW20 in the Modicon notation. Any other line is returned as it is."""
    address = cells.get("address", "")
    match = _SCHNEIDER_ADDRESS.fullmatch(address)
    if match and (match["width"] or not match["bit"]):
        table_digit = "4" if match["width"] else "0"
        number = int(match["number"]) + 1 - (first_address or 0)
        bit = f".{match['bit']}" if match["bit"] else ""
        implied = {"type": "float32"} if match["width"].upper() == "F" else {}
        return {**implied, **cells, "address": f"{table_digit}x{number}{bit}"}
    if looks_like_s7(address) or _IEC_ADDRESS.fullmatch(address):
        raise InputError(
            f"{address} has no one place in Modbus; write it as %MW20 or like 40021, or give --plc as s7://HOST"
        )
    return cells


def _modbus_keys(cells: Mapping[str, str], first_address: int | None, default_type: str | None) -> dict[str, Any]:
    # A bit may follow the register's number, as in 40001.3 or 40001:3.
    written = _END_OF_RANGE.sub("", cells.get("address", ""))
    number, _, bit_suffix = written.replace(":", ".").partition(".")
    table, address = _locate(cells, number, first_address)
    keys: dict[str, Any] = {"table": table, "address": address}
    if "unit" in cells:
        keys["unit"] = _parse_integer("unit id", cells["unit"])
    bit = cells.get("bit", bit_suffix)
    type_name = _type_name(cells, None if bit else default_type)
    if table in BIT_TABLES:
        return keys
    return keys | _register_keys(cells, type_name, bit)


def _locate(cells: Mapping[str, str], number: str, first_address: int | None) -> tuple[str, int]:
    """Return the table and the zero-based address. `number` is the address as listed, without any bit."""
    table = _parse_word("table", cells["table"], TABLES) if "table" in cells else None
    may_be_plain = table is not None and number.isdecimal()
    if table and may_be_plain and first_address is not None:
        return table, int(number) - first_address
    modicon = _MODICON_ADDRESS.fullmatch(number)
    if modicon and table in (None, _MODICON_TABLES[modicon[1]]):
        return _MODICON_TABLES[modicon[1]], int(modicon[2] or modicon[3]) - 1
    if may_be_plain:
        raise InputError(f"the address {number} may count from 0 or from 1; give --first-address")
    raise InputError(f"the address is {cells.get('address', '')!r}; write it like 40001, or add a column named table")


def _type_name(cells: Mapping[str, str], default: str | None) -> str | None:
    if plain_words(cells.get("type", "")) in NO_TYPE:
        return default
    return _parse_word("type", cells["type"], TYPES)


def _register_keys(cells: Mapping[str, str], type_name: str | None, bit: str) -> dict[str, Any]:
    """Return the keys that say what to take from a register: one bit, or else a type and a byte order."""
    if bit:
        bit_number = _parse_integer("bit", bit)
        if type_name in (None, "bool") or bit_number != 0:  # beside a number's type, a 0 only fills the cell
            if type_name in ("float32", "float64"):
                raise InputError(f"it is a {type_name}, and so cannot be bit {bit}")
            return {"bit": bit_number}
    if type_name is None:
        raise InputError(_NO_TYPE_MESSAGE)
    keys = {"type": type_name}
    if "order" in cells:
        keys["order"] = _parse_word("order", cells["order"], ORDERS)
    return keys


def _parse_word(column: str, cell: str, words: Mapping[str, tuple[str, ...]]) -> str:
    """Return the config's word for a cell, which may also hold one of its synonyms or their plurals."""
    plain = plain_words(cell)
    for word, synonyms in words.items():
        if plain.replace(" ", "") == word.casefold() or plain.removesuffix("s") in synonyms:
            return word
    raise InputError(f"the {column} is {cell!r}; {choose_from(words)}")


def _parse_integer(column: str, cell: str) -> int:
    match = re.fullmatch(r"(\d{1,9})(\.0+)?", cell)
    if not match:
        raise InputError(f"the {column} is {cell!r}; write a whole number")
    return int(match[1])


def _parse_number(column: str, cell: str) -> float:
    """Read a number that may have a decimal comma, or a typographic minus sign."""
    try:
        if not _AMBIGUOUS_COMMA.fullmatch(cell):
            return float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        pass
    raise InputError(f"the {column} is {cell!r}; write a plain number, such as 0.1 or 1000")
