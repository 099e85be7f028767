"""Publishes estimates and health as JSON over MQTT, at QoS 1. docs/mqtt.md lists the topics."""

import math
import threading
import time
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta
from msgspec.json import encode
from msgspec.structs import asdict
from paho.mqtt.client import MQTTMessage

from softsense import __version__
from softsense.mqtt.connection import Connection, Publication, Subscription
from softsense.sinks import Context, Message
from softsense.sinks.health import GatewayHealth
from softsense.sinks.mqtt.lab_results import LabResultHandler
from softsense.sinks.mqtt.status import OFFLINE, read_presence
from softsense.sinks.mqtt.topics import Topics
from softsense.sinks.store_forward.name_claim import NameClaim
from softsense.sinks.store_forward.outbox import ForwardingSettings
from softsense.sinks.store_forward.sink import MIN_FREE_SHARE_FOR_HISTORY, ForwardingSink
from softsense.sinks.store_forward.spool import Row
from softsense.times import SECOND, Interval

if TYPE_CHECKING:
    from softsense.sinks.mqtt.alarms import AlarmTopics

SPOOL_FILE = "spool.db"


class Settings(ForwardingSettings, frozen=True, kw_only=True):
    heartbeat: Annotated[Interval, Meta(description="Repeat the current estimate this often.")] = Interval(30 * SECOND)
    accept_lab: Annotated[tuple[str, ...], Meta(description="The sensors that take lab results from the broker.")] = ()


