"""A Siemens S7 CPU as a source. It cannot be written to."""

import time
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from softsense.arrays import Floats
from softsense.sources import Source
from softsense.sources.faults import FaultKind
from softsense.sources.memory.requests import Limits, Outcome, ReadPlan, Silent
from softsense.sources.memory.silence import SilenceBackoff
from softsense.sources.s7.link import Link
from softsense.sources.s7.settings import Settings
from softsense.sources.s7.tags import Tag

__all__ = ["Settings", "Tag", "open_source"]


class S7Source(Source):
    """All the tags are one group."""

    def __init__(self, settings: Settings, tags: Mapping[str, Tag]) -> None:
        self._names = list(tags)
        self._tags = list(tags.values())
        self._link = Link(settings)
        self._backoff = SilenceBackoff()
        self._plan = self._plan_for(self._tags)
        self.groups = [self._names] if tags else []

    def read(self) -> Iterator[tuple[int, Floats]]:
        if self._tags:
            yield 0, self._read_values()

    def describe(self) -> list[str]:
        """These are the requests for the smallest CPU. One that takes longer messages gets fewer."""
        return [f"{request} ({len(request.tags)} tags)" for request in self._plan.merged]

    def try_tags(self, tags: Sequence[Tag]) -> Floats:
        try:
            self._connect()
            return self._plan_for(tags).read(self._link.fetch).values
        except Silent:
            return np.full(len(tags), np.nan)

    def close(self) -> None:
        self._link.close()

    def _read_values(self) -> Floats:
        nothing = np.full(len(self._tags), np.nan)
        if self._backoff.waiting():
            return nothing
        began = time.monotonic()
        try:
            outcome = self._ask_cpu()
        except Silent as silence:
            self._backoff.record_silence(began, holds_up_others=False)
            self._faults = dict.fromkeys(self._names, silence.fault)
            return nothing
        self._backoff.record_answer()
        self._faults = {self._names[i]: outcome.faults[i] for i in sorted(outcome.faults)}
        return outcome.values

    def _ask_cpu(self) -> Outcome:
        was_open = self._link.is_open
        try:
            self._connect()
            self._link.check_running()
            return self._plan.read(self._link.fetch)
        except Silent as silence:
            if was_open and silence.fault.kind is FaultKind.CONNECTION_CLOSED:  # it may only have been idle too long
                return self._ask_cpu()
            raise

    def _connect(self) -> None:
        if not self._link.is_open:
            self._link.open()
            self._plan = self._plan_for(self._tags)

    def _plan_for(self, tags: Sequence[Tag]) -> ReadPlan[Tag]:
        """Reading has no side effects on an S7, and unused bytes cost less than another request."""
        limits = Limits(length=self._link.max_bytes, gap=self._link.max_bytes)
        return ReadPlan(tags, lambda tag: limits)


open_source = S7Source
