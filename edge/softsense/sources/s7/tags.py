"""An S7 tag. This module needs no extra, so that `softsense init` can check an I/O list."""

from collections.abc import Hashable
from typing import Annotated, Literal, get_args

from msgspec import Meta

from softsense.errors import InputError, choose_from
from softsense.sources.memory.tags import Encoding, MemoryTag, NoValue, check_no_value, stored_type
from softsense.sources.s7.addresses import S7Address, parse_address

Type = Literal[
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float32",
    "float64",
    "bcd16",
    "bcd32",
]

WIDEST_ADDRESS = 4  # bytes; the notation has no letter for a 64-bit value, so any address may say where one starts


class Tag(MemoryTag, frozen=True):
    """A number or a bit in a data block, the markers, the inputs or the outputs."""

    address: Annotated[str, Meta(description="Such as DB10.DBD0, DB10.DBX0.3, MW20 or IW64.")]
    type: Type = "bool"
    scale: float = 1.0
    offset: float = 0.0
    no_value: NoValue = ()

    def __post_init__(self) -> None:
        starts_wide_value = self._size > WIDEST_ADDRESS and not self.place.bit
        if not starts_wide_value and self.type not in self.fitting_types:
            raise InputError(f"{self.address} needs the type that it has in the PLC; {choose_from(self.fitting_types)}")
        self.check_scaling(self.scale, self.offset)
        check_no_value(self.no_value, self.type)

    @property
    def place(self) -> S7Address:
        return parse_address(self.address)

    @property
    def fitting_types(self) -> list[Type]:
        """The types that are as wide as the address says."""
        place = self.place
        if place.bit is not None:
            return ["bool"]
        return [name for name in get_args(Type) if name != "bool" and stored_type(name).itemsize == place.size]

    @property
    def area(self) -> str:
        place = self.place
        return f"{place.area}{place.block or ''} byte"

    @property
    def addresses(self) -> range:
        first = self.place.byte
        return range(first, first + self._size)

    @property
    def bytes_per_address(self) -> int:
        return 1

    @property
    def encoding(self) -> Encoding:
        return Encoding(
            type="uint8" if self.type == "bool" else self.type,
            byte_positions=range(self._size),  # an S7 always has the most significant byte first
            bit=self._bit,
            no_value=self.no_value,
            scale=self.scale,
            offset=self.offset,
        )

    @property
    def origins(self) -> list[Hashable]:
        return [(self.source, self.area, byte, self._bit) for byte in self.addresses]

    @property
    def _size(self) -> int:
        return stored_type(self.type).itemsize

    @property
    def _bit(self) -> int | None:
        return self.place.bit if self.type == "bool" else None
