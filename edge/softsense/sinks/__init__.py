"""A sink takes estimates out of the gateway. This module is the contract between the scan loop and every sink.

Each kind of sink is a module that `kinds.SINKS` lists.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType, structs

from softsense.arrays import Floats
from softsense.bundle import Bundle
from softsense.errors import InputError
from softsense.sensor.correction.references import ReferenceResult
from softsense.sensor.limit.settings import LimitSettings
from softsense.sinks.health import GatewayHealth, SinkHealth
from softsense.sources import Source
from softsense.times import SECOND

# A forecast takes up to ten times the memory of its estimate. Beyond this many, estimates wait without theirs.
MAX_WAITING_FORECASTS = 5_000

QualityWord = Annotated[str, Meta(pattern="^(good|uncertain|bad)$")]
AlarmWord = Annotated[str, Meta(pattern="^(unknown|normal|pre_alarm|alarm)$")]


# The docstrings of these records are part of the published `estimate.schema.json`. docs/mqtt.md explains the fields.
class ForecastPoint(Struct, frozen=True, kw_only=True):
    """The forecast for one lead, which is in seconds."""

    lead_s: float
    for_time: str
    value: float | None
    low: float | None
    high: float | None
    quality: QualityWord


class LimitReport(Struct, frozen=True, kw_only=True):
    """The state of a limit. A figure that is not known, or does not apply to the limit, is null."""

    alarm: AlarmWord
    high: float | None = None
    low: float | None = None
    chance: float | None = None
    average: float | None = None
    availability: float | None = None
    good_share: float | None = None
    projection: float | None = None
    allowance: float | None = None


class AdviceReport(Struct, frozen=True, kw_only=True):
    """Advice for a person. The dose is null while it is withheld, which it is unless the estimate is good."""

    state: Annotated[str, Meta(pattern="^(withheld|advised|at_bound|at_rate_limit)$")]
    input: str
    dose: float | None
    present: float | None
    unit: str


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
    quality: QualityWord
    reasons: tuple[str, ...]
    model: str
    forecast: tuple[ForecastPoint, ...] | UnsetType = UNSET
    limit: LimitReport | UnsetType = UNSET
    advice: AdviceReport | UnsetType = UNSET

    @property
    def alarm(self) -> str:
        return self.limit.alarm if self.limit else "unknown"

    def forecast_at(self, lead: int) -> ForecastPoint | None:
        return next((point for point in self.forecast or () if point.lead_s == lead / SECOND), None)


@dataclass(frozen=True, kw_only=True)
class Offer:
    """What one sensor's payloads hold beside the estimate. It is false if they hold nothing more."""

    leads: tuple[int, ...] = ()  # ms
    limit: LimitSettings | None = None
    dose_tag: str | None = None  # the input for which there is advice, which needs a limit
    dose_unit: str = ""

    def __bool__(self) -> bool:
        return bool(self.leads or self.limit)


@dataclass(frozen=True, slots=True, eq=False)
class Message:
    """One estimate on its way out. Its two times are seconds on `time.monotonic()`, which no clock step moves."""

    sensor: str
    payload: Payload
    created: float  # the payload's `time`
    expires: float  # the payload's `valid_until`

    def without_forecast(self) -> "Message":
        if not self.payload.forecast:
            return self
        return replace(self, payload=structs.replace(self.payload, forecast=UNSET))


def _no_gateway(*request: object) -> object:
    raise InputError("no gateway is running, so this cannot be done now.")


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a sink may know of the gateway, and what it may ask of it.

    `submit(source, key, job)` runs a job in that source's thread. It replaces a waiting job that has the same key.

    `add_lab_result(sensor, sample time, value)` gives the answer for whoever sent the result. NaN retracts a result.
    `ask(name, argument...)` makes a request of the control port's. It waits, so the scan loop must not call it.
    """

    gateway_name: str
    state_dir: Path
    scan: int  # ms
    tags: Sequence[str]  # in the order of a scan's values
    sensors: Mapping[str, Bundle]
    sources: Mapping[str, Source]
    submit: Callable[[str, str, Callable[[], None]], None]
    add_lab_result: Callable[[str, int, float], Future[str]]
    offers: Mapping[str, Offer] = field(default_factory=dict)  # of the sensors that have one
    ask: Callable[..., object] = _no_gateway

    def fits(self, message: Message) -> bool:
        """An estimate from before a reload may be of a sensor that is gone, or that now has another unit."""
        bundle = self.sensors.get(message.sensor)
        return bundle is not None and bundle.spec.output.unit == message.payload.unit


class PlacedError(InputError):
    """A mistake in the config whose message already starts with its place there, so the gateway need not add it."""


class Unavailable(InputError):
    """A sink's settings are right, but it cannot be opened now, as when its port is taken. The gateway tries again."""


class Sink:
    """The scan loop calls these methods, so none but `close` may wait. A sink overrides those that it needs.

    A sink need not guard itself: if it raises, or one of its threads ends, the gateway closes it and opens it anew.
    """

    def publish(self, messages: list[Message]) -> None:
        """Take new estimates."""

    def on_references(self, sensor: str, results: list[ReferenceResult]) -> None:
        """Take what became of a sensor's references. Their times are by the wall clock."""

    def on_scan(self, stamp: int, values: Floats) -> None:
        """Take the (tags,) values of a scan that is complete, in the order of the context's tags."""

    def on_status(self, health: GatewayHealth) -> None:
        """Take the gateway's newest health."""

    def can_keep(self, context: Context) -> bool:
        """Tell whether this sink can go on after a reload that brings this context. If not, it is opened anew.

        The reloader's thread calls this. Raising `InputError` refuses the reload.
        """
        return True

    def on_reload(self, context: Context) -> None:
        """Take the new context of a sink that is kept, once the reload has been accepted."""

    def flush(self) -> Future[None] | None:
        """Start to write what is held in memory for a file that a command may read. The future tells of the end."""
        return None

    def health(self) -> SinkHealth:
        return SinkHealth()

    def is_alive(self) -> bool:
        """Tell whether the sink's threads are running."""
        return True

    def close(self) -> None:
        """Deliver what is waiting if that is quick, say goodbye and stop."""
