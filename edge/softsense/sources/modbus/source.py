"""Polling the units on one Modbus link, so that a fault costs only the tags that it touches."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from softsense.arrays import Floats
from softsense.backoff import backoff
from softsense.settings.record import Record
from softsense.sources import ControlBlock, Source, Unit, WriteFailed, WriteTarget
from softsense.sources.modbus.link import Link, Refused, Silent
from softsense.sources.modbus.tags import (
    BLOCK_REGISTERS,
    MAX_REGISTERS,
    Block,
    Tag,
    block_address,
    block_words,
    plan_blocks,
)
from softsense.times import Duration, Interval

# While other units answer, a silent one's rests grow to this many times the wait that it cost them.
MAX_REST_PER_WAIT = 32
# Requests that had to be split are tried whole again this often: the device may only have been starting up.
REPLAN_EVERY = 600.0
# A device that has just been powered answers with zeroed registers until its program runs, and zero can be a
# plausible value. So for this long after a break, a unit that is zero throughout is not believed.
BOOT_TIME = 60.0


class ModbusSettings(Record, frozen=True, kw_only=True):
    protocol: str
    unit: Unit = 1
    timeout: Annotated[Interval, Meta(description="How long to wait for a connection or a reply.")] = Interval(1000)
    pause: Annotated[Duration, Meta(description="Quiet time between requests, for slow bridges.")] = Duration(0)
    max_registers: Annotated[int, Meta(ge=4, le=MAX_REGISTERS, description="In one request.")] = MAX_REGISTERS
    max_skip: Annotated[int, Meta(ge=0, description="Unused registers that a request may read across.")] = 16


class UnitPoller:
    def __init__(self, number: int, tags: Mapping[str, Tag], link: Link, settings: ModbusSettings) -> None:
        self.number, self.names, self._link = number, list(tags), link
        self.plan = self._blocks = plan_blocks(list(tags.values()), settings.max_registers, settings.max_skip)
        self.problems: Mapping[str, str] = {}
        self.silences = 0
        self._rest_until = self._replan_at = self._booting_until = 0.0
        self._breaks_seen = 0
        self._was_zero = False

    def resting(self) -> bool:
        return self.silences > 0 and time.monotonic() < self._rest_until

    def read(self, others_answer: bool) -> Floats:
        values, began = np.full(len(self.names), np.nan), time.monotonic()
        if self.resting():
            return values
        try:
            causes = self._read_blocks(values)
        except Silent as error:
            self._rest_until = _rest_until(began, self.silences, others_answer)
            self.silences += 1
            values[:] = np.nan  # what came just before the silence may be from a device that was going down
            causes = dict.fromkeys(range(len(values)), str(error))
        else:
            self.silences = 0
        failed = np.flatnonzero(~np.isfinite(values)).tolist()
        values[failed] = np.nan
        self.problems = {self.names[i]: causes.get(i, "the device sent NaN or infinity") for i in failed}
        return values

    def _read_blocks(self, values: Floats) -> dict[int, str]:
        """Fill in `values`; give the cause for each place left empty."""
        if self.silences or time.monotonic() >= self._replan_at:
            self._blocks, self._replan_at = self.plan, time.monotonic() + REPLAN_EVERY
        causes: dict[int, str] = {}
        waiting, done, zero = self._blocks[::-1], list[Block](), True
        while waiting:
            block = waiting.pop()
            try:
                words = self._link.fetch(self.number, block)
            except Refused as refusal:
                if refusal.smaller_may_work and (halves := block.halves()):
                    waiting += halves[::-1]
                    continue
                causes |= dict.fromkeys(block.places.tolist(), str(refusal))
            else:
                values[block.places] = block.decode(words)
                zero = zero and not any(words[i] for i in block.words_used)
            done.append(block)
        self._blocks = done
        if len(causes) < len(values) and self._still_booting(zero):
            values[:] = np.nan
            return dict.fromkeys(range(len(values)), f"unit {self.number} is all zeros after a break") | causes
        return causes

    def _still_booting(self, zero: bool) -> bool:
        if (self.silences or self._breaks_seen != self._link.breaks) and not self._was_zero:
            self._booting_until = time.monotonic() + BOOT_TIME
        self._breaks_seen = self._link.breaks
        if not zero:
            self._booting_until = 0.0
        booting = time.monotonic() < self._booting_until
        self._was_zero = zero and not booting
        return booting


class ModbusSource(Source):
    """Each unit's tags are one group."""

    def __init__(self, link: Link, settings: ModbusSettings, tags: Mapping[str, Tag]) -> None:
        by_unit: dict[int, dict[str, Tag]] = defaultdict(dict)
        for name, tag in tags.items():
            by_unit[settings.unit if tag.unit is None else tag.unit][name] = tag
        self._link, self._default_unit, self._tags = link, settings.unit, by_unit
        self.settings = settings
        self._units = [UnitPoller(number, own, link, settings) for number, own in by_unit.items()]
        self._write_rests: dict[int, tuple[int, float]] = {}  # by unit: its silences, and the end of its rest
        self.groups = [unit.names for unit in self._units]

    def read(self) -> Iterator[tuple[int, Floats]]:
        # Silent units go last, so that waiting for them holds up nobody else.
        for i, unit in sorted(enumerate(self._units), key=lambda entry: (not entry[1].resting(), entry[1].silences)):
            yield i, unit.read(any(not other.silences for other in self._units if other is not unit))

    def problems(self) -> Mapping[str, str]:
        return {name: cause for unit in self._units for name, cause in unit.problems.items()}

    def describe(self) -> list[str]:
        return [
            f"unit {unit.number}: {block} ({len(block.places)} tags)" for unit in self._units for block in unit.plan
        ]

    def try_tags(self, tags: Sequence[Tag]) -> Floats:
        """Read these instead, once. They are all of one unit."""
        number = self._default_unit if tags[0].unit is None else tags[0].unit
        return UnitPoller(number, {str(i): tag for i, tag in enumerate(tags)}, self._link, self.settings).read(False)

    def places(self, outlet: WriteTarget) -> list[Hashable]:
        return [(self._link.where, self._unit_of(outlet), block_address(outlet) + i) for i in range(BLOCK_REGISTERS)]

    def tag_places(self) -> Mapping[Hashable, str]:
        holding = [
            (unit, name, tag) for unit, own in self._tags.items() for name, tag in own.items() if tag.table == "holding"
        ]
        return {
            (self._link.where, unit, address): name
            for unit, name, tag in holding
            for address in range(tag.address, tag.end)
        }

    def write(self, outlet: WriteTarget, block: Callable[[], ControlBlock]) -> None:
        number = self._unit_of(outlet)
        silences, rest_until = self._write_rests.get(number, (0, 0.0))
        if time.monotonic() < rest_until or any(unit.number == number and unit.silences for unit in self._units):
            raise WriteFailed(f"unit {number} is silent")
        began = time.monotonic()
        try:
            self._link.store(number, block_address(outlet), lambda: block_words(block(), outlet.order))
            self._write_rests.pop(number, None)
        except Refused as error:
            raise WriteFailed(str(error)) from None
        except Silent as error:
            self._write_rests[number] = silences + 1, _rest_until(began, silences, bool(self._units))
            raise WriteFailed(str(error)) from None

    def close(self) -> None:
        self._link.close()

    def _unit_of(self, outlet: WriteTarget) -> int:
        return self._default_unit if outlet.unit is None else outlet.unit


def _rest_until(began: float, silences: int, others_answer: bool) -> float:
    now = time.monotonic()
    return now + max(backoff(silences), others_answer * (now - began) * min(4 * silences, MAX_REST_PER_WAIT))
