"""Sources read tags from the plant.

Each protocol is a module with `Settings`, `Tag` and `open_source(settings, tags) -> Source`, listed in `PROTOCOLS`.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from msgspec import Meta

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.settings.record import Record
from softsense.sources.faults import Fault

PROTOCOLS = {
    "modbus-tcp": "softsense.sources.modbus.tcp",
    "modbus-rtu": "softsense.sources.modbus.rtu",
    "modbus-rtu-over-tcp": "softsense.sources.modbus.rtu_over_tcp",
    "s7": "softsense.sources.s7.source",
    "opcua": "softsense.sources.opcua.source",
    "mqtt": "softsense.sources.mqtt",
}


# The order of a value's bytes on a Modbus wire. A is the most significant.
Order = Literal["ABCD", "CDAB", "BADC", "DCBA"]
Address = Annotated[int, Meta(ge=0, le=65_535, description="Zero-based, as on the wire: 40001 is 0.")]
Unit = Annotated[int, Meta(ge=0, le=255)]

# Why a value that its device calls good may not be what the instrument measures. An estimate's reason uses it.
Doubt = Literal["overridden", "at_limit"]
NO_DOUBTS: Mapping[str, Doubt] = MappingProxyType({})


class DeviceIdentity(NamedTuple):
    """The settings that decide which device answers. A protocol leaves out those that it does not have.

    Saved state holds a hash of these values, so the fields and their order must never change.
    """

    host: str | None = None
    port: int | None = None
    serial_port: str | None = None
    url: str | None = None
    unit: int | None = None


class SourceSettings(Protocol):
    """What the `Settings` of every protocol provide."""

    @property
    def protocol(self) -> str: ...

    @property
    def identity(self) -> DeviceIdentity: ...


class TagSettings(Record, frozen=True):
    """The base of every protocol's `Tag`. Each has a `scale` and an `offset`: its value is `raw * scale + offset`."""

    source: str

    @property
    def origins(self) -> list[Hashable]:
        """The registers, node or message field that the value comes from. Two tags overlap if they share one."""
        raise NotImplementedError

    @property
    def max_wait(self) -> int:
        """The milliseconds that a healthy tag may take to give its first value. It is zero if we can ask for one."""
        return 0

    def inherited_keys(self, source: SourceSettings) -> dict[str, object]:
        """Give the values that this tag takes from its source, unless its line in the config has those keys."""
        return {}

    def check_scaling(self, scale: float, offset: float) -> None:
        if not scale or not math.isfinite(scale + offset):
            raise InputError("scale and offset must be finite numbers, and scale not 0")


class WriteTarget(Record, frozen=True, kw_only=True):
    """Where a control block goes: five Modbus registers or four OPC UA nodes, and one more for the alarm."""

    address: Address | None = None
    order: Order = "ABCD"  # of the value alone
    integer_order: Annotated[Literal["AB", "BA"], Meta(description="Of the other registers; by default AB.")] | None = (
        None
    )
    unit: Unit | None = None
    value_node: str = ""
    quality_node: str = ""
    heartbeat_node: str = ""
    age_node: str = ""
    alarm: Annotated[bool, Meta(description="Whether a sixth register holds the state of the limit.")] = False
    alarm_node: str = ""

    @property
    def has_alarm(self) -> bool:
        return self.alarm or bool(self.alarm_node)


class ControlBlock(NamedTuple):
    """An estimate as a controller gets it."""

    value: float
    quality: int  # 0 is bad, 1 is uncertain and 2 is good
    heartbeat: int
    age: int  # seconds since `value` was estimated
    alarm: int = 0  # 0 is unknown, 1 is normal, 2 is a pre-alarm and 3 is an alarm


class WriteFailed(Exception):
    """A control block could not be written. The message says why."""


class Source:
    """One connection to a device or broker.

    Making it touches no device. `read`, `write` and `close` are called from the source's own thread.
    """

    # The tags, in sets that arrive together. A sensor waits only for the groups that it uses.
    groups: Sequence[Sequence[str]]
    _faults: Mapping[str, Fault] = MappingProxyType({})  # each read replaces it, so that no lock is needed
    _doubts = NO_DOUBTS

    def use_state_folder(self, folder: Path) -> None:
        """Take the folder for whatever the source must remember across restarts. It may not exist yet."""

    def read(self) -> Iterator[tuple[int, Floats]]:
        """Read now, and yield every group's index and values.

        The values have shape (tags in the group,), with NaN for each tag that has no fresh, good value.
        """
        raise NotImplementedError

    def faults(self) -> Mapping[str, Fault]:
        """Return the fault of each tag that failed in the last read. Any thread may call this."""
        return self._faults

    def doubts(self) -> Mapping[str, Doubt]:
        """Return the tags that had a value in the last read, but one that was forced or limited."""
        return self._doubts

    def describe(self) -> Sequence[str]:
        """Say, for the log, what will be asked of the device."""
        return []

    def try_tags(self, tags: Sequence[Any]) -> Floats:
        """Read these tags of the source's protocol once, in place of the configured ones. Not every source can."""
        raise NotImplementedError

    def places(self, target: WriteTarget) -> list[Hashable]:
        """List the registers or nodes that a write to `target` would change.

        Two sources that talk to the same device give equal values for the same place.
        """
        raise InputError("this source cannot be written to")

    def tag_places(self) -> Mapping[Hashable, str]:
        """Map each place that a write could change, and that a tag is read from, to the name of that tag."""
        return {}

    def write(self, target: WriteTarget, block: Callable[[], ControlBlock]) -> None:
        """Write a control block, or raise `WriteFailed`.

        `block` is called only once the link is ready, so that a slow connection never sends a stale value.
        """
        raise NotImplementedError

    def read_heartbeat(self, target: WriteTarget) -> float:
        """Read back the heartbeat of a control block. Give NaN if it cannot be read."""
        raise NotImplementedError

    def close(self) -> None: ...


def device_identity(settings: SourceSettings) -> list[object]:
    """Return the device's identity as a plain list. Saved state holds a hash of its `repr`, which must never change."""
    return list(settings.identity)
