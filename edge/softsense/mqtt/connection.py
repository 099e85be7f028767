"""One connection to an MQTT broker, driven by its caller's thread.

It is never reconnected: paho would send old messages again on their old topic, where they would pass as live.
"""

import math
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
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from softsense.mqtt.failures import BrokerRefused, ConnectionLost, HandshakeTimeout
from softsense.mqtt.incoming import MAX_PACKET_BYTES, IncomingPackets
from softsense.mqtt.settings import BrokerSettings, Version

KEEP_ALIVE = 15  # seconds; the broker publishes the will after one and a half of these in silence
ANSWER_TIME = 5.0  # seconds for the broker to accept the connection, or a message
MAX_UNACKNOWLEDGED = 100  # packets; an MQTT 5 broker may ask for a smaller window
MAX_WAIT_FOR_ANSWER = 1.0  # seconds in one wait while an answer is due, so that a missed deadline is soon noticed
MAX_IDLE_WAIT = KEEP_ALIVE / 3  # seconds in one wait otherwise, so that paho sends its pings in time
RESUBSCRIBE_TIME = 2.0  # seconds until a refused subscription is tried again
READ_BYTES = 65_536  # in one read; more than a TLS record, so that no decrypted byte waits where `select` cannot see it
PUBLISH_OVERHEAD = 10  # bytes; the most that a packet holds beside its topic and its payload
UNUSED_TOPIC = "softsense/none"
WITH_WILL = ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message")
# Values of SO_LINGER. With lingering on and a time of zero, closing discards unsent data.
_RESET_ON_CLOSE = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
_FLUSH_ON_CLOSE = bytes(len(_RESET_ON_CLOSE))

Answered = Callable[[str | None], object]  # It gets the reason if the broker refused, and otherwise None.


class Publication(NamedTuple):
    """A message to send."""

    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False
    expiry_seconds: int = 0  # An MQTT 5 broker forgets the message after this long. 0 is never.

    @property
    def packet_bytes(self) -> int:
        return len(self.topic.encode()) + len(self.payload) + PUBLISH_OVERHEAD


class Subscription(NamedTuple):
    topic: str
    qos: int = 1
    wants_retained: bool = False  # Only an MQTT 5 broker can be told to leave the retained message out.


class Pending(NamedTuple):
    """A packet that the broker has not yet acknowledged."""

    sent: float  # seconds of `time.monotonic`
    then: Answered | None
    subscriptions: Sequence[Subscription] = ()


