"""Where a Modbus tag or a control block lives, and how its bytes are laid out in registers."""

import struct
from collections.abc import Hashable
from typing import Annotated, Literal, get_args

from msgspec import Meta

from softsense.errors import InputError
from softsense.sources import Address, ControlBlock, Order, SourceSettings, Unit, WriteTarget
from softsense.sources.memory.tags import Encoding, MemoryTag, NoValue, check_no_value, stored_type
from softsense.sources.modbus.settings import ModbusSettings

Table = Literal["holding", "input", "coil", "discrete"]
Type = Literal["bool", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64", "bcd16", "bcd32"]

Bit = Annotated[int, Meta(ge=0, le=15, description="One bit of a register; 0 is the least significant.")]

NUMERIC_TYPES: tuple[Type, ...] = tuple(name for name in get_args(Type) if name != "bool")
BIT_TABLES = ("coil", "discrete")
LAST_ADDRESS = 65_535
REGISTER_BYTES = 2
ENRON_REGISTER_BYTES = 4
BLOCK_REGISTERS = 5  # of a control block: two for the value, and one each for the quality, heartbeat and age
HEARTBEAT_OFFSET = 3  # from a control block's first register
BYTES_SWAPPED = ("BADC", "DCBA")  # the orders in which each register has its low byte first
WORDS_SWAPPED = ("CDAB", "DCBA")  # the orders in which the least significant register comes first


class Tag(MemoryTag, frozen=True):
    """A number in one or more registers, one bit of a register, or a coil or discrete input."""

    table: Table
    address: Address
    type: Type = "bool"
    order: Annotated[Order, Meta(description="The order of the bytes on the wire; A is the most significant.")] = "ABCD"
    bit: Bit | None = None
    scale: float = 1.0
    offset: float = 0.0
    unit: Annotated[Unit, Meta(description="A unit id other than the source's, behind the same bridge.")] | None = None
    no_value: NoValue = ()
    enron: Annotated[bool, Meta(description="Whether a 32-bit value fills one register, not two.")] = False

    def __post_init__(self) -> None:
        if self.table in BIT_TABLES:
            if self.type != "bool" or self.bit is not None:
                raise InputError(f"the {self.table} table holds single bits; remove type and bit")
        elif (self.type == "bool") != (self.bit is not None):
            raise InputError('a register needs a numeric type such as "float32" or "int16", or else a bit from 0 to 15')
        if self.end > LAST_ADDRESS + 1:
            raise InputError(f"a {self.type} at {self.address} runs past the last address, {LAST_ADDRESS}")
        self.check_scaling(self.scale, self.offset)
        check_no_value(self.no_value, self.type)

    @property
    def size(self) -> int:
        """The tag's bytes in a reply. A bit of a register takes the whole register, and a coil is unpacked to one."""
        return stored_type(self._word_type).itemsize

    @property
    def area(self) -> str:
        return self.table

    @property
    def bytes_per_address(self) -> int:
        """Even an Enron device keeps its 16-bit values in ordinary registers."""
        return min(self.size, ENRON_REGISTER_BYTES if self.enron else REGISTER_BYTES)

    @property
    def end(self) -> int:
        """The first address after the tag."""
        return self.address + self.size // self.bytes_per_address

    @property
    def addresses(self) -> range:
        return range(self.address, self.end)

    @property
    def origins(self) -> list[Hashable]:
        return [(self.source, self.unit, self.table, address, self.bit) for address in self.addresses]

    @property
    def encoding(self) -> Encoding:
        positions = [0] if self.table in BIT_TABLES else byte_positions(range(self.size // REGISTER_BYTES), self.order)
        return Encoding(
            type=self._word_type,
            byte_positions=positions,
            bit=self.bit,
            no_value=self.no_value,
            scale=self.scale,
            offset=self.offset,
        )

    @property
    def _word_type(self) -> str:
        if self.table in BIT_TABLES:
            return "uint8"
        return "uint16" if self.type == "bool" else self.type

    def inherited_keys(self, source: SourceSettings) -> dict[str, object]:
        """A key that makes no difference to this tag is left out, so that it does not reset the saved state."""
        assert isinstance(source, ModbusSettings)
        if self.size > REGISTER_BYTES:
            return {"order": source.order, "enron": source.enron}
        if self.size == REGISTER_BYTES and source.order in BYTES_SWAPPED:
            return {"order": source.order}
        return {}


def byte_positions(registers: range, order: Order) -> list[int]:
    """List where the bytes of a value in these registers lie on the wire, from the most significant to the least."""
    if order in WORDS_SWAPPED:
        registers = registers[::-1]
    within_register = (1, 0) if order in BYTES_SWAPPED else (0, 1)
    return [2 * register + byte for register in registers for byte in within_register]


def block_registers(target: WriteTarget) -> range:
    """Return the holding registers of a control block. Raise `InputError` if it has none, or does not fit."""
    count = BLOCK_REGISTERS + target.has_alarm
    if target.address is None or target.address + count > LAST_ADDRESS + 1:
        raise InputError(f"give the address of the first of {count} holding registers")
    return range(target.address, target.address + count)


def block_words(block: ControlBlock, target: WriteTarget) -> list[int]:
    """Lay out a control block: the value as a float32, the quality code, the heartbeat, the age, and any alarm."""
    big_endian = struct.pack(">f", block.value)
    # Each order is its own inverse, so the positions that decode a value also encode it.
    on_wire = bytes(big_endian[position] for position in byte_positions(range(2), target.order))
    integers = [block.quality, block.heartbeat, block.age]
    if target.has_alarm:
        integers.append(block.alarm)
    if target.integer_order == "BA":
        integers = [int.from_bytes(integer.to_bytes(REGISTER_BYTES), "little") for integer in integers]
    return [*struct.unpack(">2H", on_wire), *integers]
