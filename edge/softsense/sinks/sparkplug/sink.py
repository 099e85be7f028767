"""Publishes estimates as a Sparkplug B edge node. docs/sparkplug.md says what conforms, and what does not."""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice

import msgspec
from paho.mqtt.client import MQTTMessage

from softsense.mqtt.client_thread import Reconnect
from softsense.mqtt.connection import KEEP_ALIVE, Connection, Publication
from softsense.settings.network import Name
from softsense.sinks import Context, Message, Payload
from softsense.sinks.sparkplug.session import Session
from softsense.sinks.store_forward.outbox import ForwardingSettings
from softsense.sinks.store_forward.sink import MIN_FREE_SHARE_FOR_HISTORY, ForwardingSink
from softsense.times import SECOND

SPOOL_FILE = "spool-sparkplug.db"
# A host can be dead for this long before its will says so. What was sent to it meanwhile is replayed.
REPLAY_SECONDS = 2.0 * KEEP_ALIVE
MAX_ESTIMATES_A_MESSAGE = 100  # This bounds the size of one NDATA.


class Settings(ForwardingSettings, frozen=True, kw_only=True):
    group: Name
    node: Name | None = None
    primary_host: Name | None = None


class SparkplugSink(ForwardingSink):
    """Joins a `Session` to a broker's connection and to the outbox."""

    def __init__(self, settings: Settings, context: Context) -> None:
        node = settings.node or context.gateway_name
        self._units = _units_of(context)
        self._session = Session(settings.group, node, settings.primary_host, self._units)
        self._current: dict[str, Message] = {}  # each sensor's newest estimate, for a birth
        self._recently_confirmed: deque[tuple[float, Message]] = deque()  # with the time of each confirmation
        super().__init__(settings, f"softsense-{settings.group}-{node}", context.state_dir / SPOOL_FILE)

    def publish(self, messages: list[Message]) -> None:
        # The client's thread may be reading the dict, so it is replaced rather than changed.
        self._current = self._current | {message.sensor: message for message in messages}
        super().publish(messages)

    def can_keep(self, context: Context) -> bool:
        return _units_of(context) == self._units

    def will(self) -> Publication:
        return self._session.death()

    def on_connect(self, connection: Connection) -> None:
        connection.subscribe(self._session.topics, self._session.on_subscribed)

    def receive(self, message: MQTTMessage) -> None:
        self._session.receive(message.topic, bytes(message.payload))

    def send_pending(self, connection: Connection) -> float:
        now = round(time.time() * SECOND)
        if self._session.host_left:
            raise Reconnect
        if self._session.birth_due:
            self._send_birth(connection, now)
        if not self._session.born:
            return math.inf
        self._send_live(connection, now)
        if connection.free_share > MIN_FREE_SHARE_FOR_HISTORY:
            self._send_history(connection, now)
        return self._outbox.seconds_to_history()

    def before_disconnect(self, connection: Connection) -> None:
        connection.send(self._session.death())

    def on_disconnect(self, connection: Connection) -> None:
        super().on_disconnect(connection)
        if connection.connect_sent:
            self._session.end()
        if not self._closing.is_set():
            self._outbox.put([message for _, message in self._recently_confirmed], live=False)
        self._recently_confirmed.clear()

    def _send_birth(self, connection: Connection, now: int) -> None:
        if not self._session.born:
            self._outbox.set_online(online=True)
        current = self._current.values()
        still_valid = {message.sensor: message.payload for message in current if time.monotonic() < message.expires}
        connection.send(self._session.birth(still_valid, now))

    def _send_live(self, connection: Connection, now: int) -> None:
        while connection.free_share:
            messages = list(islice(iter(self._outbox.take_live, None), MAX_ESTIMATES_A_MESSAGE))
            if not messages:
                return
            messages.sort(key=lambda message: message.created)
            data = self._session.next_data([(message.sensor, message.payload) for message in messages], now)
            self._send_data(connection, data, on_confirmed=partial(self._confirm_live, messages))

    def _send_history(self, connection: Connection, now: int) -> None:
        rows = self._outbox.take_history(MAX_ESTIMATES_A_MESSAGE)
        if not rows:
            return
        estimates = []
        for row in rows:
            with suppress(msgspec.MsgspecError):  # A row that cannot be read must not block those behind it.
                estimates.append((row.sensor, msgspec.json.decode(row.payload, type=Payload)))
        data = self._session.next_data(estimates, now, historical=True)
        self._send_data(connection, data, on_confirmed=partial(self._outbox.confirm, rows=rows))

    def _send_data(self, connection: Connection, data: Publication, on_confirmed: Callable[[], None]) -> None:
        """Data goes at QoS 0. The broker takes packets in order, so its answer to a later subscription confirms it."""
        connection.send(data)
        connection.subscribe([self._session.command_topic], on_confirmed)

    def _confirm_live(self, messages: list[Message]) -> None:
        self._outbox.confirm(messages)
        now = time.monotonic()
        self._recently_confirmed.extend((now, message) for message in messages)
        while now - self._recently_confirmed[0][0] > REPLAY_SECONDS:
            self._recently_confirmed.popleft()


def _units_of(context: Context) -> dict[str, str]:
    return {sensor: bundle.spec.output.unit for sensor, bundle in context.sensors.items()}


open_sink = SparkplugSink
