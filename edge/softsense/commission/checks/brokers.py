"""A round trip through each broker, on a topic that no estimate uses."""

import secrets
import time
from collections.abc import Callable
from contextlib import closing, suppress

from paho.mqtt.client import MQTTMessage

from softsense.commission.checks.certificates import check_validity
from softsense.commission.findings import Finding
from softsense.errors import InputError
from softsense.mqtt.connection import Connection, Publication
from softsense.mqtt.settings import BrokerSettings

ECHO_TIME = 3.0

# By a part of the cause; the first that matches.
REMEDIES = {
    "expired": "renew that certificate, or check the clock",
    "not yet valid": "set the clock",
    "mismatch": "set host to a name or address that is in the broker's certificate",
    "CERTIFICATE_VERIFY": "set ca_file to the authority that signed the broker's certificate",
    "ALERT": "the broker wants a client certificate that it trusts; check cert_file and key_file",
    "SSL": "this port does not seem to speak TLS; check port and tls",
    "authorized": "check username and password, and the broker's access list",
    "password": "check username and password",
    "protocol version": "set version",
    "Connection refused": "check host and port, and that the broker is running",
    "name": "the host's name is not known here; give its IP address",
    "lost": "the broker hung up; if this port wants TLS, set tls = true and ca_file",
    "reset": "the broker hung up; check port and tls",
    "": "check host and port, the cable and any firewall",
}


def check_broker(kind: str, settings: BrokerSettings, gateway: str, running: bool) -> list[Finding]:
    """Sparkplug's access lists seldom allow another topic, so there the connection alone is tried."""
    heard: dict[str, bytes] = {}

    def receive(message: MQTTMessage) -> None:
        heard[message.topic] = bytes(message.payload)

    token, where = secrets.token_hex(4), "{}:{}".format(*settings.address)
    with closing(Connection(settings, f"softsense-{gateway}-{token}", None, receive)) as connection:
        try:
            connection.open()
            found = [check_validity(where, own) for own in [connection.certificate()] if own]
            if kind == "mqtt":
                found.append(_round_trip(connection, f"softsense/{gateway}", token.encode(), heard, running))
            else:
                found.append(Finding("broker", kind, "pass", f"{where} accepts the connection"))
            with suppress(ConnectionError):
                connection.disconnect()
        except InputError as error:
            return [Finding("broker", kind, "fail", str(error))]
        except (OSError, ValueError) as error:
            remedy = next(remedy for part, remedy in REMEDIES.items() if part.casefold() in str(error).casefold())
            return [Finding("broker", kind, "fail", f"{where}: {error}", remedy)]
    return found


def _round_trip(connection: Connection, root: str, token: bytes, heard: dict[str, bytes], running: bool) -> Finding:
    topic, status = f"{root}/commission", f"{root}/status"
    with suppress(ConnectionError):  # some brokers refuse by hanging up
        connection.subscribe([topic])
        _wait(connection, lambda: not connection.unacknowledged)
        began = time.monotonic()
        connection.send(Publication(topic, token))
        _wait(connection, lambda: heard.get(topic) == token)
    if heard.get(topic) != token:
        remedy = f"check gateway.name; the broker's access list must let this user read and write {root}/#"
        return Finding("broker", "mqtt", "fail", f"a message on {topic} did not come back", remedy)
    detail = f"a round trip takes {(time.monotonic() - began) * 1000:.0f} ms"
    with suppress(ConnectionError):  # a gateway need not be allowed to read its own status
        connection.subscribe([status])
        _wait(connection, lambda: status in heard, ECHO_TIME / 10)
    if not running and heard.get(status, b"").replace(b" ", b"").startswith(b'{"online":true'):
        return Finding(
            "broker", "mqtt", "fail", f"another gateway is online as {root}", "give gateway.name another value"
        )
    return Finding("broker", "mqtt", "pass", detail)


def _wait(connection: Connection, done: Callable[[], bool], seconds: float = ECHO_TIME) -> None:
    deadline = time.monotonic() + seconds
    while not done() and (left := deadline - time.monotonic()) > 0:
        connection.exchange(left)
