"""Keeps what has been heard of each gateway. Anyone on the broker may have written it, so none of it is trusted."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct

from softsense.errors import InputError
from softsense.sinks import AlarmWord, QualityWord
from softsense.sinks.health import LastReference, SinkHealth
from softsense.times import parse_stamp

T = TypeVar("T")

TOPICS = ("softsense/+/status", "softsense/+/sensors/+")  # The shipped access list lets SCADA read both.
MAX_KEPT_BYTES = 32 * 2**20  # of the messages behind the table; a thousand gateways of ten sensors need less
ENTRY_BYTES = 1_000  # what one entry costs beside its message


class Moment(NamedTuple):
    """One instant by both of this machine's clocks, in ms."""

    wall: float
    monotonic: float


# These records name only what the table needs, so a gateway of another release can still be read.


class SourceStatus(Struct):
    ok: bool


class SensorStatus(Struct):
    quality: QualityWord = "bad"
    model: str | None = None
    alarm: AlarmWord | None = None
    problem: str | None = None
    model_age_days: Annotated[int, Meta(ge=-(10**6), le=10**6)] | None = None
    last_reference: LastReference | None = None


class Status(Struct):
    online: bool
    time: str = ""
    version: str | None = None
    sources: dict[str, SourceStatus] = {}
    sensors: dict[str, SensorStatus] = {}
    sinks: dict[str, SinkHealth] = {}


class Limit(Struct):
    alarm: AlarmWord


class Estimate(Struct):
    time: str
    valid_until: str
    value: float | None
    quality: QualityWord
    unit: str = ""
    reasons: tuple[str, ...] = ()
    limit: Limit | None = None


class HeardEstimate(NamedTuple):
    estimate: Estimate
    ends: Moment

    def is_valid(self, now: Moment) -> bool:
        """The monotonic end holds even if the gateway's clock is ahead of ours."""
        return now.wall < self.ends.wall and now.monotonic < self.ends.monotonic


@dataclass
class Gateway:
    status: Status | None = None  # the newest, or None if none was heard or it could not be read
    status_heard: Moment | None = None
    last_online: Status | None = None  # which still tells the sensors and the version of a gateway that has died
    estimates: dict[str, HeardEstimate | None] = field(default_factory=dict)  # None if it could not be read


class Heard:
    def __init__(self) -> None:
        self.gateways: dict[str, Gateway] = {}
        self.dropped = 0  # messages for which there was no room
        self._sizes: dict[str, int] = {}  # by topic
        self._kept_bytes = 0

    def take(self, topic: str, content: bytes, now: Moment, *, retained: bool = False) -> None:
        match topic.split("/"):
            case ["softsense", name, "status"] if not content:  # Someone has cleared it, to retire the gateway.
                self.gateways.pop(name, None)
            case ["softsense", name, "status"] if self._reserve(topic, content):
                _take_status(self.gateways.setdefault(name, Gateway()), content, now)
            case ["softsense", name, "sensors", sensor] if not retained and self._reserve(topic, content):
                estimates = self.gateways.setdefault(name, Gateway()).estimates
                estimates[sensor] = _read_estimate(content, now, estimates.get(sensor))

    def _reserve(self, topic: str, content: bytes) -> bool:
        growth = max(ENTRY_BYTES + len(topic) + len(content) - self._sizes.get(topic, 0), 0)
        if self._kept_bytes + growth > MAX_KEPT_BYTES:
            self.dropped += 1
            return False
        self._kept_bytes += growth
        self._sizes[topic] = self._sizes.get(topic, 0) + growth
        return True


def stamp_or_none(text: str) -> int | None:
    try:
        return parse_stamp(text)
    except InputError:
        return None


def _take_status(gateway: Gateway, content: bytes, now: Moment) -> None:
    status = _decode(content, Status)
    gateway.status = status
    gateway.status_heard = now
    if status and status.online and status.time:
        earlier = gateway.last_online.sensors if gateway.last_online else {}
        for removed in earlier.keys() - status.sensors.keys():
            gateway.estimates.pop(removed, None)
        gateway.last_online = status


def _read_estimate(content: bytes, now: Moment, earlier: HeardEstimate | None) -> HeardEstimate | None:
    estimate = _decode(content, Estimate)
    if estimate is None:
        return None
    if earlier and earlier.estimate == estimate:  # A heartbeat does not make it last longer.
        return earlier
    start = stamp_or_none(estimate.time)
    end = stamp_or_none(estimate.valid_until)
    if start is None or end is None or (estimate.value is None and estimate.quality != "bad"):
        return None
    return HeardEstimate(estimate, Moment(end, now.monotonic + end - start))


def _decode(content: bytes, record: type[T]) -> T | None:
    try:
        return msgspec.json.decode(content, type=record)
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return None
