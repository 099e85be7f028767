"""Serves health and estimates for Prometheus to scrape."""

import math
import time
from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from softsense.sensor.estimates import ALARM_WORDS
from softsense.sensor.limit.settings import LimitSettings
from softsense.settings.network import LOOPBACK, Host, Port
from softsense.settings.record import Record
from softsense.sinks import Context, Message, Payload, Sink
from softsense.sinks.controller.block import QUALITY_CODES
from softsense.sinks.health import GatewayHealth, SensorStatus
from softsense.sinks.http import answer_http
from softsense.sinks.listener import ServerThread, listen_on, serving
from softsense.times import SECOND, parse_stamp

HEALTH_BEFORE_FIRST_SCAN = GatewayHealth(time="", overruns=0, clock_steps=0, sources={}, sensors={}, sinks={})


def _correction(payload: Payload) -> float | None:
    return None if payload.value is None or payload.raw is None else payload.value - payload.raw


# The help text of each figure of an estimate, and where to find the figure.
FIGURES: dict[str, tuple[str, Callable[[Payload], float | None]]] = {
    "estimate": ("The newest estimate.", lambda payload: payload.value),
    "interval_low": ("The low end of its 95% interval.", lambda payload: payload.low),
    "interval_high": ("The high end of its 95% interval.", lambda payload: payload.high),
    "correction": ("What references have added to it.", _correction),
}


class Settings(Record, frozen=True):
    host: Host = LOOPBACK
    port: Port = 9108


class Metrics(Sink, Collector):
    """Keeps the newest estimates and health. The server's thread calls `collect` at each scrape."""

    def __init__(self, settings: Settings, context: Context) -> None:
        # Every key is here from the start, so the dict never changes its size while a scrape reads it.
        self._newest: dict[str, Message | None] = dict.fromkeys(context.sensors)
        self._gateway_health = HEALTH_BEFORE_FIRST_SCAN
        self.on_reload(context)
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        answer = answer_http(MetricsHandler.factory(registry))
        self._server = ServerThread("metrics", serving(listen_on(settings.host, settings.port), answer))

    def publish(self, messages: list[Message]) -> None:
        for message in messages:
            self._newest[message.sensor] = message

    def on_status(self, health: GatewayHealth) -> None:
        self._gateway_health = health

    def can_keep(self, context: Context) -> bool:
        return self._newest.keys() == context.sensors.keys()

    def on_reload(self, context: Context) -> None:
        self._limits = {sensor: offer.limit for sensor, offer in context.offers.items() if offer.limit}

    def is_alive(self) -> bool:
        return self._server.is_alive()

    def close(self) -> None:
        self._server.close()

    def collect(self) -> Iterator[Metric]:
        yield from _estimate_metrics(self._newest, self._limits)
        yield from _upkeep_metrics(self._gateway_health.sensors)
        yield from _health_metrics(self._gateway_health)


def _estimate_metrics(newest: Mapping[str, Message | None], limits: Mapping[str, LimitSettings]) -> Iterator[Metric]:
    """An estimate that has expired is bad, since the server goes on answering if the scan loop hangs."""
    now = time.monotonic()
    valid = {sensor: message.payload for sensor, message in newest.items() if message and now < message.expires}
    for name, (help_text, figure_of) in FIGURES.items():
        figures = {sensor: figure_of(payload) for sensor, payload in valid.items()}
        known = {sensor: figure for sensor, figure in figures.items() if figure is not None}
        yield _gauge(name, help_text, "sensor", dict.fromkeys(newest, math.nan) | known)
    qualities = {sensor: QUALITY_CODES[valid[sensor].quality if sensor in valid else "bad"] for sensor in newest}
    yield _gauge("quality", "0 bad, 1 uncertain, 2 good.", "sensor", qualities)
    alarms = {sensor: ALARM_WORDS.index(valid[sensor].alarm if sensor in valid else "unknown") for sensor in limits}
    yield _gauge("alarm", "0 unknown, 1 normal, 2 pre-alarm, 3 alarm.", "sensor", alarms)
    yield _gauge("limit", "The limit.", "sensor", {sensor: limit.level for sensor, limit in limits.items()})


def _upkeep_metrics(sensors: Mapping[str, SensorStatus]) -> Iterator[Metric]:
    biases = {name: sensor.bias for name, sensor in sensors.items()}
    yield _gauge("bias", "The lasting part of the correction.", "sensor", biases)
    references = {name: sensor.last_reference for name, sensor in sensors.items() if sensor.last_reference}
    values = {name: reference.value for name, reference in references.items()}
    yield _gauge("reference", "The last lab result or reading of the analyser.", "sensor", values)
    times = {name: parse_stamp(reference.time) / SECOND for name, reference in references.items()}
    yield _gauge("reference_timestamp_seconds", "When that was sampled.", "sensor", times)


def _health_metrics(health: GatewayHealth) -> Iterator[Metric]:
    failed_tags = {name: sum(map(len, source.problems.values())) for name, source in health.sources.items()}
    yield _gauge("failed_tags", "Tags without a value.", "source", failed_tags)
    sinks = health.sinks.items()
    yield _gauge("connected", "1 while it is.", "sink", {kind: sink.connected for kind, sink in sinks})
    yield _gauge("failing", "1 while it needs a look.", "sink", {kind: bool(sink.failure) for kind, sink in sinks})
    yield _gauge("backlog", "Spooled estimates.", "sink", {kind: sink.backlog for kind, sink in sinks})
    yield _gauge("dropped", "Estimates lost.", "sink", {kind: sink.dropped for kind, sink in sinks})
    yield CounterMetricFamily("softsense_overruns", "Scans missed.", health.overruns)
    yield CounterMetricFamily("softsense_clock_steps", "Times that the clock was set.", health.clock_steps)


def _gauge(name: str, help_text: str, label: str, values: Mapping[str, float | None]) -> Metric:
    """Make a gauge with one series for each of the `values` that is not None. Its key is the label's value."""
    family = GaugeMetricFamily(f"softsense_{name}", help_text, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([key], value)
    return family


open_sink = Metrics
