"""The base of the tags that lie at an address, and the ways in which their bytes make a number."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from softsense.errors import InputError
from softsense.sources import TagSettings

NoValue = Annotated[tuple[int | float, ...], Meta(description="Raw codes by which the device says that it has none.")]

# Binary-coded decimal has one decimal digit in every four bits of the unsigned integer that holds it.
BCD_TYPES = {"bcd16": "uint16", "bcd32": "uint32"}


class Encoding(NamedTuple):
    """How a tag's bytes become its value."""

    type: str  # a numeric type; for a bit, that of the word which holds it
    byte_positions: Sequence[int]  # counted from the tag's first byte, the most significant first
    bit: int | None
    no_value: Sequence[float]
    scale: float
    offset: float


class MemoryTag(TagSettings, frozen=True):
    """A tag that fills one or more neighbouring addresses in one area of a device's memory."""

    @property
    def area(self) -> str:
        """The name of the table or block. One request reads only one area."""
        raise NotImplementedError

    @property
    def addresses(self) -> range:
        raise NotImplementedError

    @property
    def bytes_per_address(self) -> int:
        raise NotImplementedError

    @property
    def encoding(self) -> Encoding:
        raise NotImplementedError


def stored_type(type_name: str) -> np.dtype[Any]:
    """Return the numpy type that holds a number of this type."""
    return np.dtype(BCD_TYPES.get(type_name, type_name))


def raw_code(code: float, type_name: str) -> float:
    """Return the number that a tag of this type reads when the device sends this code.

    Manuals write the same 16 bits as -32768, 32768 or 0x8000, so an integer may be given with either sign. Raise
    `InputError` if the type cannot hold the code.
    """
    dtype = stored_type(type_name)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            rounded = float(dtype.type(code))
        if math.isfinite(rounded):
            return rounded
    elif math.isfinite(code) and code == int(code):
        patterns = 1 << (8 * dtype.itemsize)
        if type_name in BCD_TYPES:
            if 0 <= code < 100**dtype.itemsize:
                return int(code)
        elif -patterns // 2 <= code < patterns:
            lowest = int(np.iinfo(dtype).min)
            return (int(code) - lowest) % patterns + lowest
    raise InputError(f"no_value has {code}, which is no {type_name}; give the raw number, before scale and offset")


def check_no_value(codes: Sequence[float], type_name: str) -> None:
    """Refuse a code that the tag could never read, since it would protect nothing."""
    if codes and type_name == "bool":
        raise InputError("a bit has no code to spare; remove no_value")
    for code in codes:
        raw_code(code, type_name)
