"""A round trip through each broker, on a topic that no estimate uses."""

import secrets
import time
from collections.abc import Mapping
from contextlib import closing, suppress

from paho.mqtt.client import MQTTMessage

from softsense.commission.checks.broker_remedies import BROKER_REMEDIES
from softsense.commission.checks.certificates import check_validity
from softsense.commission.findings import Finding
from softsense.errors import InputError
from softsense.mqtt.connection import Connection, Publication
from softsense.mqtt.failures import classify
from softsense.mqtt.settings import BrokerSettings
from softsense.times import SECOND

ECHO_TIME = 3.0  # seconds for the test message to come back
STATUS_WAIT_SHARE = 0.1  # of that time: a retained status comes at once, and usually there is none to wait for


def check_broker(kind: str, settings: BrokerSettings, gateway: str, *, running: bool) -> list[Finding]:
    """Check the broker of one sink. `kind` is the sink's section, and `running` tells whether this gateway runs.

    Sparkplug's access lists seldom allow another topic, so there only the connection is tried.
    """
    received: dict[str, bytes] = {}  # the newest payload on each topic

    def receive(message: MQTTMessage) -> None:
        received[message.topic] = bytes(message.payload)

    token = secrets.token_hex(4)  # makes both the client id and the test message unique
    host, port = settings.address
    where = f"{host}:{port}"
    findings = []
    with closing(Connection(settings, f"softsense-{gateway}-{token}", will=None, on_message=receive)) as connection:
        try:
            connection.open()
            certificate = connection.certificate()
            if certificate:
                findings.append(check_validity(where, certificate))
            if kind == "mqtt":
                root = f"softsense/{gateway}"
                findings.append(_check_topics(connection, root, token.encode(), received, running=running))
            else:
                findings.append(Finding("broker", kind, "pass", f"{where} accepts the connection"))
            with suppress(ConnectionError):
                connection.disconnect()
        except InputError as error:
            return [Finding("broker", kind, "fail", str(error))]
        except (OSError, ValueError) as error:
            return [Finding("broker", kind, "fail", f"{where}: {error}", remedy=BROKER_REMEDIES[classify(error)])]
    return findings


def _check_topics(
    connection: Connection, root: str, token: bytes, received: Mapping[str, bytes], *, running: bool
) -> Finding:
    """Check that this gateway may use the topics under `root`, and that no other gateway does."""
    topic = f"{root}/commission"
    seconds = _time_round_trip(connection, topic, token, received)
    if seconds is None:
        remedy = f"check gateway.name; the broker's access list must let this user read and write {root}/#"
        return Finding("broker", "mqtt", "fail", f"a message on {topic} did not come back", remedy=remedy)
    status = _fetch_retained(connection, f"{root}/status", received)
    if not running and status.replace(b" ", b"").startswith(b'{"online":true'):
        remedy = "give gateway.name another value"
        return Finding("broker", "mqtt", "fail", f"another gateway is online as {root}", remedy=remedy)
    return Finding("broker", "mqtt", "pass", f"a round trip takes {seconds * SECOND:.0f} ms")


def _time_round_trip(connection: Connection, topic: str, token: bytes, received: Mapping[str, bytes]) -> float | None:
    """Publish the token, and return the seconds until it comes back, or None if it does not."""
    with suppress(ConnectionError):  # some brokers refuse by hanging up
        connection.subscribe([topic])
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
        connection.subscribe([topic])
        connection.exchange_until(lambda: topic in received, ECHO_TIME * STATUS_WAIT_SHARE)
    return received.get(topic, b"")
