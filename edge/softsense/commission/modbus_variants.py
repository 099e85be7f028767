"""The other tables, addresses, types and byte orders that a Modbus tag's line may have been meant to have.

Each difference from the line as written has a cost. The rarer the mistake, the higher the cost.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, get_args

from msgspec.structs import asdict

from softsense.errors import InputError
from softsense.sources import Order
from softsense.sources.memory.tags import BCD_TYPES
from softsense.sources.modbus.tags import BYTES_SWAPPED, NUMERIC_TYPES, REGISTER_BYTES, Table, Tag

COST_LIST_NUMBERING = 0.5  # 40001 was copied from an I/O list, where the address on the wire is 0
COST_BYTE_ORDER = 1.0
COST_SIGN = 1.5  # a signed type for an unsigned one of the same size, or the reverse
COST_TYPE = 2.0  # any other change of type
COST_TABLE = 2.0  # the holding table for the input table, or the reverse
COST_NEXT_REGISTER = 2.0  # the address is off by one
COST_NEXT_VALUE = 2.4  # the address is off by two, which is one 32-bit value
COST_ODD_ADDRESS = 1.5  # a value of several registers seldom starts at an odd address
COST_ON_ANOTHER_TAG = 3.0  # the registers belong to a tag that reads well
COST_RARE_TYPE = 1.0  # BCD; or 64 bits, and also another kind of number than the line has
COST_LESS_USUAL_TYPE = 0.1  # breaks ties: float32 comes before other types, and signed before unsigned
MAX_COST = 6.0  # anything less likely is not suggested

BYTES_IN_64_BITS = 8
# An I/O list numbers each table's registers from here, with four digits after the table's own.
LIST_NUMBERING: dict[Table, int] = {"holding": 40_001, "input": 30_001}
LISTED_REGISTERS = 9_999


class Variant(NamedTuple):
    """A way to read a tag. `description` says how it differs from the line as written."""

    cost: float
    description: str


class _Start(NamedTuple):
    """A register at which the value may start."""

    table: Table
    address: int
    cost: float
    description: str


def modbus_variants(tag: Tag, good_tags: Sequence[Tag], *, other_registers: bool) -> dict[Tag, Variant]:
    """List the other ways to read a numeric tag that cost at most `MAX_COST`.

    `good_tags` are the tags of the same unit that read plausibly. Without `other_registers`, no variant touches a
    register that the tag itself does not.
    """
    taken = {(good.table, address) for good in good_tags for address in good.addresses}
    odd_is_usual = any(_starts_oddly(good) for good in good_tags)
    starts = [_Start(tag.table, tag.address, 0.0, "")]
    if other_registers:
        starts += _other_starts(tag)
    variants = {}
    for start, type_name, order in product(starts, NUMERIC_TYPES, get_args(Order)):
        changes = {"table": start.table, "address": start.address, "type": type_name, "order": order}
        if type_name != tag.type:
            changes["no_value"] = ()  # a code belongs to its type
        try:
            other = Tag(**(asdict(tag) | changes))
        except InputError:  # it runs past the last address
            continue
        if other == tag or other.address < 0 or _repeats_an_order(other, tag):
            continue
        if other.end > tag.end and not other_registers:
            continue
        cost = start.cost
        if other.order != tag.order:
            cost += COST_BYTE_ORDER
        if _starts_oddly(other) and not odd_is_usual:
            cost += COST_ODD_ADDRESS
        if any((other.table, address) in taken for address in other.addresses):
            cost += COST_ON_ANOTHER_TAG
        if other.type != tag.type:
            cost += _type_change_cost(other, tag)
            cost += _type_tie_break(other)
        if cost <= MAX_COST:
            variants[other] = Variant(cost, _describe(other, tag, start))
    return variants


def _other_starts(tag: Tag) -> Iterator[_Start]:
    other_table: Table = "input" if tag.table == "holding" else "holding"
    yield _Start(other_table, tag.address, COST_TABLE, f"the {other_table} table")
    for step in (-1, 1, -2, 2):
        cost = COST_NEXT_REGISTER if abs(step) == 1 else COST_NEXT_VALUE
        cost += step / 100  # a tie goes to the lower address, which a list that counts from 1 would explain
        yield _Start(tag.table, tag.address + step, cost, f"the address {tag.address + step}")
    for table, first in LIST_NUMBERING.items():
        address = tag.address - first
        if 0 <= address < LISTED_REGISTERS:
            description = f"the address {address}, which a list writes {tag.address}"
            yield _Start(table, address, COST_LIST_NUMBERING, description)


def _starts_oddly(tag: Tag) -> bool:
    return len(tag.addresses) > 1 and tag.address % 2 == 1


def _repeats_an_order(other: Tag, tag: Tag) -> bool:
    """A single register has only two byte orders, so two of the four names add nothing."""
    opposite = "ABCD" if tag.order in BYTES_SWAPPED else "BADC"
    return other.size == REGISTER_BYTES and other.order not in (tag.order, opposite)


def _type_change_cost(other: Tag, tag: Tag) -> float:
    only_sign_differs = other.type.removeprefix("u") == tag.type.removeprefix("u")
    cost = COST_SIGN if only_sign_differs else COST_TYPE
    same_kind = other.type[0] == tag.type[0]  # "f" for a float, "i" for a signed integer, "u" for unsigned, "b" for BCD
    if (other.size == BYTES_IN_64_BITS or other.type in BCD_TYPES) and not same_kind:
        cost += COST_RARE_TYPE
    return cost


def _type_tie_break(other: Tag) -> float:
    if other.type == "float32":
        return 0.0
    return 2 * COST_LESS_USUAL_TYPE if other.type.startswith("u") else COST_LESS_USUAL_TYPE


def _describe(other: Tag, tag: Tag, start: _Start) -> str:
    changes = [start.description] if start.description else []
    if other.type != tag.type:
        changes.append(f"the type {other.type}")
    if other.order != tag.order:
        changes.append(f"the byte order {other.order}")
    return " and ".join(changes)
