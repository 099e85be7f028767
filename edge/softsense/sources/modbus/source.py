"""All the units on one Modbus link, as a source."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sources import ControlBlock, Source, WriteFailed, WriteTarget
from softsense.sources.faults import Fault
from softsense.sources.memory.requests import Refused, Silent
from softsense.sources.memory.silence import SilenceBackoff
from softsense.sources.modbus.link import Link
from softsense.sources.modbus.settings import ModbusSettings
from softsense.sources.modbus.tags import HEARTBEAT_OFFSET, Tag, block_registers, block_words
from softsense.sources.modbus.unit import UnitReader

BROADCAST_UNIT = 0  # on a serial line; only over Modbus TCP does one device answer to it


class ModbusSource(Source):
    """Each unit's tags are one group, so a sensor never waits for a unit that it does not use."""

    def __init__(self, link: Link, settings: ModbusSettings, tags: Mapping[str, Tag]) -> None:
        self.settings = settings
        self._link = link
        self._tags_by_unit: dict[int, dict[str, Tag]] = defaultdict(dict)
        for name, tag in tags.items():
            self._tags_by_unit[self._unit_of(tag)][name] = tag
        self._units = [
            UnitReader(number, unit_tags, link, settings) for number, unit_tags in self._tags_by_unit.items()
        ]
        self._write_backoffs: dict[int, SilenceBackoff] = defaultdict(SilenceBackoff)  # by unit
        self.groups = [unit.names for unit in self._units]

    def read(self) -> Iterator[tuple[int, Floats]]:
        for group, unit in sorted(enumerate(self._units), key=lambda entry: _read_order(entry[1])):
            others_answer = any(not other.backoff.silences for other in self._units if other is not unit)
            yield group, unit.read(others_answer=others_answer)

    def faults(self) -> Mapping[str, Fault]:
        return {name: fault for unit in self._units for name, fault in unit.faults.items()}

    def describe(self) -> list[str]:
        return [
            f"unit {unit.number}: {request} ({len(request.positions)} tags)"
            for unit in self._units
            for request in unit.plan.merged
        ]

    def try_tags(self, tags: Sequence[Tag]) -> Floats:
        """The tags must all be of one unit."""
        named = {str(i): tag for i, tag in enumerate(tags)}
        return UnitReader(self._unit_of(tags[0]), named, self._link, self.settings).read(others_answer=False)

    def places(self, target: WriteTarget) -> list[Hashable]:
        if self._link.is_rtu and self._unit_of(target) == BROADCAST_UNIT:
            raise InputError("on a serial line, every device obeys a write to unit 0; give the controller's own unit")
        return [(self._link.where, self._unit_of(target), address) for address in block_registers(target)]

    def tag_places(self) -> Mapping[Hashable, str]:
        places: dict[Hashable, str] = {}
        for unit, tags in self._tags_by_unit.items():
            for name, tag in tags.items():
                if tag.table == "holding":  # the only table that a control block is written to
                    places.update({(self._link.where, unit, address): name for address in tag.addresses})
        return places

    def write(self, target: WriteTarget, block: Callable[[], ControlBlock]) -> None:
        number = self._unit_of(target)
        backoff = self._write_backoffs[number]
        silent_to_reads = any(unit.number == number and unit.backoff.silences for unit in self._units)
        if backoff.waiting() or silent_to_reads:
            raise WriteFailed(f"unit {number} is silent")
        began = time.monotonic()
        try:
            self._link.store(number, block_registers(target).start, lambda: block_words(block(), target))
        except Refused as error:
            raise WriteFailed(str(error)) from None
        except Silent as error:
            backoff.record_silence(began, holds_up_others=bool(self._units))
            raise WriteFailed(str(error)) from None
        backoff.record_answer()

    def read_heartbeat(self, target: WriteTarget) -> float:
        address = block_registers(target)[HEARTBEAT_OFFSET]
        tag = Tag(source="", table="holding", address=address, type="uint16", unit=target.unit)
        return float(self.try_tags([tag])[0])

    def close(self) -> None:
        self._link.close()

    def _unit_of(self, item: Tag | WriteTarget) -> int:
        return self.settings.unit_or_default(item.unit)


def _read_order(unit: UnitReader) -> tuple[bool, int]:
    """Units that will not be asked come first, as they take no time. Silent ones come last, to hold up nobody."""
    return not unit.backoff.waiting(), unit.backoff.silences
