"""Where a Modbus tag lives, and how neighbouring tags are fetched and decoded together."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sources import Address, ControlBlock, Order, TagSettings, Unit, WriteTarget

Table = Literal["holding", "input", "coil", "discrete"]
Type = Literal["bool", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]

BIT_TABLES = ("coil", "discrete")
LAST_ADDRESS = 65_535
BLOCK_REGISTERS = 5
MAX_REGISTERS = 125  # in one request, by the Modbus specification; for bits it is 16 times as many


class Tag(TagSettings, frozen=True):
    table: Table
    address: Address
    type: Type = "bool"
    order: Annotated[Order, Meta(description="The order of the bytes on the wire; A is the most significant.")] = "ABCD"
    bit: Annotated[int, Meta(ge=0, le=15, description="One bit of a register; 0 is the least significant.")] | None = (
        None
    )
    scale: float = 1.0
    offset: float = 0.0
    unit: Annotated[Unit, Meta(description="A unit id other than the source's, behind the same bridge.")] | None = None

    def __post_init__(self) -> None:
        if self.table in BIT_TABLES:
            if self.type != "bool" or self.bit is not None:
                raise InputError(f"the {self.table} table holds single bits; remove type and bit")
        elif (self.type == "bool") != (self.bit is not None):
            raise InputError('a register needs a numeric type such as "float32" or "int16", or else a bit from 0 to 15')
        if self.end > LAST_ADDRESS + 1:
            raise InputError(f"a {self.type} at {self.address} runs past the last address, {LAST_ADDRESS}")
        self.check_scaling(self.scale, self.offset)

    @property
    def word_type(self) -> str:
        return "uint16" if self.type == "bool" else self.type

    @property
    def end(self) -> int:
        return self.address + np.dtype(self.word_type).itemsize // 2


class Block:
    """One request, and the tags in it. `places` says where each tag's value belongs among its unit's."""

    def __init__(self, placed: Sequence[tuple[int, Tag]]) -> None:
        self._placed = placed
        tags = [tag for _, tag in placed]
        self.places = np.array([place for place, _ in placed])
        self.table, self.address = tags[0].table, tags[0].address
        self.count = max(tag.end for tag in tags) - self.address
        self.words_used = [address - self.address for tag in tags for address in range(tag.address, tag.end)]
        self._scale, self._offset = np.array([(tag.scale, tag.offset) for tag in tags]).T
        self._bits = [(i, tag.bit) for i, tag in enumerate(tags) if tag.bit is not None]
        by_type = defaultdict(list)
        for i, tag in enumerate(tags):
            by_type[tag.word_type].append(i)
        self._layouts = [
            (np.dtype(kind).newbyteorder(">"), np.array(which), np.array([self._byte_places(tags[i]) for i in which]))
            for kind, which in by_type.items()
        ]

    def decode(self, words: Sequence[int]) -> Floats:
        """Turn the reply's registers, or bits, into each tag's value."""
        wire = np.frombuffer(struct.pack(f">{len(words)}H", *words), np.uint8)
        values = np.empty(len(self.places))
        with np.errstate(all="ignore"):  # devices do send signalling NaNs
            for kind, which, byte_places in self._layouts:
                values[which] = wire.take(byte_places).view(kind)[:, 0]
            for i, bit in self._bits:
                values[i] = int(values[i]) >> bit & 1
            scaled: Floats = values * self._scale + self._offset
        return scaled

    def halves(self) -> list["Block"]:
        """Two smaller requests for the same tags, or none where all of them lie at one place."""
        spans = [(tag.address, tag.end) for _, tag in self._placed]
        cuts = [i for i in range(1, len(spans)) if spans[i] != spans[i - 1]]
        if not cuts:
            return []
        cut = cuts[len(cuts) // 2]
        return [Block(self._placed[:cut]), Block(self._placed[cut:])]

    def __str__(self) -> str:
        return f"{self.table} {self.address}" + (f" to {self.address + self.count - 1}" if self.count > 1 else "")

    def _byte_places(self, tag: Tag) -> list[int]:
        """Where the tag's bytes lie in the reply, most significant first."""
        return _byte_places(
            range(tag.address - self.address, tag.end - self.address), "ABCD" if self.table in BIT_TABLES else tag.order
        )


def _byte_places(words: range, order: Order) -> list[int]:
    inside = (1, 0) if order in ("BADC", "DCBA") else (0, 1)
    return [2 * word + byte for word in (words[::-1] if order in ("CDAB", "DCBA") else words) for byte in inside]


def block_address(outlet: WriteTarget) -> int:
    if outlet.address is None or outlet.address + BLOCK_REGISTERS > LAST_ADDRESS + 1:
        raise InputError(f"give the address of the first of {BLOCK_REGISTERS} holding registers")
    return outlet.address


def block_words(block: ControlBlock, order: Order) -> list[int]:
    """The value as a float32 in `order`, then the quality code, the heartbeat and the age."""
    value = struct.pack(">f", block.value)
    return [*struct.unpack(">2H", bytes(value[place] for place in _byte_places(range(2), order))), *block[1:]]


def plan_blocks(tags: Sequence[Tag], most_registers: int, most_skipped: int) -> list[Block]:
    """Merge one unit's tags into few requests, reading across at most `most_skipped` unused registers."""
    runs: list[list[tuple[int, Tag]]] = []
    placed = sorted(enumerate(tags), key=lambda entry: (entry[1].table, entry[1].address, entry[1].end))
    for table, entries in groupby(placed, lambda entry: entry[1].table):
        per_register = 16 if table in BIT_TABLES else 1
        start = end = -2 * LAST_ADDRESS
        for place, tag in entries:
            if tag.address - end > most_skipped * per_register or tag.end - start > most_registers * per_register:
                runs.append([])
                start, end = tag.address, tag.end
            runs[-1].append((place, tag))
            end = max(end, tag.end)
    return [Block(run) for run in runs]
