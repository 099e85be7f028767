"""Estimates out. Each kind is a module with `Settings` and `open_sink(settings, gateway_name) -> Sink`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec import UNSET, Struct, UnsetType

# By the name of the config section that switches each on.
SINKS = {
    "mqtt": "softsense.sinks.mqtt",
}


class Payload(Struct, frozen=True, kw_only=True):
    """An estimate as SCADA sees it. JSON spells NaN as null."""

    time: str
    for_time: str | UnsetType = UNSET
    valid_until: str
    seq: int
    value: float
    low: float
    high: float
    raw: float
    unit: str
    quality: str
    reasons: tuple[str, ...]
    model: str


@dataclass(frozen=True, slots=True)
class Message:
    sensor: str
    payload: Payload
    expires: float  # `valid_until` on `time.monotonic()`, which no clock step moves


class Sink(Protocol):
    """Owns a thread. No method but `close` ever waits."""

    def publish(self, messages: list[Message]) -> None: ...

    def announce(self, status: Mapping[str, Any]) -> None:
        """Take the gateway's newest health."""

    def health(self) -> Mapping[str, Any]: ...

    def close(self) -> None:
        """Deliver what is waiting if that is quick, say goodbye and stop."""