class _TlsSocket(ssl.SSLSocket):
    """Tells a TLS handshake that timed out from a host that does not answer at all."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except TimeoutError as error:
            raise HandshakeTimeout(*error.args) from None


class _BoundedClient(Client):
    """Reads from `incoming` in place of its socket. paho has no public way to bound the size of a packet.

    Nor has it one to send many packets in one write. So while it `is_batching`, it writes to `batch`.
    """

    incoming: IncomingPackets
    batch: bytearray
    is_batching = False

    def _sock_send(self, buf: bytes | bytearray) -> int:
        if self.is_batching:
            self.batch += buf
            return len(buf)
        if self.batch:  # paho keeps the packet until the rest of the batch has gone out.
            raise BlockingIOError
        return super()._sock_send(buf)

    def _sock_recv(self, bufsize: int) -> bytes:
        return self.incoming.take(bufsize)


class Connection:
    """Wraps a paho client that has no thread of its own, so nothing arrives unless `exchange` is called.

    The methods raise `OSError` once the connection cannot be used any more.
    """

    def __init__(
        self,
        settings: BrokerSettings,
        client_id: str,
        version: Version,
        will: Publication | None,
        on_message: Callable[[MQTTMessage], None],
    ) -> None:
        self._settings = settings
        self.version = version
        protocol = MQTTv5 if version == "5" else MQTTv311
        self._incoming = IncomingPackets()
        self._client = _BoundedClient(
            CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False
        )
        self._client.incoming = self._incoming
        self._client.batch = bytearray()
        self._client.max_inflight_messages = 0  # the window is ours, so that nothing queues unseen inside paho
        self._client.connect_timeout = ANSWER_TIME
        if will:
            self._client.will_set(will.topic, will.payload, will.qos, will.retain)
        self._client.on_connect = self._on_connect
        self._client.on_publish = lambda client, data, mid, reason, properties: self._on_answer(mid, reason)
        self._client.on_subscribe = lambda client, data, mid, reasons, properties: self._on_subscribed(mid, reasons)
        self._client.on_unsubscribe = lambda client, data, mid, reasons, properties: self._on_answer(mid, None)
        self._client.on_message = lambda client, data, message: on_message(message)
        self._connect_answered = False
        self._refusal: BrokerRefused | None = None  # set inside paho's callbacks, and raised by `exchange`
        self._window = MAX_UNACKNOWLEDGED
        self._max_qos = 2
        self.unacknowledged: dict[int | None, Pending] = {}  # by packet id, oldest first
        self.connect_sent = False  # whether CONNECT was sent
        self.retains = bool(will and will.retain)  # whether the broker is known to keep retained messages
        self.max_packet_bytes = math.inf  # Only an MQTT 5 broker tells its limit.
        self.refused_subscriptions: dict[Subscription, str] = {}  # with the reasons; replaced, for other threads
        self._resubscribe_at = math.inf

    def open(self) -> None:
        """Connect, and wait for the broker to accept the connection."""
        # Files are read anew each time, so a renewed certificate or password needs no restart.
        context = self._settings.tls_context()
        if context:
            context.sslsocket_class = _TlsSocket
            self._client.tls_set_context(context)
        if self._settings.username:
            self._client.username_pw_set(self._settings.username, self._settings.password())
        properties = None
        if self.version == "5":
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.MaximumPacketSize = MAX_PACKET_BYTES
        self._client.connect(*self._settings.address, KEEP_ALIVE, properties=properties)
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
    def is_accepted(self) -> bool:
        return self._connect_answered and not self._refusal

    @property
    def free_share(self) -> float:
        """The share of the window that is free, from 0 to 1. One place is kept for the status."""
        return max(1 - len(self.unacknowledged) / max(self._window - 1, 1), 0.0)

    def send(self, publication: Publication, then: Answered | None = None) -> None:
        """Publish a message, and call `then` once the broker has answered.

        QoS 0 has no answer. But the broker takes packets in order, so its answer to a later one stands in.
        """
        if publication.packet_bytes > self.max_packet_bytes:
            if then:
                then(f"it takes no message over {self.max_packet_bytes:,} bytes")
            return
        topic, payload, qos, retain, expiry_seconds = publication
        properties = None
        if expiry_seconds and self.version == "5":
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = expiry_seconds
        mid: int | None = self._client.publish(topic, payload, qos, retain, properties).mid
        if not publication.qos:
            if not then:
                return
            _, mid = self._client.unsubscribe(UNUSED_TOPIC)
        self.unacknowledged[mid] = Pending(time.monotonic(), then)

    def ask_leave(self, publication: Publication, then: Answered) -> None:
        """Ask an MQTT 5 broker whether it would take this message.

        It goes at QoS 2 and is never released, so Mosquitto passes it to nobody. Some other brokers do pass it on.
        """
        self.send(publication._replace(qos=min(2, self._max_qos)), then)

    @contextmanager
    def batched(self) -> Iterator[None]:
        """Send the messages of this block in one write, which costs more than a small message does."""
        self._client.is_batching = True
        try:
            yield
        finally:
            self._client.is_batching = False
            self._write_batch(self._socket())

    def subscribe(self, subscriptions: Sequence[Subscription], then: Answered | None = None) -> None:
        """Call `then` once the broker has answered. What it refuses is in `refused_subscriptions` until it relents."""
        _, mid = self._client.subscribe([self._in_paho_form(subscription) for subscription in subscriptions])
        self.unacknowledged[mid] = Pending(time.monotonic(), then, subscriptions)

    def exchange(self, timeout: float, wake: socket.socket | None = None) -> None:
        """Wait up to `timeout` seconds for traffic, or for `wake` to become readable. Then handle the traffic."""
        sock = self._socket()
        answer_is_due = self.unacknowledged or self.refused_subscriptions
        timeout = min(timeout, MAX_WAIT_FOR_ANSWER if answer_is_due else MAX_IDLE_WAIT)
        readers = [sock, wake] if wake else [sock]
        writers = [sock] if self._client.batch or self._client.want_write() else []
        readable, writable, _ = select.select(readers, writers, [], max(timeout, 0))
        if sock in readable:
            self._read(sock)
        if writable:
            self._write_batch(sock)
            self._client.loop_write()
        self._client.loop_misc()
        self._raise_if_broken()
        if time.monotonic() > self._resubscribe_at:
            self._resubscribe_at = math.inf
            if self.refused_subscriptions:
                self.subscribe(list(self.refused_subscriptions))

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

    def disconnect(self, *, with_will: bool = False) -> None:
        """Leave in good order. The broker publishes the will only if it is asked to, which needs MQTT 5."""
        self._socket().setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _FLUSH_ON_CLOSE)
        self._client.disconnect(WITH_WILL if with_will else None)

    def close(self) -> None:
        with suppress(OSError):
            self._socket().close()

    def _socket(self) -> socket.socket:
        sock = self._client.socket()
        if not isinstance(sock, socket.socket):
            raise ConnectionLost("the connection was lost")
        return sock

    def _write_batch(self, sock: socket.socket) -> None:
        """Send as much of the batch as the socket takes."""
        batch = self._client.batch
        try:
            if batch:
                del batch[: sock.send(bytes(batch))]
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return
        except OSError:
            raise ConnectionLost("the connection was lost") from None

    def _read(self, sock: socket.socket) -> None:
        try:
            chunk = sock.recv(READ_BYTES)
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return
        except (ConnectionError, ssl.SSLEOFError):
            chunk = b""
        if not chunk:
            raise ConnectionLost("the connection was lost")
        self._incoming.feed(chunk)
        while self._incoming.ready and self._client.socket():
            self._client.loop_read()

    def _in_paho_form(self, subscription: Subscription) -> Any:
        if self.version != "5":
            return subscription.topic, subscription.qos
        if subscription.wants_retained:
            handling = SubscribeOptions.RETAIN_SEND_ON_SUBSCRIBE
        else:
            handling = SubscribeOptions.RETAIN_DO_NOT_SEND
        return subscription.topic, SubscribeOptions(subscription.qos, retainHandling=handling)

    def _raise_if_broken(self) -> None:
        if self._refusal:
            raise self._refusal
        self._socket()  # raises if paho has dropped the socket
        if self.unacknowledged:
            oldest = next(iter(self.unacknowledged.values()))
            # An answer cannot overtake an oversized message that is still coming in.
            if time.monotonic() - max(oldest.sent, self._incoming.discarded_at) > ANSWER_TIME:
                raise TimeoutError("the broker stopped acknowledging messages")

    def _on_connect(self, client: Client, data: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._connect_answered = True
        self._refusal = BrokerRefused(reason) if reason.is_failure else None
        self._window = min(MAX_UNACKNOWLEDGED, getattr(properties, "ReceiveMaximum", MAX_UNACKNOWLEDGED))
        self._max_qos = getattr(properties, "MaximumQoS", self._max_qos)
        self.max_packet_bytes = getattr(properties, "MaximumPacketSize", math.inf)
        self.retains = self.retains and bool(getattr(properties, "RetainAvailable", True))

    def _on_answer(self, mid: int, reason: ReasonCode | None) -> None:
        pending = self.unacknowledged.pop(mid, None)
        if pending and pending.then:
            pending.then(str(reason) if reason is not None and reason.is_failure else None)

    def _on_subscribed(self, mid: int, reasons: Sequence[ReasonCode]) -> None:
        pending = self.unacknowledged.get(mid)
        if pending is None:
            return
        refused = dict(self.refused_subscriptions)
        for subscription, reason in zip(pending.subscriptions, reasons, strict=False):
            if reason.is_failure:
                refused[subscription] = str(reason)
                self._resubscribe_at = time.monotonic() + RESUBSCRIBE_TIME
            else:
                refused.pop(subscription, None)
        self.refused_subscriptions = refused
        self._on_answer(mid, None)
