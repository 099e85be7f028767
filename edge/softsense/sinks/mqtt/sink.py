"""Estimates and health as JSON over MQTT, at QoS 1."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from msgspec import Meta
from msgspec.json import encode
from paho.mqtt.client import MQTTMessage

from softsense.mqtt.connection import Connection, Publication
from softsense.sinks import Context, Message
from softsense.sinks.mqtt.lab_results import LabResultHandler
from softsense.sinks.store_forward.outbox import ForwardingSettings
from softsense.sinks.store_forward.sink import ROOM_FOR_HISTORY, ForwardingSink
from softsense.times import SECOND, Interval


class Settings(ForwardingSettings, frozen=True, kw_only=True):
    heartbeat: Annotated[Interval, Meta(description="Repeat the current estimate this often.")] = Interval(30 * SECOND)
    accept_lab: Annotated[tuple[str, ...], Meta(description="The sensors that take lab results from the broker.")] = ()


class MqttSink(ForwardingSink):
    def __init__(self, settings: Settings, context: Context) -> None:
        self._heartbeat, self._root = settings.heartbeat / SECOND, f"softsense/{context.name}"
        self._current: dict[str, tuple[float, Message]] = {}  # when each is to be repeated, soonest first
        self._status: Mapping[str, Any] = {"online": True}
        self._announced: Mapping[str, Any] | None = None
        self._lab_topics = {f"{self._root}/lab/{name}": name for name in settings.accept_lab}
        self._desk = LabResultHandler(context, self.wake)
        super().__init__(settings, f"softsense-{context.name}", context.state_dir / "spool.db")

    def suits(self, context: Context) -> bool:
        self._desk.context = context
        return True

    def announce(self, status: Mapping[str, Any]) -> None:
        self._status = status
        self.wake()

    def will(self) -> Publication:
        return Publication(f"{self._root}/status", b'{"online": false}', retain=True)

    def on_connect(self, connection: Connection) -> None:
        self._announced = None
        self._outbox.set_online(True)
        if self._lab_topics:
            connection.subscribe(list(self._lab_topics))

    def receive(self, message: MQTTMessage) -> None:
        # A retained result would come again at each connection, even after it had been retracted.
        if message.topic in self._lab_topics and not message.retain:
            self._desk.receive(self._lab_topics[message.topic], bytes(message.payload))

    def send_pending(self, connection: Connection) -> float:
        if self._announced is not self._status and connection.room:
            self._announced = self._status
            connection.send(self.will()._replace(payload=encode(self._announced)))
        self._send_live(connection)
        while connection.room and (answer := self._desk.next_answer()):
            connection.send(Publication(f"{self._root}/lab/{answer[0]}/answer", answer[1]))
        wait = self._repeat_current(connection)
        while connection.room > ROOM_FOR_HISTORY and (rows := self._outbox.take_history(1)):
            topic = f"{self._root}/sensors/{rows[0].sensor}/history"
            connection.send(Publication(topic, rows[0].payload), partial(self._outbox.confirm, rows=rows))
        return min(wait, self._outbox.seconds_to_history())

    def before_disconnect(self, connection: Connection) -> None:
        self._send_live(connection)
        connection.send(self.will())

    def _send_live(self, connection: Connection) -> None:
        while connection.room and (message := self._outbox.take_live()):
            connection.send(self._live(message), partial(self._outbox.confirm, [message]))

    def _repeat_current(self, connection: Connection) -> float:
        """Send the heartbeats that are due; give the seconds until the next."""
        while self._current and connection.room:
            due, message = next(iter(self._current.values()))
            if (now := time.monotonic()) < due:
                return due - now
            del self._current[message.sensor]
            if now < message.expires:
                connection.send(self._live(message))
        return self._heartbeat

    def _live(self, message: Message) -> Publication:
        self._current.pop(message.sensor, None)
        self._current[message.sensor] = (time.monotonic() + self._heartbeat, message)
        return Publication(f"{self._root}/sensors/{message.sensor}", encode(message.payload))


open_sink = MqttSink
