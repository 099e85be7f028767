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

from softsense.mqtt.failures import BrokerRefused, ConnectionLost, HandshakeTimeout
from softsense.mqtt.settings import BrokerSettings

KEEP_ALIVE = 15  # seconds; the broker publishes the will after one and a half of these in silence
ANSWER_TIME = 5.0  # seconds for the broker to accept the connection, or a message
MAX_UNACKNOWLEDGED = 100  # packets; an MQTT 5 broker may ask for a smaller window
MAX_WAIT_FOR_ANSWER = 1.0  # seconds in one wait while an answer is due, so that a missed deadline is soon noticed
MAX_IDLE_WAIT = KEEP_ALIVE / 3  # seconds in one wait otherwise, so that paho sends its pings in time
# Values of SO_LINGER. With lingering on and a time of zero, closing discards unsent data.
_RESET_ON_CLOSE = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
_FLUSH_ON_CLOSE = bytes(len(_RESET_ON_CLOSE))

Acknowledged = Callable[[], object]


class Publication(NamedTuple):
    """A message to send. The fields are in the order of paho's arguments."""

    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False


class Pending(NamedTuple):
    """A packet that the broker has not yet acknowledged."""

    sent: float  # seconds of `time.monotonic`
    then: Acknowledged | None


class _TlsSocket(ssl.SSLSocket):
    """Tells a TLS handshake that timed out from a host that does not answer at all."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except TimeoutError as error:
            raise HandshakeTimeout(*error.args) from None


class Connection:
    """Wraps a paho client that has no thread of its own, so nothing arrives unless `exchange` is called.

    The methods raise `OSError` once the connection cannot be used any more.
    """

    def __init__(
        self,
        settings: BrokerSettings,
        client_id: str,
        will: Publication | None,
        on_message: Callable[[MQTTMessage], None],
    ) -> None:
        self._settings = settings
        version = MQTTv5 if settings.version == "5" else MQTTv311
        self._client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False)
        self._client.max_inflight_messages = 0  # the window is ours, so that nothing queues unseen inside paho
        self._client.connect_timeout = ANSWER_TIME
        if will:
            self._client.will_set(*will)
        self._client.on_connect = self._on_connect
        self._client.on_publish = lambda client, data, mid, reason, properties: self._on_answer(mid, [reason])
        self._client.on_subscribe = lambda client, data, mid, reasons, properties: self._on_answer(mid, reasons)
        self._client.on_message = lambda client, data, message: on_message(message)
        self._connect_answered = False
        self._refusal: BrokerRefused | None = None  # set inside paho's callbacks, and raised by `exchange`
        self._window = MAX_UNACKNOWLEDGED
        self.unacknowledged: dict[int | None, Pending] = {}  # by packet id, oldest first
        self.connect_sent = False  # whether CONNECT was sent

    def open(self) -> None:
        """Connect, and wait for the broker to accept the connection."""
        # Files are read anew each time, so a renewed certificate or password needs no restart.
        context = self._settings.tls_context()
        if context:
            context.sslsocket_class = _TlsSocket
            self._client.tls_set_context(context)
        if self._settings.username:
            self._client.username_pw_set(self._settings.username, self._settings.password())
        self._client.connect(*self._settings.address, KEEP_ALIVE)
        self.connect_sent = True
        self._socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Closing must discard what the kernel still holds, or it would arrive, stale, when a dead link returns.
        self._socket().setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        deadline = time.monotonic() + ANSWER_TIME
        while not self._connect_answered:
            if time.monotonic() > deadline:
                raise TimeoutError("the broker did not answer")
            self.exchange(MAX_WAIT_FOR_ANSWER)

    @property
    def free_share(self) -> float:
        """The share of the window that is free, from 0 to 1. One place is kept for the status."""
        return max(1 - len(self.unacknowledged) / max(self._window - 1, 1), 0.0)

    def send(self, publication: Publication, then: Acknowledged | None = None) -> None:
        """Publish a message, and call `then` once the broker has acknowledged it. At QoS 0 that never happens."""
        sent = self._client.publish(*publication)
        if publication.qos:
            self.unacknowledged[sent.mid] = Pending(time.monotonic(), then)

    @contextmanager
    def batched(self) -> Iterator[None]:
        """Let the messages that are sent inside this block share TCP packets, where the system allows it.

        Sending a packet costs more than the small message in it.
        """
        sock = self._socket()
        cork = getattr(socket, "TCP_CORK", None)
        if cork:
            sock.setsockopt(socket.IPPROTO_TCP, cork, 1)
        yield
        if cork:
            sock.setsockopt(socket.IPPROTO_TCP, cork, 0)

    def subscribe(self, topics: Sequence[str], then: Acknowledged | None = None) -> None:
        """Subscribe at QoS 1, and call `then` once the broker has acknowledged that."""
        _, mid = self._client.subscribe([(topic, 1) for topic in topics])
        self.unacknowledged[mid] = Pending(time.monotonic(), then)

    def exchange(self, timeout: float, wake: socket.socket | None = None) -> None:
        """Wait up to `timeout` seconds for traffic, or for `wake` to become readable. Then handle the traffic."""
        sock = self._socket()
        timeout = min(timeout, MAX_WAIT_FOR_ANSWER if self.unacknowledged else MAX_IDLE_WAIT)
        readers = [sock, wake] if wake else [sock]
        writers = [sock] if self._client.want_write() else []
        readable, writable, _ = select.select(readers, writers, [], max(timeout, 0))
        if sock in readable:
            self._client.loop_read()
            # `select` cannot see the bytes that TLS has already decrypted.
            while isinstance(sock, ssl.SSLSocket) and self._client.socket() and sock.pending():
                self._client.loop_read()
        if writable:
            self._client.loop_write()
        self._client.loop_misc()
        self._raise_if_broken()

    def exchange_until(self, done: Callable[[], bool], timeout: float) -> None:
        """Handle traffic until `done` returns true, or `timeout` seconds have passed."""
        deadline = time.monotonic() + timeout
        while not done():
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                return
            self.exchange(remaining)

    def certificate(self) -> bytes | None:
        """Return the broker's certificate as DER, or None without TLS."""
        sock = self._socket()
        return sock.getpeercert(binary_form=True) if isinstance(sock, ssl.SSLSocket) else None

    def disconnect(self) -> None:
        """Leave without the broker publishing the will."""
        self._socket().setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _FLUSH_ON_CLOSE)
        self._client.disconnect()

    def close(self) -> None:
        with suppress(OSError):
            self._socket().close()

    def _socket(self) -> socket.socket:
        sock = self._client.socket()
        if not isinstance(sock, socket.socket):
            raise ConnectionLost("the connection was lost")
        return sock

    def _raise_if_broken(self) -> None:
        if self._refusal:
            raise self._refusal
        self._socket()  # raises if paho has dropped the socket
        if self.unacknowledged:
            oldest = next(iter(self.unacknowledged.values()))
            if time.monotonic() - oldest.sent > ANSWER_TIME:
                raise TimeoutError("the broker stopped acknowledging messages")

    def _on_connect(self, client: Client, data: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._connect_answered = True
        self._refusal = BrokerRefused("the connection", reason) if reason.is_failure else None
        self._window = min(MAX_UNACKNOWLEDGED, getattr(properties, "ReceiveMaximum", MAX_UNACKNOWLEDGED))

    def _on_answer(self, mid: int, reasons: Sequence[ReasonCode]) -> None:
        pending = self.unacknowledged.pop(mid, None)
        refusals = [reason for reason in reasons if reason.is_failure]
        if refusals:
            self._refusal = BrokerRefused("a topic", refusals[0])
        elif pending and pending.then:
            pending.then()
