"""Estimates out. Each kind is a module with `Settings` and `open_sink(settings, context) -> Sink`.

One that some models must not feed also has `check_model(settings, sensor, bundle)`, which raises `InputError`.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from softsense.arrays import Floats
from softsense.bundle import Bundle
from softsense.sources import Source

# By the name of the config section that switches each on.
SINKS = {
    "mqtt": "softsense.sinks.mqtt.sink",
    "sparkplug": "softsense.sinks.sparkplug.sink",
    "modbus_server": "softsense.sinks.controller.modbus_server",
    "write_back": "softsense.sinks.controller.write_back",
    "metrics": "softsense.sinks.metrics",
    "recorder": "softsense.sinks.recorder.sink",
}


class Payload(Struct, frozen=True, kw_only=True):
    """An estimate as SCADA sees it."""

    time: str
    for_time: str | UnsetType = UNSET
    valid_until: str
    seq: int
    value: float | None
    low: float | None
    high: float | None
    raw: float | None
    unit: str
    quality: Annotated[str, Meta(pattern="^(good|uncertain|bad)$")]
    reasons: tuple[str, ...]
    model: str


@dataclass(frozen=True, slots=True, eq=False)
class Message:
    sensor: str
    payload: Payload
    born: float  # `time` on `time.monotonic()`, which no clock step moves
    expires: float  # `valid_until`, likewise


class Compared(Struct, frozen=True, array_like=True):
    """A reference, and what became of it."""

    sensor: str
    time: int
    value: float
    reported: int
    fate: str
    estimate: float
    from_analyser: bool


@dataclass(frozen=True)
class Context:
    """What a sink may know of the gateway."""

    name: str
    state_dir: Path
    scan: int
    tags: Sequence[str]
    sensors: Mapping[str, Bundle]
    sources: Mapping[str, Source]
    submit: Callable[[str, str, Callable[[], None]], None]  # (source, key, job): run the newest in the source's thread
    lab: Callable[[str, int, float], "Future[str]"]  # (sensor, sample time, value or NaN to retract) to the answer


class Sink:
    """The scan loop calls these, so none but `close` may wait."""

    def publish(self, messages: list[Message]) -> None: ...

    def note(self, references: list[Compared]) -> None: ...

    def beat(self, stamp: int, values: Floats) -> None:
        """A scan has been completed, with these values of the context's tags."""

    def suits(self, context: Context) -> bool:
        """Whether it can go on as it is after a reload, or must be opened anew."""
        return True

    def announce(self, status: Mapping[str, Any]) -> None:
        """Take the gateway's newest health."""

    def health(self) -> Mapping[str, Any]:
        return {}

    def alive(self) -> bool:
        """Whether its threads are; if not, the watchdog goes unfed."""
        return True

    def close(self) -> None:
        """Deliver what is waiting if that is quick, say goodbye and stop."""
