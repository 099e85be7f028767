"""Estimates as a Sparkplug B edge node. See docs/sparkplug.md."""

import time
from collections import deque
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
from softsense.sinks.store_forward.sink import ROOM_FOR_HISTORY, ForwardingSink
from softsense.times import SECOND

# A host can be dead for this long before its will says so. What was sent to it meanwhile is replayed.
OVERLAP = 2.0 * KEEP_ALIVE
MAX_A_MESSAGE = 100


class Settings(ForwardingSettings, frozen=True, kw_only=True):
    group: Name
    node: Name | None = None
    primary_host: Name | None = None


class SparkplugSink(ForwardingSink):
    def __init__(self, settings: Settings, context: Context) -> None:
        node, self._units = settings.node or context.name, _units(context)
        self._session = Session(settings.group, node, settings.primary_host, self._units)
        self._current: dict[str, Message] = {}
        self._recent: deque[tuple[float, Message]] = deque()
        super().__init__(settings, f"softsense-{settings.group}-{node}", context.state_dir / "spool-sparkplug.db")

    def publish(self, messages: list[Message]) -> None:
        self._current = self._current | {message.sensor: message for message in messages}
        super().publish(messages)

    def suits(self, context: Context) -> bool:
        return _units(context) == self._units

    def will(self) -> Publication:
        return self._session.death()

    def on_connect(self, connection: Connection) -> None:
        connection.subscribe(self._session.topics, self._session.subscribed)

    def receive(self, message: MQTTMessage) -> None:
        self._session.receive(message.topic, bytes(message.payload))

    def send_pending(self, connection: Connection) -> float:
        session, now = self._session, round(time.time() * SECOND)
        if session.host_left:
            raise Reconnect
        if session.birth_due:
            if not session.born:
                self._outbox.set_online(True)
            valid = {name: own.payload for name, own in self._current.items() if time.monotonic() < own.expires}
            connection.send(session.birth(valid, now))
        if not session.born:
            return float("inf")
        # Data goes at QoS 0. The broker takes packets in order, so its answer to a subscription vouches for them.
        while connection.room and (live := self._take_live()):
            connection.send(session.data([(own.sensor, own.payload) for own in live], now))
            connection.subscribe(session.topics[:1], partial(self._confirm, live))
        if connection.room > ROOM_FOR_HISTORY and (rows := self._outbox.take_history(MAX_A_MESSAGE)):
            stored = []
            for row in rows:
                with suppress(msgspec.MsgspecError):
                    stored.append((row.sensor, msgspec.json.decode(row.payload, type=Payload)))
            connection.send(session.data(stored, now, historical=True))
            connection.subscribe(session.topics[:1], partial(self._outbox.confirm, rows=rows))
        return self._outbox.seconds_to_history()

    def before_disconnect(self, connection: Connection) -> None:
        connection.send(self._session.death())

    def on_disconnect(self, connection: Connection) -> None:
        super().on_disconnect(connection)
        if connection.announced:
            self._session.ended()
        if not self._closing.is_set():
            self._outbox.put([message for _, message in self._recent], live=False)
        self._recent.clear()

    def _take_live(self) -> list[Message]:
        live = list(islice(iter(self._outbox.take_live, None), MAX_A_MESSAGE))
        return sorted(live, key=lambda message: message.born)

    def _confirm(self, live: list[Message]) -> None:
        self._outbox.confirm(live)
        self._recent += ((time.monotonic(), message) for message in live)
        while time.monotonic() - self._recent[0][0] > OVERLAP:
            self._recent.popleft()


def _units(context: Context) -> dict[str, str]:
    return {name: own.spec.output.unit for name, own in context.sensors.items()}


open_sink = SparkplugSink
