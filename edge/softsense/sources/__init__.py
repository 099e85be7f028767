"""Tags in. Each protocol is a module with `Settings`, `Tag` and `open_source(settings, tags) -> Source`."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Annotated, Literal, NamedTuple, Protocol

from msgspec import Meta

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.settings.record import Record

PROTOCOLS = {
    "modbus-tcp": "softsense.sources.modbus.tcp",
    "modbus-rtu": "softsense.sources.modbus.rtu",
    "modbus-rtu-over-tcp": "softsense.sources.modbus.rtu_over_tcp",
    "opcua": "softsense.sources.opcua.source",
    "mqtt": "softsense.sources.mqtt",
}


Order = Literal["ABCD", "CDAB", "BADC", "DCBA"]
Address = Annotated[int, Meta(ge=0, le=65_535, description="Zero-based, as on the wire: 40001 is 0.")]
Unit = Annotated[int, Meta(ge=0, le=255)]


class SourceSettings(Protocol):
    @property
    def protocol(self) -> str: ...


class TagSettings(Record, frozen=True):
    """The tag's value is `raw * scale + offset`."""

    source: str

    def check_scaling(self, scale: float, offset: float) -> None:
        if not scale or not math.isfinite(scale + offset):
            raise InputError("scale and offset must be finite numbers, and scale not 0")


class WriteTarget(Record, frozen=True, kw_only=True):
    """Where a control block goes: five Modbus registers, or four OPC UA nodes."""

    address: Address | None = None
    order: Order = "ABCD"
    unit: Unit | None = None
    value_node: str = ""
    quality_node: str = ""
    heartbeat_node: str = ""
    age_node: str = ""


class ControlBlock(NamedTuple):
    value: float
    quality: int
    heartbeat: int
    age: int  # seconds since `value` was estimated


class WriteFailed(Exception):
    pass


class Source:
    """One connection. Making it touches no device; `read`, `write` and `close` are called from its own thread."""

    # The tags, in sets that arrive together. A sensor waits only for the groups that it uses.
    groups: Sequence[Sequence[str]]
    _problems: Mapping[str, str] = MappingProxyType({})  # replaced whole by each read

    def read(self) -> Iterator[tuple[int, Floats]]:
        """Read now. Yield every group's index and values, NaN for each tag that has no fresh, good value."""
        raise NotImplementedError

    def problems(self) -> Mapping[str, str]:
        """Why each tag that failed in the last read did. Safe to call from another thread."""
        return self._problems

    def describe(self) -> Sequence[str]:
        """What will be asked of the device, for the log."""
        return []

    def places(self, outlet: WriteTarget) -> list[Hashable]:
        """What writing to an outlet would change, in terms that are equal for two sources to one device."""
        raise InputError("this source cannot be written to")

    def tag_places(self) -> Mapping[Hashable, str]:
        """The same for the tags that could be written over, with their names."""
        return {}

    def write(self, outlet: WriteTarget, block: Callable[[], ControlBlock]) -> None:
        """Write the block as it is once the link is ready, or raise `WriteFailed`."""
        raise NotImplementedError

    def close(self) -> None: ...


def device_identity(settings: SourceSettings) -> list[object]:
    """Give what decides which device answers. Saved state holds a hash of its `repr`, so that must never change."""
    return [getattr(settings, key, None) for key in ("host", "port", "device", "url", "unit")]


def as_number(value: object) -> float:
    """NaN for anything but a finite number or a truth value."""
    try:
        return float(value) if isinstance(value, int | float) and math.isfinite(value) else math.nan
    except OverflowError:
        return math.nan
