"""Turning the cells of one line of an I/O list into a tag's keys in the config. What is in doubt is never guessed."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from softsense.commission.init.addresses import IEC_ADDRESS
from softsense.commission.init.conventions import Conventions
from softsense.commission.init.io_list import LINEAR, ListedTag
from softsense.commission.init.line_types import choose_type, line_types
from softsense.commission.init.plc import Kind
from softsense.commission.init.registers import modbus_keys
from softsense.commission.init.scaling import scaling_keys
from softsense.commission.init.words import says_no, squeeze
from softsense.errors import InputError
from softsense.sources.memory.tags import stored_type
from softsense.sources.s7.addresses import looks_like_s7, parse_address

# Headings that suggest that a column changes a tag's value, each with the cells that would leave it as it is.
_CHANGES_VALUE = (
    (
        re.compile(
            "scal(e|ing)(?!d)|gain(?!st)|factor(?!y)|multipl|divis|divid|coef|resolution|transform|conversion|"
            "formula|slope|^raw|系数|倍|增益|比例|缩放|分辨率|换算|公式|原始"
        ),
        ("1", *LINEAR),
    ),
    (
        re.compile(
            "swap|endian|(byte|word)order|sqrt|squareroot|^(un)?signed$|bitmask|intercept|^offset|^bias|"
            "字节序|字序|交换|开方|符号位"
        ),
        ("abcd", "big", "bigendian"),
    ),
)
# These columns are always read, and the others only where they give a scale or an offset.
_PLACE_COLUMNS = (
    "address",
    "node",
    "table",
    "type",
    "count",
    "size",
    "order",
    "bit",
    "unit",
    "host",
    "curve",
    "negate",
)


class Wiring(NamedTuple):
    keys: dict[str, Any]  # the tag's keys in the config, except for its source
    used_headings: set[str]


def wiring_of(line: ListedTag, whole_list: Iterable[ListedTag], kind: Kind | None, said: Conventions) -> Wiring:
    """Interpret a line. `kind` is that of the tag's PLC, if it is known."""
    keys: dict[str, Any]
    if "node" in line.cells:
        keys = {"node": line.cells["node"]}
    elif _kind_of_address(line.cells.get("address", ""), kind) == "s7":
        keys = _s7_keys(line, said)
    else:
        keys = modbus_keys(line, whole_list, said)
    is_integer = keys.get("type", "").startswith(("int", "uint", "bcd"))
    scaling, used = scaling_keys(line, said, is_integer)
    if "offset" in used and "table" in keys and scaling["offset"] and scaling["offset"] - keys["address"] in (0, 1):
        raise InputError(
            "its offset seems to be the register's, and would be added to its value; "
            f"give --ignore-column '{line.headings['offset']}'"
        )
    _check_other_cells(line)
    if "remark" in line.cells and "remark" not in used:
        _check_unread_remark(line)
    headings = {heading for column, heading in line.headings.items() if column in used or column in _PLACE_COLUMNS}
    return Wiring(keys | scaling, headings)


def _check_other_cells(line: ListedTag) -> None:
    """Refuse to pass over a column that seems to change the value."""
    for heading, cell in line.other_cells.items():
        for pattern, harmless in _CHANGES_VALUE:
            if (
                pattern.search(squeeze(heading))
                and not says_no(cell)
                and "%" not in cell  # an instrument's accuracy
                and cell.casefold().replace(" ", "") not in harmless
            ):
                raise InputError(
                    f"its {heading!r} is {cell!r}, which may change its value; say what that column holds, "
                    f"as with --column 'scale={heading}', or give --ignore-column '{heading}'"
                )


def _check_unread_remark(line: ListedTag) -> None:
    """In a column such as "Transform", a number that gave no scale must not be passed over."""
    heading = line.headings["remark"]
    cell = line.cells["remark"]
    has_factor = any(float(number) != 1 for number in re.findall(r"\d*\.?\d+", cell))
    if has_factor and any(pattern.search(squeeze(heading)) for pattern, _ in _CHANGES_VALUE):
        raise InputError(
            f"its {heading!r} is {cell!r}, which may change its value; "
            f"give --column 'scale={heading}' instead, with --means '{cell}=NUMBER'"
        )


def _kind_of_address(address: str, kind: Kind | None) -> Kind:
    """Tell which protocol reads this address. The kind of PLC decides, or else the way in which it is written."""
    if kind == "opcua":
        raise InputError("it has no node, but its PLC is an OPC UA server; add a column named node, or change --plc")
    if kind:
        return kind
    if IEC_ADDRESS.fullmatch(address):
        raise InputError(
            f"{address} is another place in a Siemens PLC than in a Schneider one; "
            "give --plc as s7://HOST or as modbus://HOST"
        )
    return "s7" if looks_like_s7(address) else "modbus"


def _s7_keys(line: ListedTag, said: Conventions) -> dict[str, Any]:
    address = line.cells.get("address", "")
    place = parse_address(address)
    is_bit = place.bit is not None
    if not is_bit and line.cells.get("bit", "0") != "0":  # beside a number, a 0 only fills the cell
        raise InputError("an S7 address includes its bit; write it like DB10.DBX0.3, and leave the bit column empty")
    default = "bool" if is_bit else said.default_type
    types = line_types(line, said) or ((default,) if default else ())
    if len(types) > 1:
        types = tuple(name for name in types if stored_type(name).itemsize == place.size) or types
    type_name = choose_type(line, types)
    return {"address": address} if type_name == "bool" else {"address": address, "type": type_name}
