"""Health and estimates for Prometheus to scrape."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from softsense.errors import InputError
from softsense.settings.network import LOOPBACK, Host, Port
from softsense.settings.record import Record
from softsense.sinks import Context, Message, Payload, Sink
from softsense.sinks.controller.block import QUALITY_CODES


class Settings(Record, frozen=True):
    host: Host = LOOPBACK
    port: Port = 9108


class Metrics(Sink, Collector):
    def __init__(self, settings: Settings, context: Context) -> None:
        self._newest: dict[str, Payload | None] = dict.fromkeys(context.sensors)
        self._status: Mapping[str, Any] = {}
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            self._server, _ = start_http_server(settings.port, settings.host, registry)
        except OSError as error:
            raise InputError(f"metrics cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None

    def publish(self, messages: list[Message]) -> None:
        self._newest.update((message.sensor, message.payload) for message in messages)

    def suits(self, context: Context) -> bool:
        return self._newest.keys() == context.sensors.keys()

    def announce(self, status: Mapping[str, Any]) -> None:
        self._status = status

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        status, newest = self._status, {name: own for name, own in self._newest.items() if own}
        sources, sinks = status.get("sources", {}), status.get("sinks", {})
        gauges: list[tuple[str, str, str, Mapping[str, float]]] = [
            (
                "estimate",
                "The newest estimate.",
                "sensor",
                {n: math.nan if own.value is None else own.value for n, own in newest.items()},
            ),
            (
                "quality",
                "0 bad, 1 uncertain, 2 good.",
                "sensor",
                {n: QUALITY_CODES[own.quality] for n, own in newest.items()},
            ),
            (
                "failed_tags",
                "Tags without a value.",
                "source",
                {n: sum(map(len, own["problems"].values())) for n, own in sources.items()},
            ),
            *(
                (key, text, "sink", {name: own[key] for name, own in sinks.items() if key in own})
                for key, text in (
                    ("connected", "1 while it is."),
                    ("backlog", "Spooled estimates."),
                    ("dropped", "Estimates lost."),
                )
            ),
        ]
        for name, text, label, values in gauges:
            family = GaugeMetricFamily(f"softsense_{name}", text, labels=[label])
            for own, value in values.items():
                family.add_metric([own], value)
            yield family
        for name, text in (("overruns", "Scans missed."), ("clock_steps", "Times that the clock was set.")):
            yield CounterMetricFamily(f"softsense_{name}", text, status.get(name, 0))


open_sink = Metrics
