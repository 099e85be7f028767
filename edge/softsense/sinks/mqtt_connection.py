"""One connection to an MQTT broker, driven by its caller's thread.

It is never reconnected: paho would send old messages again on their old topic, where they would pass as live.
"""

import select
import socket
import struct
import sys
import time
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from softsense.sinks import Message

KEEP_ALIVE = 15  # seconds; the broker publishes the will after one and a half of these in silence
ANSWER_TIME = 5.0  # for the broker to accept the connection, or a message
WINDOW = 100  # messages sent and not yet acknowledged
_RESET_ON_CLOSE = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


class Connection:
    """Every method raises `OSError` once the connection is no use."""

    def __init__(self, client_id: str, will_topic: str, will: bytes) -> None:
        self._client = Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        self._client.max_inflight_messages = 0  # the window is ours, so that nothing queues unseen inside paho
        self._client.connect_timeout = ANSWER_TIME
        self._client.will_set(will_topic, will, qos=1, retain=True)
        self._client.on_connect = self._on_connect
        self._client.on_publish = self._on_publish
        self._answer: ReasonCode | None = None
        self.unacknowledged: dict[int, tuple[float, Message | None]] = {}

    def open(self, host: str, port: int) -> None:
        self._client.connect(host, port, KEEP_ALIVE)
        self._socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Closing must discard what the kernel still holds, or it would arrive, stale, when a dead link returns.
        self._socket().setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        deadline = time.monotonic() + ANSWER_TIME
        while self._answer is None:
            if time.monotonic() > deadline:
                raise TimeoutError("the broker did not answer")
            self.exchange(1.0)

    @property
    def has_room(self) -> bool:
        return len(self.unacknowledged) < WINDOW

    def send(self, topic: str, payload: bytes, retain: bool = False, message: Message | None = None) -> None:
        sent = self._client.publish(topic, payload, qos=1, retain=retain)
        self.unacknowledged[sent.mid] = (time.monotonic(), message)

    def exchange(self, timeout: float, wake: socket.socket | None = None) -> None:
        """Wait for traffic, or for `wake` to become readable, and deal with the traffic."""
        own = self._socket()
        timeout = min(timeout, 1.0 if self.unacknowledged else KEEP_ALIVE / 3)
        readers, writers = [own, wake] if wake else [own], [own] if self._client.want_write() else []
        readable, writable, _ = select.select(readers, writers, [], max(timeout, 0))
        if own in readable:
            self._client.loop_read()
        if writable:
            self._client.loop_write()
        self._client.loop_misc()
        if self._answer is not None and self._answer.is_failure:
            raise ConnectionRefusedError(f"the broker refused the connection: {self._answer}")
        self._socket()
        if self.unacknowledged and time.monotonic() - next(iter(self.unacknowledged.values()))[0] > ANSWER_TIME:
            raise TimeoutError("the broker stopped acknowledging messages")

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
        self._answer = reason

    def _on_publish(self, client: Client, data: Any, mid: int, reason: ReasonCode, properties: Any) -> None:
        self.unacknowledged.pop(mid, None)
