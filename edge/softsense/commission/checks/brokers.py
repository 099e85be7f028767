"""Connects to each broker as the gateway will, and checks that the gateway may use its topics."""

import secrets
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from paho.mqtt.client import MQTTMessage

from softsense.commission.checks.broker_remedies import BROKER_REMEDIES
from softsense.commission.checks.certificates import check_validity
from softsense.commission.checks.topic_rights import check_topic_rights
from softsense.commission.findings import Finding
from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.mqtt.connection import Connection, Publication, Subscription
from softsense.mqtt.dialler import Dialler
from softsense.mqtt.failures import classify
from softsense.mqtt.settings import BrokerSettings
from softsense.sinks.mqtt.status import read_presence
from softsense.sinks.mqtt.topics import Topics
from softsense.times import SECOND

ECHO_TIME = 3.0  # seconds for the test message to come back
STATUS_WAIT_SHARE = 0.1  # of that time: a retained status comes at once, and usually there is none to wait for


def check_broker(
    config: Config, kind: str, settings: BrokerSettings, status: Mapping[str, Any] | None
) -> list[Finding]:
    """Check the broker of one sink. `kind` is the sink's section, and `status` is of this gateway, if it runs."""
    host, port = settings.address
    where = f"{host}:{port}"
    try:
        findings = _check_connection(config, kind, settings, where, running=bool(status))
        if any(finding.result == "fail" for finding in findings):
            return findings
        health = status["sinks"].get(kind) if status else None
        if health is None:
            return [*findings, check_topic_rights(config, kind, settings)]
    except InputError as error:
        return [Finding("broker", kind, "fail", str(error))]
    except (OSError, ValueError) as error:
        return [Finding("broker", kind, "fail", f"{where}: {error}", remedy=BROKER_REMEDIES[classify(error)])]
    # A test message must not get among the estimates of a running gateway, which knows what is refused anyway.
    if health.get("problem"):
        findings.append(Finding("broker", kind, "fail", f"the running gateway says: {health['problem']}"))
    return findings


def _check_connection(
    config: Config, kind: str, settings: BrokerSettings, where: str, *, running: bool
) -> list[Finding]:
    received: dict[str, bytes] = {}  # the newest payload on each topic

    def receive(message: MQTTMessage) -> None:
        received[message.topic] = bytes(message.payload)

    topics = Topics(config.gateway.name)
    token = secrets.token_hex(4)  # makes both the client id and the test message unique
    # The gateway's will is retained too. This one is empty, so it would leave nothing behind.
    will = Publication(topics.commission, b"", retain=True) if kind == "mqtt" else None
    dialler = Dialler(settings, f"softsense-{config.gateway.name}-{token}", lambda: will, receive)
    findings = []
    with closing(dialler.connect()) as connection:
        certificate = connection.certificate()
        if certificate:
            findings.append(check_validity(where, certificate))
        if kind == "mqtt":
            findings.append(_check_topics(connection, topics, token.encode(), received, running=running))
        else:
            findings.append(Finding("broker", kind, "pass", f"{where} accepts the connection"))
        if will and not connection.retains:
            detail = "it keeps no retained messages, so a new subscriber waits up to 30 s for the status"
            findings.append(Finding("broker", kind, "warn", detail, remedy="allow retained messages, if you can"))
        with suppress(ConnectionError):
            connection.disconnect()
    return findings


def _check_topics(
    connection: Connection, topics: Topics, token: bytes, received: Mapping[str, bytes], *, running: bool
) -> Finding:
    """Check that a message comes back, and that no other gateway has this one's name."""
    seconds = _time_round_trip(connection, topics.commission, token, received)
    if seconds is None:
        remedy = f"check gateway.name; the broker's access list must let this user read and write {topics.root}/#"
        return Finding("broker", "mqtt", "fail", f"a message on {topics.commission} did not come back", remedy=remedy)
    if not running and read_presence(_fetch_retained(connection, topics.status, received)).online:
        remedy = "give gateway.name another value"
        return Finding("broker", "mqtt", "fail", f"another gateway is online as {topics.root}", remedy=remedy)
    return Finding("broker", "mqtt", "pass", f"a round trip takes {seconds * SECOND:.0f} ms")


def _time_round_trip(connection: Connection, topic: str, token: bytes, received: Mapping[str, bytes]) -> float | None:
    """Publish the token, and return the seconds until it comes back, or None if it does not."""
    with suppress(ConnectionError):  # some brokers refuse by hanging up
        connection.subscribe([Subscription(topic)])
        connection.exchange_until(lambda: not connection.unacknowledged, ECHO_TIME)
        began = time.monotonic()
        connection.send(Publication(topic, token))
        connection.exchange_until(lambda: received.get(topic) == token, ECHO_TIME)
    if received.get(topic) != token:
        return None
    return time.monotonic() - began


def _fetch_retained(connection: Connection, topic: str, received: Mapping[str, bytes]) -> bytes:
    """Subscribe to a topic, and return its retained payload, which is empty if there is none."""
    with suppress(ConnectionError):  # a gateway need not be allowed to read its own status
        connection.subscribe([Subscription(topic, wants_retained=True)])
        connection.exchange_until(lambda: topic in received, ECHO_TIME * STATUS_WAIT_SHARE)
    return received.get(topic, b"")
