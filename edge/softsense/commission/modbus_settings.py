"""Finding, by trying, the settings without which a Modbus device does not answer properly.

Each need is tried by itself, with the smallest read that can show it. So a device that has several is helped too.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from importlib import import_module
from typing import Any

from msgspec.structs import replace

from softsense.sources import PROTOCOLS
from softsense.sources.faults import FaultKind
from softsense.sources.modbus.settings import ModbusSettings
from softsense.sources.modbus.tags import Tag
from softsense.times import SECOND, Duration, Interval

# The values to try, starting with the one that slows the gateway least.
SETTLES = tuple(map(Duration, (250, 500, 1000, 2000, 5000)))
PAUSES = tuple(map(Duration, (20, 50, 100, 200, 500, 1000)))
REQUEST_LENGTHS = (100, 64, 32, 16, 8, 4)
TIMEOUT_FACTOR = 3
REPEATS = 4  # reads in a row that must all work, so that a pause which is only just enough is not chosen
MAX_SEARCH_TIME = 90.0  # seconds; ample for a device that has every need at once

# The faults that one of the settings may cure.
CURABLE = {
    FaultKind.NO_REPLY,
    FaultKind.CONNECTION_CLOSED,
    FaultKind.BRIDGE_CANNOT_REACH_UNIT,
    FaultKind.ECHO,
    FaultKind.WRONG_REPLY_LENGTH,
    FaultKind.REQUEST_DECLINED,
}


def find_settings(settings: ModbusSettings, tags: Sequence[Tag]) -> dict[str, Any]:
    """Return the keys to change so that these tags of one unit can be read, or nothing if no change helps.

    Nothing else may have the source's serial port open.
    """
    search = _Search(settings, tags)
    works = search.get_first_answer() and search.find_pause() and search.find_request_length()
    return search.changes if works else {}


class _Search:
    """Each step adds what it finds to `changes`, and returns whether its reads then work."""

    def __init__(self, settings: ModbusSettings, tags: Sequence[Tag]) -> None:
        self.changes: dict[str, Any] = {}
        self._settings = settings
        self._tags = tags
        self._one_tag = tags[:1]
        self._rest = PAUSES[-1]  # before each try; it is the longest pause until the device's own is known
        self._deadline = time.monotonic() + MAX_SEARCH_TIME

    def get_first_answer(self) -> bool:
        """Find what one short request on a new connection needs."""
        faults = self._try(self._one_tag)
        if FaultKind.ECHO in faults:
            self.changes["echo"] = True
            faults = self._try(self._one_tag)
        if not faults - {FaultKind.WRONG_REPLY_LENGTH}:
            return not faults or self._adopt_first("enron", [True], self._one_tag)
        # The longest wait comes first, so that a dead device costs only one try.
        if not self._try(self._one_tag, settle=SETTLES[-1]):
            return self._adopt_first("settle", SETTLES, self._one_tag)
        return self._adopt_first("timeout", [Interval(TIMEOUT_FACTOR * self._settings.timeout)], self._one_tag)

    def find_pause(self) -> bool:
        """Find what short requests in a row need."""
        longer = [pause for pause in PAUSES if pause > self._settings.pause]
        if self._try(self._one_tag, REPEATS) and not self._adopt_first("pause", longer, self._one_tag, REPEATS):
            return False
        self._rest = self.changes.get("pause", self._settings.pause)
        return True

    def find_request_length(self) -> bool:
        """Find what reading all the tags needs."""
        faults = self._try(self._tags)
        if not faults:
            return True
        if FaultKind.WRONG_REPLY_LENGTH in faults and self._adopt_first("enron", [True], self._tags):
            return True
        shorter = [length for length in REQUEST_LENGTHS if length < self._settings.max_registers]
        return self._adopt_first("max_registers", shorter, self._tags)

    def _adopt_first(self, key: str, values: Iterable[object], tags: Sequence[Tag], reads: int = 1) -> bool:
        """Keep the first of the values with which the tags can be read, and return whether there was one."""
        for value in values:
            if time.monotonic() < self._deadline and not self._try(tags, reads, **{key: value}):
                self.changes[key] = value
                return True
        return False

    def _try(self, tags: Sequence[Tag], reads: int = 1, **more_changes: Any) -> set[FaultKind]:
        """Read on a new connection, and return the curable faults of the first read that has any."""
        changes = self.changes | more_changes
        settings = replace(self._settings, **changes)
        named: Mapping[str, Tag] = {
            str(i): replace(tag, enron=True) if "enron" in changes else tag for i, tag in enumerate(tags)
        }
        time.sleep(self._rest / SECOND)
        with closing(import_module(PROTOCOLS[settings.protocol]).open_source(settings, named)) as source:
            for _ in range(reads):
                list(source.read())
                faults = {fault.kind for fault in source.faults().values()} & CURABLE
                if faults:
                    return faults
        return set()
