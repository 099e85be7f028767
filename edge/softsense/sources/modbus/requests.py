"""Merging neighbouring tags into few read requests, and decoding the replies."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.sources.modbus.tags import BIT_TABLES, Tag, byte_positions

BITS_PER_REGISTER = 16


class IndexedTag(NamedTuple):
    position: int  # of the tag's value among the values of its unit
    tag: Tag


class _Decoder(NamedTuple):
    """Picks all the tags of one type out of a reply in one step."""

    dtype: np.dtype[Any]  # big-endian
    indices: Ints  # shape (tags of this type,): which of the request's tags they are
    byte_positions: Ints  # shape (tags of this type, bytes in one value): where they lie, most significant first


class ReadRequest:
    """One request for a run of registers or bits, and the tags in that run.

    The tags must be of one table, and sorted by address.
    """

    def __init__(self, members: Sequence[IndexedTag]) -> None:
        self._members = members
        tags = [member.tag for member in members]
        self.positions = np.array([member.position for member in members])
        self.table = tags[0].table
        self.address = tags[0].address
        self.count = max(tag.end for tag in tags) - self.address
        # The offsets in the reply of the registers that tags use. Those between the tags are not listed.
        self.used_offsets = [address - self.address for tag in tags for address in tag.addresses]
        self._scale = np.array([tag.scale for tag in tags])
        self._offset = np.array([tag.offset for tag in tags])
        self._bits = [(i, tag.bit) for i, tag in enumerate(tags) if tag.bit is not None]
        self._decoders = self._make_decoders(tags)

    def decode(self, words: Sequence[int]) -> Floats:
        """Turn the reply's registers, or bits, into the scaled values. The result has shape (tags,)."""
        reply_bytes = np.frombuffer(struct.pack(f">{len(words)}H", *words), np.uint8)
        values = np.empty(len(self.positions))
        with np.errstate(all="ignore"):  # devices do send signalling NaNs
            for dtype, indices, positions in self._decoders:
                values[indices] = reply_bytes.take(positions).view(dtype)[:, 0]
            for i, bit in self._bits:
                values[i] = (int(values[i]) >> bit) & 1
            scaled: Floats = values * self._scale + self._offset
        return scaled

    def halves(self) -> list["ReadRequest"]:
        """Return two smaller requests for the same tags, or none if all the tags use the same registers."""
        spans = [member.tag.addresses for member in self._members]
        cuts = [i for i in range(1, len(spans)) if spans[i] != spans[i - 1]]
        if not cuts:
            return []
        cut = cuts[len(cuts) // 2]
        return [ReadRequest(self._members[:cut]), ReadRequest(self._members[cut:])]

    def __str__(self) -> str:
        if self.count == 1:
            return f"{self.table} {self.address}"
        return f"{self.table} {self.address} to {self.address + self.count - 1}"

    def _make_decoders(self, tags: Sequence[Tag]) -> list[_Decoder]:
        indices_by_type = defaultdict(list)
        for i, tag in enumerate(tags):
            indices_by_type[tag.word_type].append(i)
        decoders = []
        for word_type, indices in indices_by_type.items():
            positions = [self._byte_positions(tags[i]) for i in indices]
            decoders.append(_Decoder(np.dtype(word_type).newbyteorder(">"), np.array(indices), np.array(positions)))
        return decoders

    def _byte_positions(self, tag: Tag) -> list[int]:
        registers = range(tag.address - self.address, tag.end - self.address)
        return byte_positions(registers, "ABCD" if self.table in BIT_TABLES else tag.order)


def plan_requests(tags: Sequence[Tag], max_registers: int, max_skip: int) -> list[ReadRequest]:
    """Merge one unit's tags into few requests, without cutting a value in two.

    A request covers at most `max_registers` registers, and reads across gaps of at most `max_skip` unused ones.
    In a table of bits, both limits are 16 times as large.
    """
    members = [IndexedTag(position, tag) for position, tag in enumerate(tags)]
    members.sort(key=lambda member: (member.tag.table, member.tag.address, member.tag.end))
    runs: list[list[IndexedTag]] = []
    run_end = 0
    for member in members:
        if runs and _fits(member.tag, runs[-1][0].tag, run_end, max_registers, max_skip):
            runs[-1].append(member)
            run_end = max(run_end, member.tag.end)
        else:
            runs.append([member])
            run_end = member.tag.end
    return [ReadRequest(run) for run in runs]


def _fits(tag: Tag, first: Tag, run_end: int, max_registers: int, max_skip: int) -> bool:
    """Tell whether `tag` can join the run that starts with the tag `first` and so far ends before `run_end`."""
    per_register = BITS_PER_REGISTER if tag.table in BIT_TABLES else 1
    return (
        tag.table == first.table
        and tag.address - run_end <= max_skip * per_register
        and tag.end - first.address <= max_registers * per_register
    )
