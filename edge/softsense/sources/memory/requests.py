"""Merging neighbouring tags into few read requests, and splitting those that the device refuses."""

import time
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from softsense.arrays import Floats
from softsense.sources.faults import Fault, FaultKind, ReadFailed
from softsense.sources.memory.decoding import Decoder
from softsense.sources.memory.tags import MemoryTag

T = TypeVar("T", bound=MemoryTag)

# Requests that had to be split are tried unsplit again after this many seconds: the device may only have been
# starting up.
REPLAN_EVERY = 600.0


class Silent(ReadFailed):
    """The device did not answer, or nothing that it says can be used."""


class Refused(ReadFailed):
    """The device answered one request with something other than its data."""

    def __init__(self, fault: Fault, *, smaller_may_work: bool = False) -> None:
        super().__init__(fault)
        self.smaller_may_work = smaller_may_work


class Limits(NamedTuple):
    """What one request may cover, counted in addresses."""

    length: int
    gap: int  # the unused addresses that it may read across


class Outcome(NamedTuple):
    """What a device gave for all the requests of a plan."""

    values: Floats  # shape (tags,), with NaN for each failure
    faults: dict[int, Fault]  # by the position in `values`
    answered: bool  # whether any request brought data
    all_zero: bool  # whether every byte that was read for a tag is zero


class ReadRequest(Generic[T]):
    """One request for a run of addresses, and the tags in that run.

    The tags must be of one area, and sorted by address. `positions` are their places among the device's values.
    """

    def __init__(self, tags: Sequence[T], positions: Sequence[int]) -> None:
        self.tags = tags
        self.positions = list(positions)
        self.address = tags[0].addresses.start
        self.count = max(tag.addresses.stop for tag in tags) - self.address
        self.bytes_per_address = tags[0].bytes_per_address
        self.reply_bytes = self.count * self.bytes_per_address

    def data_in(self, reply: bytes) -> bytes:
        """Give exactly `reply_bytes` of a reply, or raise `Refused`. Bits come in eights, so it may hold more."""
        if len(reply) < self.reply_bytes:
            text = f"the device gave too few bytes for {self}"
            raise Refused(Fault(FaultKind.WRONG_REPLY_LENGTH, text, of_link=True))
        return reply[: self.reply_bytes]

    def halves(self) -> list["ReadRequest[T]"]:
        """Return two smaller requests for the same tags, or none if all the tags use the same addresses."""
        spans = [tag.addresses for tag in self.tags]
        cuts = [i for i in range(1, len(spans)) if spans[i] != spans[i - 1]]
        if not cuts:
            return []
        cut = cuts[len(cuts) // 2]
        return [ReadRequest(self.tags[:cut], self.positions[:cut]), ReadRequest(self.tags[cut:], self.positions[cut:])]

    def __str__(self) -> str:
        start = f"{self.tags[0].area} {self.address}"
        return start if self.count == 1 else f"{start} to {self.address + self.count - 1}"


class ReadPlan(Generic[T]):
    """The requests that read one device's tags. It splits a request that is refused, and remembers the split.

    `limits` gives what a request that starts with a certain tag may cover.
    """

    def __init__(self, tags: Sequence[T], limits: Callable[[T], Limits]) -> None:
        self.merged = _merge(tags, limits)
        self._tags = tags
        self._requests = self.merged  # with the splits that the device has forced
        self._replan_at = 0.0
        self._decoder = _decoder_for(tags, self.merged)
        self._decoded_requests = self.merged  # those that the decoder is for

    def forget_splits(self) -> None:
        self._requests = self.merged
        self._replan_at = time.monotonic() + REPLAN_EVERY

    def read(self, fetch: Callable[[ReadRequest[T]], bytes]) -> Outcome:
        """Fetch every request, halving each refused one until only the tags at fault are left out.

        `fetch` returns the request's bytes, or raises `Refused` or `Silent`. The latter ends the read.
        """
        if time.monotonic() >= self._replan_at:
            self.forget_splits()
        faults: dict[int, Fault] = {}
        answered = False
        replies = []
        stack = self._requests[::-1]
        finished = []
        while stack:
            request = stack.pop()
            try:
                replies.append(request.data_in(fetch(request)))
            except Refused as refusal:
                halves = request.halves() if refusal.smaller_may_work else []
                if halves:
                    stack += halves[::-1]
                    continue
                faults |= dict.fromkeys(request.positions, refusal.fault)
                replies.append(bytes(request.reply_bytes))
            else:
                answered = True
            finished.append(request)
        self._requests = finished
        return self._decode(b"".join(replies), faults, answered=answered)

    def _decode(self, replies: bytes, refusals: dict[int, Fault], *, answered: bool) -> Outcome:
        """Decode all the replies in one step, which costs hardly more than one. Zeros stand in for a refused one."""
        if self._decoded_requests != self._requests:
            self._decoder = _decoder_for(self._tags, self._requests)
            self._decoded_requests = self._requests
        decoder = self._decoder
        values, faults = decoder.decode(replies)
        if refusals:
            values[list(refusals)] = np.nan
        return Outcome(
            values=values, faults=faults | refusals, answered=answered, all_zero=decoder.is_all_zero(replies)
        )


def _decoder_for(tags: Sequence[T], requests: Sequence[ReadRequest[T]]) -> Decoder:
    """Give the decoder of these tags from the replies to these requests, laid end to end."""
    starts = [0] * len(tags)
    reply_start = 0
    for request in requests:
        for tag, position in zip(request.tags, request.positions, strict=True):
            starts[position] = reply_start + (tag.addresses.start - request.address) * tag.bytes_per_address
        reply_start += request.reply_bytes
    return Decoder([tag.encoding for tag in tags], starts)


def _merge(tags: Sequence[T], limits: Callable[[T], Limits]) -> list[ReadRequest[T]]:
    """Merge tags into few requests, without cutting a value in two."""
    runs: list[list[int]] = []
    run_end = 0
    for position in sorted(range(len(tags)), key=lambda position: _sort_key(tags[position])):
        tag = tags[position]
        if runs and _fits(tag, tags[runs[-1][0]], run_end, limits(tag)):
            runs[-1].append(position)
            run_end = max(run_end, tag.addresses.stop)
        else:
            runs.append([position])
            run_end = tag.addresses.stop
    return [ReadRequest([tags[position] for position in run], run) for run in runs]


def _sort_key(tag: MemoryTag) -> tuple[str, int, int, int]:
    return tag.area, tag.bytes_per_address, tag.addresses.start, tag.addresses.stop


def _fits(tag: MemoryTag, first: MemoryTag, run_end: int, limits: Limits) -> bool:
    """Tell whether `tag` can join the run that starts with the tag `first` and so far ends before `run_end`."""
    return (
        tag.area == first.area
        and tag.bytes_per_address == first.bytes_per_address
        and tag.addresses.start - run_end <= limits.gap
        and tag.addresses.stop - first.addresses.start <= limits.length
    )
