"""Tags in. Each protocol is a module with `Settings`, `Tag` and `open_source(settings, tags) -> Source`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from softsense.arrays import Floats
from softsense.sensor.spec import Record

PROTOCOLS = {
    "modbus-tcp": "softsense.sources.modbus_tcp",
}


class SourceSettings(Record, frozen=True):
    protocol: str


class TagSettings(Record, frozen=True):
    source: str


class Source(Protocol):
    """One connection. Making it touches no device; `read` and `close` are called from its own thread."""

    @property
    def groups(self) -> Sequence[Sequence[str]]:
        """The tags, in sets that arrive together. A sensor waits only for the groups that it uses."""

    def read(self) -> Iterator[tuple[int, Floats]]:
        """Read now. Yield every group's index and values, NaN for each tag that this very read did not get."""

    def problems(self) -> Mapping[str, str]:
        """Why each tag that failed in the last read did. Safe to call from another thread."""

    def describe(self) -> Sequence[str]:
        """What will be asked of the device, for the log."""

    def close(self) -> None: ...
