"""Reading one unit on a Modbus link, so that a fault costs only the tags that it touches."""

import time
from collections.abc import Mapping
from functools import partial

import numpy as np

from softsense.arrays import Floats
from softsense.sources.faults import Fault, FaultKind
from softsense.sources.memory.requests import Limits, ReadPlan, Silent
from softsense.sources.memory.silence import SilenceBackoff
from softsense.sources.modbus.faults import modbus_fault
from softsense.sources.modbus.link import Link
from softsense.sources.modbus.settings import ModbusSettings
from softsense.sources.modbus.tags import BIT_TABLES, REGISTER_BYTES, Tag

BITS_PER_REGISTER = 16
# A device that has just been powered answers with zeroed registers until its program runs, and zero can be a
# plausible value. So for this many seconds after a break, a unit that is zero throughout is not believed.
BOOT_TIME = 60.0


class UnitReader:
    """Reads the tags of one unit id."""

    def __init__(self, number: int, tags: Mapping[str, Tag], link: Link, settings: ModbusSettings) -> None:
        self.number = number
        self.names = list(tags)
        self.plan = ReadPlan(list(tags.values()), partial(_request_limits, settings))
        self.faults: Mapping[str, Fault] = {}
        self.backoff = SilenceBackoff()
        self._link = link
        self._booting_until = 0.0
        self._breaks_seen = 0
        self._was_silent = False  # since it last gave data; a device may answer "busy" before it gives zeros
        self._zeros_believed = False  # whether the last read was all zeros, and was believed

    def read(self, *, others_answer: bool) -> Floats:
        """Return the values in the order of `names`, with NaN for each failure.

        `others_answer` tells whether any other unit on the link is answering.
        """
        values = np.full(len(self.names), np.nan)
        if self.backoff.waiting():
            return values
        began = time.monotonic()
        try:
            faults = self._read_into(values)
        except Silent as silence:  # what came just before it may be from a device that was going down
            self.backoff.record_silence(began, holds_up_others=others_answer)
            self._was_silent = True
            self.plan.forget_splits()
            faults = dict.fromkeys(range(len(values)), silence.fault)
        else:
            self.backoff.record_answer()
        self.faults = {self.names[i]: faults[i] for i in sorted(faults)}
        return values

    def _read_into(self, values: Floats) -> dict[int, Fault]:
        """Fill in `values`, and return the fault for each position that stays empty."""
        outcome = self.plan.read(partial(self._link.fetch, self.number))
        if outcome.answered and self._track_boot(all_zero=outcome.all_zero):
            booting = modbus_fault(FaultKind.STILL_BOOTING, unit=self.number)
            return dict.fromkeys(range(len(values)), booting) | outcome.faults
        values[:] = outcome.values
        return outcome.faults

    def _track_boot(self, *, all_zero: bool) -> bool:
        """Update the boot timer with this read, and return whether the unit seems to be still booting.

        A unit that was all zeros before the break too is believed at once.
        """
        after_break = self._was_silent or self._breaks_seen != self._link.breaks
        self._was_silent = False
        self._breaks_seen = self._link.breaks
        if after_break and not self._zeros_believed:
            self._booting_until = time.monotonic() + BOOT_TIME
        if not all_zero:
            self._booting_until = 0.0
        booting = time.monotonic() < self._booting_until
        self._zeros_believed = all_zero and not booting
        return booting


def _request_limits(settings: ModbusSettings, tag: Tag) -> Limits:
    """`max_registers` counts 16-bit registers, whose bytes hold 16 times as many bits, or half as many of Enron's."""
    if tag.table in BIT_TABLES:
        return Limits(length=settings.max_registers * BITS_PER_REGISTER, gap=settings.max_skip * BITS_PER_REGISTER)
    return Limits(length=settings.max_registers * REGISTER_BYTES // tag.bytes_per_address, gap=settings.max_skip)
