"""Publishes estimates and health as JSON over MQTT, at QoS 1. docs/mqtt.md lists the topics."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Annotated

from msgspec import Meta
from msgspec.json import encode
from msgspec.structs import asdict
from paho.mqtt.client import MQTTMessage

from softsense import __version__
from softsense.mqtt.connection import Connection, Publication
from softsense.sinks import Context, Message
from softsense.sinks.health import GatewayHealth
from softsense.sinks.mqtt.lab_results import LabResultHandler
from softsense.sinks.store_forward.outbox import ForwardingSettings
from softsense.sinks.store_forward.sink import MIN_FREE_SHARE_FOR_HISTORY, ForwardingSink
from softsense.times import SECOND, Interval

SPOOL_FILE = "spool.db"


class Settings(ForwardingSettings, frozen=True, kw_only=True):
    heartbeat: Annotated[Interval, Meta(description="Repeat the current estimate this often.")] = Interval(30 * SECOND)
    accept_lab: Annotated[tuple[str, ...], Meta(description="The sensors that take lab results from the broker.")] = ()


class MqttSink(ForwardingSink):
    """The scan loop hands over estimates and health. The client's thread sends them, in `send_pending`."""

    def __init__(self, settings: Settings, context: Context) -> None:
        self._heartbeat_seconds = settings.heartbeat / SECOND
        self._root_topic = f"softsense/{context.gateway_name}"
        # For each sensor: when its current estimate is to be repeated, and that estimate. The soonest comes first.
        self._heartbeats: dict[str, tuple[float, Message]] = {}
        self._status: Mapping[str, object] = {"online": True}
        self._sent_status: Mapping[str, object] | None = None
        self._sensor_of_lab_topic = {f"{self._root_topic}/lab/{sensor}": sensor for sensor in settings.accept_lab}
        self._lab_results = LabResultHandler(context, self.wake)
        super().__init__(settings, f"softsense-{context.gateway_name}", context.state_dir / SPOOL_FILE)

    def on_reload(self, context: Context) -> None:
        self._lab_results.context = context

    def on_status(self, health: GatewayHealth) -> None:
        self._status = {"online": True, "version": __version__, **asdict(health)}
        self.wake()

    def will(self) -> Publication:
        return self._status_publication(b'{"online": false}')

    def on_connect(self, connection: Connection) -> None:
        self._sent_status = None
        self._outbox.set_online(online=True)
        if self._sensor_of_lab_topic:
            connection.subscribe(list(self._sensor_of_lab_topic))

    def receive(self, message: MQTTMessage) -> None:
        # A retained result would come again at each connection, even after it had been retracted.
        if message.topic in self._sensor_of_lab_topic and not message.retain:
            self._lab_results.receive(self._sensor_of_lab_topic[message.topic], bytes(message.payload))

    def send_pending(self, connection: Connection) -> float:
        self._send_status(connection)
        self._send_live(connection)
        self._send_lab_answers(connection)
        seconds_to_heartbeat = self._send_heartbeats(connection)
        self._send_history(connection)
        return min(seconds_to_heartbeat, self._outbox.seconds_to_history())

    def before_disconnect(self, connection: Connection) -> None:
        self._send_live(connection)
        connection.send(self.will())

    def _send_status(self, connection: Connection) -> None:
        status = self._status
        if status is not self._sent_status and connection.free_share:
            self._sent_status = status
            connection.send(self._status_publication(encode(status)))

    def _send_live(self, connection: Connection) -> None:
        while connection.free_share:
            message = self._outbox.take_live()
            if message is None:
                return
            self._schedule_heartbeat(message)
            connection.send(self._live_publication(message), partial(self._outbox.confirm, [message]))

    def _send_lab_answers(self, connection: Connection) -> None:
        while connection.free_share:
            answer = self._lab_results.take_answer()
            if answer is None:
                return
            connection.send(Publication(f"{self._root_topic}/lab/{answer.sensor}/answer", answer.content))

    def _send_heartbeats(self, connection: Connection) -> float:
        """Repeat each current estimate that is due and still valid. Give the seconds until the next is due."""
        while self._heartbeats and connection.free_share:
            due, message = next(iter(self._heartbeats.values()))
            now = time.monotonic()
            if now < due:
                return due - now
            del self._heartbeats[message.sensor]
            if now < message.expires:
                self._schedule_heartbeat(message)
                connection.send(self._live_publication(message))
        return self._heartbeat_seconds

    def _send_history(self, connection: Connection) -> None:
        while connection.free_share > MIN_FREE_SHARE_FOR_HISTORY:
            rows = self._outbox.take_history(max_rows=1)
            if not rows:
                return
            topic = f"{self._root_topic}/sensors/{rows[0].sensor}/history"
            connection.send(Publication(topic, rows[0].payload), partial(self._outbox.confirm, rows=rows))

    def _schedule_heartbeat(self, message: Message) -> None:
        self._heartbeats.pop(message.sensor, None)  # This moves the sensor to the end of the order.
        self._heartbeats[message.sensor] = (time.monotonic() + self._heartbeat_seconds, message)

    def _live_publication(self, message: Message) -> Publication:
        return Publication(f"{self._root_topic}/sensors/{message.sensor}", encode(message.payload))

    def _status_publication(self, content: bytes) -> Publication:
        return Publication(f"{self._root_topic}/status", content, retain=True)


open_sink = MqttSink
