"""Serves health and estimates for Prometheus to scrape."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from softsense.settings.network import LOOPBACK, Host, Port
from softsense.settings.record import Record
from softsense.sinks import Context, Message, Sink
from softsense.sinks.controller.block import QUALITY_CODES
from softsense.sinks.health import GatewayHealth
from softsense.sinks.http import answer_http
from softsense.sinks.listener import ServerThread, listen_on, serving

HEALTH_BEFORE_FIRST_SCAN = GatewayHealth(time="", overruns=0, clock_steps=0, sources={}, sensors={}, sinks={})


class Settings(Record, frozen=True):
    host: Host = LOOPBACK
    port: Port = 9108


class Metrics(Sink, Collector):
    """Keeps the newest estimates and health. The server's thread calls `collect` at each scrape."""

    def __init__(self, settings: Settings, context: Context) -> None:
        # Every key is here from the start, so the dict never changes its size while a scrape reads it.
        self._newest: dict[str, Message | None] = dict.fromkeys(context.sensors)
        self._gateway_health = HEALTH_BEFORE_FIRST_SCAN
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

    def is_alive(self) -> bool:
        return self._server.is_alive()

    def close(self) -> None:
        self._server.close()

    def collect(self) -> Iterator[Metric]:
        yield from _estimate_metrics([message for message in self._newest.values() if message])
        yield from _health_metrics(self._gateway_health)


def _estimate_metrics(newest: Sequence[Message]) -> Iterator[Metric]:
    """An estimate that has expired is bad, since the server goes on answering if the scan loop hangs."""
    now = time.monotonic()
    values = {}
    qualities = {}
    for message in newest:
        payload = message.payload
        is_valid = now < message.expires
        values[message.sensor] = payload.value if is_valid and payload.value is not None else math.nan
        qualities[message.sensor] = QUALITY_CODES[payload.quality if is_valid else "bad"]
    yield _gauge("estimate", "The newest estimate.", "sensor", values)
    yield _gauge("quality", "0 bad, 1 uncertain, 2 good.", "sensor", qualities)


def _health_metrics(health: GatewayHealth) -> Iterator[Metric]:
    failed_tags = {name: sum(map(len, source.problems.values())) for name, source in health.sources.items()}
    yield _gauge("failed_tags", "Tags without a value.", "source", failed_tags)
    sinks = health.sinks.items()
    yield _gauge("connected", "1 while it is.", "sink", {kind: sink.connected for kind, sink in sinks})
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
