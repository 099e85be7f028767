"""Publishes estimates as a Sparkplug B edge node. docs/sparkplug.md says what conforms, and what does not."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

import msgspec
from paho.mqtt.client import MQTTMessage

from softsense.mqtt.client_thread import Reconnect
from softsense.mqtt.connection import KEEP_ALIVE, Connection, Publication, Subscription
from softsense.settings.network import Name
from softsense.sinks import Context, Message, Payload
from softsense.sinks.sparkplug.session import Session, TooLarge, claim_in
from softsense.sinks.sparkplug.size_limit import SizeLimit
from softsense.sinks.store_forward.name_claim import NameClaim
from softsense.sinks.store_forward.outbox import ForwardingSettings
from softsense.sinks.store_forward.sink import MIN_FREE_SHARE_FOR_HISTORY, ForwardingSink
from softsense.sinks.store_forward.spool import Row
from softsense.times import SECOND

SPOOL_FILE = "spool-sparkplug.db"
# A host can be dead for this long before its will says so. What was sent to it meanwhile is replayed.
REPLAY_SECONDS = 2.0 * KEEP_ALIVE
MAX_ESTIMATES_A_MESSAGE = 100  # This bounds the size of one NDATA.


class _Replayed(NamedTuple):
    """An estimate from the spool."""

    sensor: str
    payload: Payload
    row: Row


Item = TypeVar("Item", Message, _Replayed)


class Settings(ForwardingSettings, frozen=True, kw_only=True):
    group: Name
    node: Name | None = None
    primary_host: Name | None = None


class SparkplugSink(ForwardingSink):
    """Joins a `Session` to a broker's connection and to the outbox.

    Estimates flow only while the broker takes both the birth and the data. Otherwise they wait in the outbox.
    """

    leaves_with_will = True  # The specification asks this of a node that uses MQTT 5.

    def __init__(self, settings: Settings, context: Context) -> None:
        node = settings.node or context.gateway_name
        self._units = _units_of(context)
        self._offers = context.offers
        self._session = Session(settings.group, node, settings.primary_host, self._units, self._offers)
        self._current: dict[str, Message] = {}  # each sensor's newest estimate, for a birth
        self._recently_confirmed: deque[tuple[float, Message]] = deque()  # with the time of each confirmation
        self._primary_host = settings.primary_host
        self._size_limit = SizeLimit()
        self._has_claimed = False
        self._is_flowing = False
        claim = NameClaim(f"the node {settings.group}/{node}", "sparkplug.node", context.state_dir)
        super().__init__(settings, f"softsense-{settings.group}-{node}", context.state_dir / SPOOL_FILE, claim)

    def publish(self, messages: list[Message]) -> None:
        # The client's thread may be reading the dict, so it is replaced rather than changed.
        self._current = self._current | {message.sensor: message for message in messages}
        super().publish(messages)

    def can_keep(self, context: Context) -> bool:
        return super().can_keep(context) and _units_of(context) == self._units and context.offers == self._offers

    def will(self) -> Publication:
        return self._session.death()

    def on_connect(self, connection: Connection) -> None:
        session = self._session
        own_topics = (session.birth_topic, session.data_topic, session.death_topic)
        self._subscribe_to_own(connection, [Subscription(topic, qos=0) for topic in own_topics])
        subscriptions = [Subscription(session.command_topic)]
        if session.state_topic:
            subscriptions.append(Subscription(session.state_topic, wants_retained=True))
        connection.subscribe(subscriptions, lambda refusal: session.on_subscribed())
        if not self._primary_host:  # A primary host says itself when it is there.
            self._start_waiting_for_scada()

    def receive(self, message: MQTTMessage) -> None:
        topic = message.topic
        content = bytes(message.payload)
        if topic not in (self._session.birth_topic, self._session.data_topic):
            self._session.receive(topic, content, retained=message.retain)
        elif not message.retain:
            self._deliveries.on_echo(topic, content)
            if topic == self._session.birth_topic:
                self._on_birth_heard(content)

    def send_pending(self, connection: Connection) -> float:
        self._claim.withdraw_if_lost()
        if self._session.host_left:
            raise Reconnect
        self._deliveries.check_echoes(connection)
        if self._session.birth_due and self._deliveries.may_send(self._session.birth_topic):
            self._send_birth(connection)
        seconds_to_more = math.inf
        if self._is_flowing:
            seconds_to_more = self._claim.seconds_to_wait() or self._send_estimates(connection)
        elif self._session.born and self._deliveries.is_paused(self._session.data_topic):
            self._try_data_topic(connection)
        return min(seconds_to_more, self._deliveries.seconds_to_check())

    def before_disconnect(self, connection: Connection) -> None:
        self._await_last_echoes(connection)
        if connection.version != "5":
            connection.send(self._session.death())

    def on_attempt_ended(self, connection: Connection) -> None:
        super().on_attempt_ended(connection)
        if connection.connect_sent:
            self._session.end()

    def on_disconnect(self) -> None:
        super().on_disconnect()
        self._is_flowing = False
        self._size_limit.on_disconnect()
        if not self._closing.is_set():
            self._outbox.put([message for _, message in self._recently_confirmed], live=False)
        self._recently_confirmed.clear()

    def _problems(self) -> list[str | None]:
        problems = super()._problems()
        if self._primary_host and not self._session.born:
            problems.append(f"it waits for the primary host to say on {self._session.state_topic} that it is online")
        return problems

    def _on_birth_heard(self, content: bytes) -> None:
        claim = claim_in(content)
        if claim is None or self._claim.is_own(claim):
            return
        self._claim.contest(claim)
        if self._session.born:  # This answers the other node, and gives the host back our metrics.
            self._session.birth_due = True

    def _send_birth(self, connection: Connection) -> None:
        if not self._has_claimed:
            self._has_claimed = True
            self._claim.await_answer()
        current = self._current.values()
        still_valid = {message.sensor: message.payload for message in current if time.monotonic() < message.expires}
        self._send(connection, self._session.birth(still_valid, _now(), self._claim.text), self._settle_birth)

    def _settle_birth(self, taken: bool) -> None:
        if not taken:
            self._session.birth_due = True
        self._set_flowing(flowing=taken and not self._deliveries.is_paused(self._session.data_topic))

    def _try_data_topic(self, connection: Connection) -> None:
        if self._deliveries.may_send(self._session.data_topic):
            self._send(connection, self._session.next_data([], _now()), self._settle_data)

    def _settle_data(self, taken: bool) -> None:
        if not taken:
            self._set_flowing(flowing=False)
        elif not self._is_flowing:  # The host has missed some numbers, so it needs a new birth.
            self._session.birth_due = True

    def _set_flowing(self, *, flowing: bool) -> None:
        if flowing != self._is_flowing:
            self._is_flowing = flowing
            self._outbox.set_online(online=flowing)

    def _send_estimates(self, connection: Connection) -> float:
        """Send the live estimates, and then some history. Give the seconds until more history is due."""
        while connection.free_share:
            messages = list(islice(iter(self._outbox.take_live, None), MAX_ESTIMATES_A_MESSAGE))
            if not messages:
                break
            messages.sort(key=lambda message: message.created)
            self._send_in_parts(connection, messages, self._settle_live, historical=False)
        if seconds_to_scada := self._seconds_to_scada():
            return seconds_to_scada
        if connection.free_share > MIN_FREE_SHARE_FOR_HISTORY:
            history = self._take_history()
            if history:
                self._send_in_parts(connection, history, self._settle_history, historical=True)
        return self._outbox.seconds_to_history()

    def _take_history(self) -> list[_Replayed]:
        """Drop any row that cannot be read, or whose sensor has left the config and so the birth."""
        history = []
        for row in self._outbox.take_history(MAX_ESTIMATES_A_MESSAGE):
            payload = None
            with suppress(msgspec.MsgspecError):
                payload = msgspec.json.decode(row.payload, type=Payload)
            if payload and row.sensor in self._units:
                history.append(_Replayed(row.sensor, payload, row))
            else:
                self._outbox.drop([row])
        return history

    def _send_in_parts(
        self,
        connection: Connection,
        items: Sequence[Item],
        settle: Callable[[Sequence[Item], bool], None],
        *,
        historical: bool,
    ) -> None:
        """Send estimates as one NDATA, or in halves if that would be too large for the broker."""
        estimates = [(item.sensor, item.payload) for item in items]
        max_bytes = min(self._size_limit.max_bytes, connection.max_packet_bytes)
        try:
            data = self._session.next_data(estimates, _now(), historical=historical, max_bytes=max_bytes)
        except TooLarge:
            half = len(items) // 2
            for part in (items[:half], items[half:]):
                self._send_in_parts(connection, part, settle, historical=historical)
        else:
            self._send(connection, data, partial(settle, items))

    def _send(self, connection: Connection, publication: Publication, then: Callable[[bool], None]) -> None:
        size = publication.packet_bytes

        def settle(taken: bool) -> None:
            self._size_limit.on_settled(size, taken=taken)
            then(taken)

        self._size_limit.on_sent(size)
        self._deliveries.send(connection, publication, settle)

    def _settle_history(self, history: Sequence[_Replayed], taken: bool) -> None:
        if taken:
            self._outbox.confirm(rows=[replayed.row for replayed in history])
        self._settle_data(taken)

    def _settle_live(self, messages: Sequence[Message], taken: bool) -> None:
        self._settle_data(taken)
        if not (taken and self._is_flowing and self._is_scada_there()):
            if self._is_flowing:  # Otherwise the outbox has taken them back already.
                self._outbox.keep_as_history(messages)
            return
        self._outbox.confirm(messages)
        now = time.monotonic()
        self._recently_confirmed.extend((now, message) for message in messages)
        while now - self._recently_confirmed[0][0] > REPLAY_SECONDS:
            self._recently_confirmed.popleft()


def _now() -> int:
    return round(time.time() * SECOND)


def _units_of(context: Context) -> dict[str, str]:
    return {sensor: bundle.spec.output.unit for sensor, bundle in context.sensors.items()}


open_sink = SparkplugSink
