"""A Modbus tag's place and type, checked against each other and against its neighbours in the list."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from softsense.commission.init.addresses import AddressReader, Place
from softsense.commission.init.conventions import Conventions
from softsense.commission.init.io_list import ListedTag
from softsense.commission.init.line_types import choose_type, line_types
from softsense.commission.init.type_names import names_a_number, order_in_type, parse_order, possible_types
from softsense.commission.init.words import parse_integer, says_nothing
from softsense.errors import InputError
from softsense.sources.memory.tags import stored_type
from softsense.sources.modbus.tags import BIT_TABLES, ENRON_REGISTER_BYTES, NUMERIC_TYPES, REGISTER_BYTES


class _Number(NamedTuple):
    """A line that holds a number in one or more registers."""

    line: ListedTag
    place: Place
    types: tuple[str, ...]


def modbus_keys(line: ListedTag, whole_list: Iterable[ListedTag], said: Conventions) -> dict[str, Any]:
    """Return the keys that say where a tag is, and what to take from there."""
    reader = AddressReader(line.same_device, whole_list, said)
    place = reader.place(line)
    keys: dict[str, Any] = {"table": place.table, "address": place.address}
    if "unit" in line.cells:
        keys["unit"] = parse_integer("unit id", line.cells["unit"])
    type_cell = said.translate(line.cells.get("type", ""))
    if place.table in BIT_TABLES:
        if line_types(line, said) not in (None, ("bool",)):
            raise InputError(
                f"{line.cells['address']} is a single bit in the {place.table} table, and so cannot be a {type_cell}; "
                "if it is a register, give --notation decimal or hex, with --table and --first-address"
            )
        return keys
    bit = _bit_of(line, place, said)
    if bit is not None:
        return keys | {"bit": bit}
    keys["type"] = _fitting_type(line, place, _numbers_of(line.same_device, reader, said), said)
    if not says_nothing(line.cells.get("order", "")):
        keys["order"] = parse_order(said.translate(line.cells["order"]), line.headings["order"])
    if (order := order_in_type(type_cell)) and keys.setdefault("order", order) != order:
        raise InputError(f"its type and its order disagree; give --ignore-column '{line.headings['order']}'")
    if said.enron and stored_type(keys["type"]).itemsize > REGISTER_BYTES:
        keys["enron"] = True
    return keys


def _bit_of(line: ListedTag, place: Place, said: Conventions) -> int | None:
    """Return the bit of the register that the line means, or None if it means a number."""
    cell = line.cells.get("bit", "")
    text = place.bit if says_nothing(cell) else cell
    if not text:
        return None
    bit = parse_integer("bit", text)
    types = line_types(line, said) or ("bool",)
    if bit == 0 and types != ("bool",):  # beside a number's type, a 0 only fills the cell
        return None
    if types[0] in ("float32", "float64"):
        raise InputError(f"it is a {types[0]}, and so cannot be bit {text}; correct it, or give --ignore-column")
    return bit


def _numbers_of(lines: Sequence[ListedTag], reader: AddressReader, said: Conventions) -> list[_Number]:
    """Read the lines that hold numbers, in the order of their addresses. Unreadable lines are no evidence."""
    numbers = []
    for line in lines:
        with suppress(InputError):
            place = reader.place(line)
            cell = said.translate(line.cells.get("type", ""))
            name = cell if possible_types(cell) is not None else place.implied_type or said.default_type or ""
            if names_a_number(name) and not int(place.bit or 0) and place.table not in BIT_TABLES:
                numbers.append(_Number(line, place, possible_types(name) or ()))
    return sorted(numbers, key=lambda number: (number.place.table, number.place.address))


def _fitting_type(line: ListedTag, place: Place, numbers: Sequence[_Number], said: Conventions) -> str:
    """Choose the type that fits the line's register count, and that leaves room for its neighbours."""
    default = place.implied_type or said.default_type
    types = line_types(line, said) or ((default,) if default else ())
    cell = line.cells.get("type", "")
    if types and types[0] not in NUMERIC_TYPES:
        raise InputError(
            f"the type {cell} does not fill a register; give a bit, as in 40001.3, "
            f"or --means '{cell}=uint16' for all of it"
        )
    fitting = [name for name in types if _fits_count(name, line, place, said)]
    if types and not fitting:
        counts = [line.headings[column] for column in ("count", "size") if column in line.cells]
        ignoring = "".join(f", --ignore-column '{heading}'" for heading in counts)
        raise InputError(
            f"a {types[0]} takes {_registers(types[0], said)} of the registers, but the line gives it another number; "
            f"give --means '{cell}=TYPE'{ignoring} or, if a register holds 32 bits, --enron"
        )
    if len(fitting) > 1:  # a name means the same all through a list, so any line with it may show its width
        room = _least_room(cell, numbers)
        fitting = [name for name in fitting if room is None or _registers(name, said) <= room] or fitting[:1]
    name = choose_type(line, fitting)
    _check_neighbours(name, place, numbers, said)
    return name


def _registers(type_name: str, said: Conventions) -> int:
    return max(1, stored_type(type_name).itemsize // (ENRON_REGISTER_BYTES if said.enron else REGISTER_BYTES))


def _fits_count(type_name: str, line: ListedTag, place: Place, said: Conventions) -> bool:
    """A size may be in registers, bytes or bits, or may count the one value."""
    registers = _registers(type_name, said)
    size = stored_type(type_name).itemsize
    allowed = {"count": (registers,), "size": (registers, size, 8 * size, 1)}
    for column, numbers in allowed.items():
        cell = line.cells.get(column, "")
        if cell.isdecimal() and parse_integer(column, cell) not in numbers:
            return False
    return place.registers in (None, registers)


def _least_room(type_cell: str, numbers: Sequence[_Number]) -> int | None:
    """Return the fewest registers from a line with this type to the next number."""
    starts = list(dict.fromkeys((number.place.table, number.place.address) for number in numbers))
    following = dict(pairwise(starts))
    rooms = []
    for line, place, _ in numbers:
        table, address = following.get((place.table, place.address), ("", 0))
        if table == place.table and line.cells.get("type") == type_cell:
            rooms.append(address - place.address)
    return min(rooms, default=None)


def _check_neighbours(type_name: str, place: Place, numbers: Sequence[_Number], said: Conventions) -> None:
    """Refuse a value of several registers that shares only some of them with another number."""
    registers = _registers(type_name, said)
    if registers == 1:
        return
    for other in numbers:
        distance = other.place.address - place.address
        if other.place.table == place.table and distance and -_registers(other.types[0], said) < distance < registers:
            raise InputError(
                f"a {type_name} takes {registers} registers, and so overlaps {other.line.cells['address']} on "
                f"{other.line.place}; give --enron if a register holds 32 bits, --means or --type for another type, "
                "or --skip-line for the other line"
            )
