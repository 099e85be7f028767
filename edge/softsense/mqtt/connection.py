"""One connection to an MQTT broker, driven by its caller's thread.

It is never reconnected: paho would send old messages again on their old topic, where they would pass as live.
"""

import select
import socket
import ssl
import struct
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from softsense.mqtt.settings import BrokerSettings

KEEP_ALIVE = 15  # seconds; the broker publishes the will after one and a half of these in silence
ANSWER_TIME = 5.0  # for the broker to accept the connection, or a message
WINDOW = 100  # packets sent and not yet acknowledged
_RESET_ON_CLOSE = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)

Acknowledged = Callable[[], object]


class Publication(NamedTuple):
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False


class Connection:
    """Every method raises `OSError` once the connection is no use."""

    def __init__(
        self,
        settings: BrokerSettings,
        client_id: str,
        will: Publication | None,
        on_message: Callable[[MQTTMessage], None],
    ) -> None:
        self._settings, version = settings, MQTTv5 if settings.version == "5" else MQTTv311
        self._client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False)
        self._client.max_inflight_messages = 0  # the window is ours, so that nothing queues unseen inside paho
        self._client.connect_timeout = ANSWER_TIME
        if will:
            self._client.will_set(*will)
        self._client.on_connect = self._on_connect
        self._client.on_publish = lambda client, data, mid, reason, properties: self._on_answer(mid, [reason])
        self._client.on_subscribe = lambda client, data, mid, reasons, properties: self._on_answer(mid, reasons)
        self._client.on_message = lambda client, data, message: on_message(message)
        self._accepted, self._refusal = False, ""
        self._window = WINDOW
        self.unacknowledged: dict[int | None, tuple[float, Acknowledged | None]] = {}
        self.announced = False  # whether CONNECT was sent

    def open(self) -> None:
        # Files are read anew each time, so a renewed certificate or password needs no restart.
        if context := self._settings.tls_context():
            self._client.tls_set_context(context)
        if self._settings.username:
            self._client.username_pw_set(self._settings.username, self._settings.password())
        self._client.connect(*self._settings.address, KEEP_ALIVE)
        self.announced = True
        self._socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Closing must discard what the kernel still holds, or it would arrive, stale, when a dead link returns.
        self._socket().setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        deadline = time.monotonic() + ANSWER_TIME
        while not self._accepted:
            if time.monotonic() > deadline:
                raise TimeoutError("the broker did not answer")
            self.exchange(1.0)

    @property
    def room(self) -> float:
        """The share of the window that is free. One place is kept for the status."""
        return max(1 - len(self.unacknowledged) / max(self._window - 1, 1), 0.0)

    def send(self, publication: Publication, then: Acknowledged | None = None) -> None:
        """`then` is called once the broker has taken the message, which at QoS 0 it never says."""
        sent = self._client.publish(*publication)
        if publication.qos:
            self.unacknowledged[sent.mid] = (time.monotonic(), then)

    @contextmanager
    def together(self) -> Iterator[None]:
        """What is sent inside shares packets, where the system allows. Each packet costs more than its message."""
        own, cork = self._socket(), getattr(socket, "TCP_CORK", None)
        if cork:
            own.setsockopt(socket.IPPROTO_TCP, cork, 1)
        yield
        if cork:
            own.setsockopt(socket.IPPROTO_TCP, cork, 0)

    def subscribe(self, topics: Sequence[str], then: Acknowledged | None = None) -> None:
        _, mid = self._client.subscribe([(topic, 1) for topic in topics])
        self.unacknowledged[mid] = (time.monotonic(), then)

    def exchange(self, timeout: float, wake: socket.socket | None = None) -> None:
        """Wait for traffic, or for `wake` to become readable, and deal with the traffic."""
        own = self._socket()
        timeout = min(timeout, 1.0 if self.unacknowledged else KEEP_ALIVE / 3)
        readers, writers = [own, wake] if wake else [own], [own] if self._client.want_write() else []
        readable, writable, _ = select.select(readers, writers, [], max(timeout, 0))
        if own in readable:
            self._client.loop_read()
            while isinstance(own, ssl.SSLSocket) and self._client.socket() and own.pending():  # unseen by select
                self._client.loop_read()
        if writable:
            self._client.loop_write()
        self._client.loop_misc()
        if self._refusal:
            raise ConnectionRefusedError(self._refusal)
        self._socket()
        if self.unacknowledged and time.monotonic() - next(iter(self.unacknowledged.values()))[0] > ANSWER_TIME:
            raise TimeoutError("the broker stopped acknowledging messages")

    def certificate(self) -> bytes | None:
        """The broker's, as DER."""
        own = self._socket()
        return own.getpeercert(binary_form=True) if isinstance(own, ssl.SSLSocket) else None

    def disconnect(self) -> None:
        """Leave without the broker publishing the will."""
        self._socket().setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes(len(_RESET_ON_CLOSE)))
        self._client.disconnect()

    def close(self) -> None:
        with suppress(OSError):
            self._socket().close()

    def _socket(self) -> socket.socket:
        own = self._client.socket()
        if not isinstance(own, socket.socket):
            raise ConnectionError("the connection was lost")
        return own

    def _on_connect(self, client: Client, data: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._accepted, self._refusal = True, f"the broker refused the connection: {reason}" * reason.is_failure
        self._window = min(WINDOW, getattr(properties, "ReceiveMaximum", WINDOW))

    def _on_answer(self, mid: int, reasons: Sequence[ReasonCode]) -> None:
        _, then = self.unacknowledged.pop(mid, (0, None))
        if refused := [reason for reason in reasons if reason.is_failure]:
            self._refusal = f"the broker refused a topic: {refused[0]}"
        elif then:
            then()