class MqttSink(ForwardingSink):
    """The scan loop hands over estimates and health. The client's thread sends them, in `send_pending`."""

    def __init__(self, settings: Settings, context: Context) -> None:
        self._heartbeat_seconds = settings.heartbeat / SECOND
        self._topics = Topics(context.gateway_name)
        # For each sensor: when its current estimate is to be repeated, and that estimate. The soonest comes first.
        self._heartbeats: dict[str, tuple[float, Message]] = {}
        self._status: Mapping[str, object] = {"online": True}
        self._sent_status: Mapping[str, object] | None = None
        self._has_announced = False  # The broker has answered a status on this connection.
        self._sensor_of_lab_topic = {self._topics.lab(sensor): sensor for sensor in settings.accept_lab}
        self._lab_results = LabResultHandler(context, self.wake)
        self._refused_rows: dict[str, Row] = {}  # For each sensor whose history is paused, the row to try it with.
        self._alarms: AlarmTopics | None = None
        self._alarms_lock = threading.Lock()
        self._follow_limits(context)
        claim = NameClaim(self._topics.root, "gateway.name", context.state_dir)
        super().__init__(settings, f"softsense-{context.gateway_name}", context.state_dir / SPOOL_FILE, claim)

    def publish(self, messages: list[Message]) -> None:
        if self._alarms:
            self._alarms.note(messages)
        super().publish(messages)

    def on_reload(self, context: Context) -> None:
        self._lab_results.context = context
        self._follow_limits(context)

    def on_status(self, health: GatewayHealth) -> None:
        self._status = {"online": True, "version": __version__, **asdict(health)}
        self.wake()

    def will(self) -> Publication:
        return Publication(self._topics.status, OFFLINE, retain=True)

    def on_connect(self, connection: Connection) -> None:
        self._sent_status = None
        self._has_announced = False
        self._refused_rows.clear()
        if self._alarms:
            self._alarms.on_connect()
        self._outbox.set_online(online=True)
        self._start_waiting_for_scada()
        subscriptions = [Subscription(self._topics.status, qos=0, wants_retained=True)]
        if connection.version != "5":
            subscriptions.append(Subscription(self._topics.all_estimates, qos=0))
        self._subscribe_to_own(connection, subscriptions)
        if not connection.retains:  # No retained status can tell that another gateway is there.
            self._claim.await_answer()
        if self._sensor_of_lab_topic:
            connection.subscribe([Subscription(topic) for topic in self._sensor_of_lab_topic])

    def receive(self, message: MQTTMessage) -> None:
        topic = message.topic
        content = bytes(message.payload)
        if topic == self._topics.status:
            self._on_status_heard(content, retained=message.retain)
        elif message.retain:
            # A retained lab result is ignored. It would come at each connection, even after it had been retracted.
            if sensor := self._topics.sensor_of_alarm(topic):
                self._alarm_topics().on_retained(sensor)
        elif topic in self._sensor_of_lab_topic:
            self._lab_results.receive(self._sensor_of_lab_topic[topic], content)
        else:
            self._deliveries.on_echo(topic, content)

    def send_pending(self, connection: Connection) -> float:
        self._claim.withdraw_if_lost()
        self._deliveries.check_echoes(connection)
        self._send_status(connection)
        if not self._has_announced:  # Another gateway's retained status comes before that answer.
            return self._deliveries.seconds_to_check()
        if seconds_to_answer := self._claim.seconds_to_wait():
            return seconds_to_answer
        seconds_to_expiry = self._alarms.send_pending(connection, self._deliveries) if self._alarms else math.inf
        self._send_live(connection)
        self._send_lab_answers(connection)
        seconds_to_heartbeat = self._send_heartbeats(connection)
        seconds_to_history = self._seconds_to_scada() or self._send_history(connection)
        return min(seconds_to_expiry, seconds_to_heartbeat, seconds_to_history, self._deliveries.seconds_to_check())

    def before_disconnect(self, connection: Connection) -> None:
        if self._has_announced and not self._claim.seconds_to_wait():
            self._send_live(connection)
            if self._alarms:
                self._alarms.before_disconnect(connection)
        self._await_last_echoes(connection)
        connection.send(self.will()._replace(retain=connection.retains))

    def _follow_limits(self, context: Context) -> None:
        sensors = frozenset(sensor for sensor, offer in context.offers.items() if offer.limit)
        if sensors or self._alarms:
            self._alarm_topics().sensors = sensors

    def _alarm_topics(self) -> "AlarmTopics":
        """They are made on first use, by either thread, so that a gateway with no limit does not even import them."""
        from softsense.sinks.mqtt.alarms import AlarmTopics

        with self._alarms_lock:
            self._alarms = self._alarms or AlarmTopics(self._topics)
            return self._alarms

    def _on_status_heard(self, content: bytes, *, retained: bool) -> None:
        presence = read_presence(content)
        if self._claim.is_own(presence.claim):
            return
        if retained:
            if presence.online:  # It may be of a gateway that has died, so only a new status counts.
                self._claim.await_answer()
            return
        if presence.online:
            self._claim.contest(presence.claim)
        self._sent_status = None  # This answers the other gateway, and puts right a late will.

    def _send_status(self, connection: Connection) -> None:
        status = self._status
        topic = self._topics.status
        if status is not self._sent_status and connection.free_share and self._deliveries.may_send(topic):
            self._sent_status = status
            content = encode({**status, "claim": self._claim.text})
            publication = Publication(topic, content, retain=connection.retains)
            self._deliveries.send(connection, publication, self._settle_status, echoes=False)

    def _settle_status(self, taken: bool) -> None:
        self._has_announced = True
        if not taken:
            self._sent_status = None

    def _send_live(self, connection: Connection) -> None:
        while connection.free_share:
            message = self._outbox.take_live()
            if message is None:
                return
            self._schedule_heartbeat(message)
            publication = self._live_publication(message)
            if self._deliveries.may_send(publication.topic):
                self._deliveries.send(connection, publication, partial(self._settle_live, message))
            else:
                self._outbox.keep_as_history([message])

    def _settle_live(self, message: Message, taken: bool) -> None:
        if taken and self._is_scada_there():
            self._outbox.confirm([message])
        else:
            self._outbox.keep_as_history([message])

    def _send_lab_answers(self, connection: Connection) -> None:
        """An answer that is refused is not kept, since the laboratory sends its result until it is answered."""
        while connection.free_share:
            answer = self._lab_results.take_answer()
            if answer is None:
                return
            publication = Publication(self._topics.lab_answer(answer.sensor), answer.content)
            self._deliveries.send(connection, publication, lambda taken: None, echoes=False)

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
                self._deliveries.send(connection, self._live_publication(message), lambda taken: None)
        return self._heartbeat_seconds

    def _send_history(self, connection: Connection) -> float:
        """Try each paused topic that is due, and send what the rate allows. Give the seconds until it allows more."""
        for row in list(self._refused_rows.values()):
            may_send = self._deliveries.may_send(self._topics.history(row.sensor))
            if may_send and connection.free_share > MIN_FREE_SHARE_FOR_HISTORY:
                self._send_row(connection, row)
        while connection.free_share > MIN_FREE_SHARE_FOR_HISTORY:
            rows = self._outbox.take_history(max_rows=1)
            if not rows:
                break
            self._send_row(connection, rows[0])
        return self._outbox.seconds_to_history()

    def _send_row(self, connection: Connection, row: Row) -> None:
        publication = Publication(self._topics.history(row.sensor), row.payload)
        self._deliveries.send(connection, publication, partial(self._settle_row, row))

    def _settle_row(self, row: Row, taken: bool) -> None:
        if taken:
            self._outbox.confirm(rows=[row])
            if self._refused_rows.pop(row.sensor, None):
                self._outbox.release_history(row.sensor)
        elif row.sensor not in self._refused_rows:
            self._refused_rows[row.sensor] = row
            self._outbox.hold_history(row.sensor)

    def _schedule_heartbeat(self, message: Message) -> None:
        self._heartbeats.pop(message.sensor, None)  # This moves the sensor to the end of the order.
        self._heartbeats[message.sensor] = (time.monotonic() + self._heartbeat_seconds, message)

    def _live_publication(self, message: Message) -> Publication:
        return Publication(self._topics.live(message.sensor), encode(message.payload))


open_sink = MqttSink
