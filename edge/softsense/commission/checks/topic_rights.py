"""Checks that the broker takes a message on every topic that a sink will publish on.

An MQTT 5 broker is only asked. Another gets the messages, so each is true of a gateway that is not running.
"""

import secrets
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

from msgspec.json import encode
from paho.mqtt.client import MQTTMessage

from softsense.commission.checks.marked_estimate import marked_estimate
from softsense.commission.findings import Finding
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.config.load import Config
from softsense.mqtt.connection import ANSWER_TIME, Connection, Publication, Subscription
from softsense.mqtt.deliveries import ECHO_TIME, NO_ECHO, describe_refusals
from softsense.mqtt.dialler import Dialler
from softsense.mqtt.settings import BrokerSettings
from softsense.sinks.mqtt.alarms import UNKNOWN
from softsense.sinks.mqtt.status import OFFLINE
from softsense.sinks.mqtt.topics import Topics
from softsense.sinks.store_forward.name_claim import WEAKEST_CLAIM


def check_topic_rights(config: Config, kind: str, settings: BrokerSettings) -> Finding:
    """This raises `OSError` if the connection fails."""
    probes = _mqtt_probes(config) if kind == "mqtt" else _sparkplug_probes(config, settings)
    heard: set[str] = set()

    def receive(message: MQTTMessage) -> None:
        if not message.retain:
            heard.add(message.topic)

    client_id = f"softsense-{config.gateway.name}-{secrets.token_hex(4)}"
    dialler = Dialler(settings, client_id, will=lambda: None, on_message=receive)
    dialler.prefer_version_5()  # A broker has one access list for both versions.
    with closing(dialler.connect()) as connection:
        if connection.version == "5":
            refusals = _ask_leave(connection, probes)
        else:
            refusals = _await_echoes(connection, probes, heard)
        connection.disconnect()
    if not refusals:
        return Finding("broker", kind, "pass", f"it takes messages on all {len(probes)} of the gateway's topics")
    *estimate_probes, _ = probes  # The last is the status or the death, which many a user may read anyway.
    if connection.version != "5" and not any(probe.topic in heard for probe in estimate_probes):
        detail = "no estimate comes back and the broker has no MQTT 5, so a refused one would go unnoticed"
        return Finding("broker", kind, "warn", detail, remedy="let this user read its own topics, as well as write")
    remedy = "let this user read and write those topics"
    return Finding("broker", kind, "fail", describe_refusals("messages on", refusals) or "", remedy=remedy)


def _ask_leave(connection: Connection, probes: Sequence[Publication]) -> dict[str, str]:
    """Give the reason for each topic that an MQTT 5 broker refuses."""
    refusals = {}

    def note(topic: str, refusal: str | None) -> None:
        if refusal:
            refusals[topic] = refusal

    for probe in probes:
        connection.ask_leave(probe, partial(note, probe.topic))
        connection.exchange_until(lambda: not connection.unacknowledged, 2 * ANSWER_TIME)
    return refusals


def _await_echoes(connection: Connection, probes: Sequence[Publication], heard: set[str]) -> dict[str, str]:
    """Publish the probes, and give each topic on which none comes back."""
    topics = {probe.topic for probe in probes}
    connection.subscribe([Subscription(topic, qos=0) for topic in topics])
    connection.exchange_until(lambda: not connection.unacknowledged, 2 * ANSWER_TIME)
    for probe in probes:
        connection.send(probe)
    connection.exchange_until(lambda: not connection.unacknowledged, 2 * ANSWER_TIME)
    connection.exchange_until(lambda: topics <= heard, ECHO_TIME)
    return dict.fromkeys(topics - heard, NO_ECHO)


def _mqtt_probes(config: Config) -> list[Publication]:
    no_estimate = encode(marked_estimate())
    topics = Topics(config.gateway.name)
    names = [topic for sensor in config.sensors for topic in (topics.live(sensor), topics.history(sensor))]
    alarms = [Publication(topics.alarm(name), UNKNOWN) for name, sensor in config.sensors.items() if sensor.limit]
    return [*(Publication(name, no_estimate) for name in names), *alarms, Publication(topics.status, OFFLINE)]


def _sparkplug_probes(config: Config, settings: Any) -> list[Publication]:
    from softsense.sinks.sparkplug.session import Session  # It needs protobuf, which is optional.

    session = Session(settings.group, settings.node or config.gateway.name, None, dict.fromkeys(config.sensors, ""))
    now = round(wall_ms())
    return [session.birth({}, now, WEAKEST_CLAIM), session.next_data([], now), session.death()]
