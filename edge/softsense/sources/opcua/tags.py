"""Which number of a node is a tag's, and what its status says of that number."""

import math
from collections.abc import Hashable
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

from asyncua import ua
from msgspec import Meta

from softsense.errors import InputError
from softsense.sources import Doubt, TagSettings
from softsense.sources.faults import Fault, FaultKind
from softsense.sources.memory.tags import raw_code
from softsense.sources.opcua.faults import code_of
from softsense.sources.opcua.node_ids import parse_node
from softsense.text.numbers import as_number

_CODES = ua.StatusCodes
_OVERRIDDEN_CODES = {
    _CODES.GoodLocalOverride,
    *(code for name, code in vars(_CODES).items() if name.startswith("GoodEdited")),
}
_LIMIT_BITS = 0x300  # at the low limit, at the high limit, or with both, unable to change (OPC 10000-4, StatusCode)
_WORD_BITS = {
    ua.VariantType[name]: bits
    for names, bits in (("SByte Byte ByteString", 8), ("Int16 UInt16", 16), ("Int32 UInt32", 32), ("Int64 UInt64", 64))
    for name in names.split()
}
# The types that may hold a code as another number than the config gives, each with its name in a Modbus tag.
_STORED_TYPES = {
    ua.VariantType.Float: "float32",
    ua.VariantType.SByte: "int8",
    ua.VariantType.Byte: "uint8",
    **{ua.VariantType[name]: name.lower() for name in ("Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64")},
}


class Tag(TagSettings, frozen=True):
    """A number, a truth value or a number in text, in one node or in one element of it. Or else one bit of it."""

    node: Annotated[str, Meta(description='Such as "nsu=urn:plant:unit1;s=Load" or "ns=2;s=Unit1.Load".')]
    scale: float = 1.0
    offset: float = 0.0
    element: Annotated[int, Meta(ge=0, description="One element of an array; 0 is the first.")] | None = None
    bit: Annotated[int, Meta(ge=0, le=63, description="One bit of a word; 0 is the least significant.")] | None = None
    no_value: Annotated[tuple[float, ...], Meta(description="Raw codes that stand for no value.")] = ()

    def __post_init__(self) -> None:
        parse_node(self.node)
        self.check_scaling(self.scale, self.offset)

    @property
    def origins(self) -> list[Hashable]:
        return [(self.source, self.node, self.element, self.bit)]

    def value_in(self, variant: Any) -> float | Fault:
        """Return the tag's scaled value from its node's `Variant`, or the reason why it has none."""
        raw = variant.Value
        if self.element is not None:
            if not isinstance(raw, list | bytes):
                return _not_a_number("the node holds no array; remove element")
            elements = _flatten(raw)
            if self.element >= len(elements):
                return _not_a_number(f"the array has only {len(elements)} elements, and the first is element = 0")
            raw = elements[self.element]
        elif isinstance(raw, list):
            return _not_a_number("the node holds an array; choose one of its values, such as element = 0")
        if isinstance(raw, str):
            raw = as_number(raw)
        if self.no_value and raw in _codes_as(self.no_value, variant.VariantType):
            return Fault(FaultKind.NO_VALUE_CODE, f"the node holds {raw:g}, which stands for no value", of_link=False)
        if self.bit is not None:
            if not isinstance(raw, int) or self.bit >= _WORD_BITS.get(variant.VariantType, 0):
                return _not_a_number(f"the node holds a {variant.VariantType.name}, which has no bit {self.bit}")
            raw = raw >> self.bit & 1
        value = as_number(raw) * self.scale + self.offset
        return value if math.isfinite(value) else _not_a_number("the node holds no finite number")


def doubt_of(status: int) -> Doubt | None:
    """Tell whether a good status says that its value may not be what the instrument measures."""
    if code_of(status) in _OVERRIDDEN_CODES:
        return "overridden"
    if code_of(status) == _CODES.GoodClamped or status & _LIMIT_BITS:
        return "at_limit"
    return None


@cache
def _codes_as(codes: tuple[float, ...], node_type: Any) -> tuple[float, ...]:
    """Give the codes as a node of this type holds them. A Float rounds -999.9, and an Int16 has 0x8000 as -32768."""
    if node_type not in _STORED_TYPES:
        return codes
    held = []
    for code in codes:
        with suppress(InputError):  # The node can never hold this one.
            held.append(raw_code(code, _STORED_TYPES[node_type]))
    return tuple(held)


def _flatten(array: list[Any] | bytes) -> list[Any] | bytes:
    """Lay out a matrix row after row, as it is on the wire."""
    while array and isinstance(array[0], list):
        array = [element for row in array for element in row]  # type: ignore[union-attr]
    return array


def _not_a_number(text: str) -> Fault:
    return Fault(FaultKind.NOT_A_NUMBER, text, of_link=False)
