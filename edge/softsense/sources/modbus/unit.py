"""Reading one unit on a Modbus link, so that a fault costs only the tags that it touches."""

import time
from collections.abc import Mapping

import numpy as np

from softsense.arrays import Floats
from softsense.backoff import backoff
from softsense.sources.faults import Fault, FaultKind
from softsense.sources.modbus.faults import modbus_fault
from softsense.sources.modbus.link import Link, Refused, Silent
from softsense.sources.modbus.requests import ReadRequest, plan_requests
from softsense.sources.modbus.settings import ModbusSettings
from softsense.sources.modbus.tags import Tag

# Waiting for a silent unit holds up the other units on its link. So while they answer, its backoff is a multiple
# of the wait that it cost them. The multiple grows by this much with each silence, up to a limit.
BACKOFF_GROWTH = 4
MAX_BACKOFF_PER_WAIT = 32
# Requests that had to be split are tried unsplit again after this many seconds: the device may only have been
# starting up.
REPLAN_EVERY = 600.0
# A device that has just been powered answers with zeroed registers until its program runs, and zero can be a
# plausible value. So for this many seconds after a break, a unit that is zero throughout is not believed.
BOOT_TIME = 60.0

_NOT_FINITE = modbus_fault(FaultKind.NOT_FINITE)


class SilenceBackoff:
    """Counts how many times in a row a unit has been silent, and says when to ask it again."""

    def __init__(self) -> None:
        self.silences = 0
        self._retry_at = 0.0

    def waiting(self) -> bool:
        return self.silences > 0 and time.monotonic() < self._retry_at

    def record_answer(self) -> None:
        self.silences = 0

    def record_silence(self, began: float, *, holds_up_others: bool) -> None:
        """Start a wait. `began` is when the unanswered try started, in seconds of `time.monotonic`."""
        now = time.monotonic()
        wait = backoff(self.silences)
        if holds_up_others:
            wait = max(wait, (now - began) * min(BACKOFF_GROWTH * self.silences, MAX_BACKOFF_PER_WAIT))
        self._retry_at = now + wait
        self.silences += 1


class UnitReader:
    """Reads the tags of one unit id. It splits a request that the unit refuses, and remembers the split."""

    def __init__(self, number: int, tags: Mapping[str, Tag], link: Link, settings: ModbusSettings) -> None:
        self.number = number
        self.names = list(tags)
        self.plan = plan_requests(list(tags.values()), settings.max_registers, settings.max_skip)
        self.faults: Mapping[str, Fault] = {}
        self.backoff = SilenceBackoff()
        self._link = link
        self._requests = self.plan  # the plan, with the splits that the unit has forced
        self._replan_at = 0.0
        self._booting_until = 0.0
        self._breaks_seen = 0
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
        except Silent as silence:
            self.backoff.record_silence(began, holds_up_others=others_answer)
            values[:] = np.nan  # what came just before the silence may be from a device that was going down
            faults = dict.fromkeys(range(len(values)), silence.fault)
        else:
            self.backoff.record_answer()
        failed = np.flatnonzero(~np.isfinite(values)).tolist()
        values[failed] = np.nan
        self.faults = {self.names[i]: faults.get(i, _NOT_FINITE) for i in failed}
        return values

    def _read_into(self, values: Floats) -> dict[int, Fault]:
        """Fill in `values`, and return the fault for each position that stays empty."""
        if self.backoff.silences or time.monotonic() >= self._replan_at:
            self._requests = self.plan
            self._replan_at = time.monotonic() + REPLAN_EVERY
        faults, all_zero = self._send_requests(values)
        if len(faults) == len(values):
            return faults
        if self._track_boot(all_zero=all_zero):
            values[:] = np.nan
            booting = modbus_fault(FaultKind.STILL_BOOTING, unit=self.number)
            return dict.fromkeys(range(len(values)), booting) | faults
        return faults

    def _send_requests(self, values: Floats) -> tuple[dict[int, Fault], bool]:
        """Fill in `values`, halving each refused request until only the tags at fault are left out.

        Return the faults by position, and whether every register that was read for a tag is zero.
        """
        faults: dict[int, Fault] = {}
        all_zero = True
        stack = self._requests[::-1]
        finished: list[ReadRequest] = []
        while stack:
            request = stack.pop()
            try:
                words = self._link.fetch(self.number, request)
            except Refused as refusal:
                halves = request.halves() if refusal.smaller_may_work else []
                if halves:
                    stack += halves[::-1]
                    continue
                faults |= dict.fromkeys(request.positions.tolist(), refusal.fault)
            else:
                values[request.positions] = request.decode(words)
                all_zero = all_zero and not any(words[i] for i in request.used_offsets)
            finished.append(request)
        self._requests = finished
        return faults, all_zero

    def _track_boot(self, *, all_zero: bool) -> bool:
        """Update the boot timer with this read, and return whether the unit seems to be still booting.

        A unit that was all zeros before the break too is believed at once.
        """
        after_break = self.backoff.silences > 0 or self._breaks_seen != self._link.breaks
        self._breaks_seen = self._link.breaks
        if after_break and not self._zeros_believed:
            self._booting_until = time.monotonic() + BOOT_TIME
        if not all_zero:
            self._booting_until = 0.0
        booting = time.monotonic() < self._booting_until
        self._zeros_believed = all_zero and not booting
        return booting
