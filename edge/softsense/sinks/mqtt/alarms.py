"""Keeps each limit's state on a retained topic, where an old `normal` must never stand for the present.

A connection has only one will, and the status has it. So each state says until when it holds, and an MQTT 5 broker is
told to forget it then. While the gateway is connected, it replaces a state that no longer holds with `unknown`.
"""

import math
import time
from collections.abc import Iterable
from functools import partial

from msgspec.json import encode
from msgspec.structs import asdict

from softsense.mqtt.connection import Connection, Publication
from softsense.mqtt.deliveries import Deliveries
from softsense.sinks import Message
from softsense.sinks.mqtt.topics import Topics

UNKNOWN = b'{"alarm": "unknown", "quality": "bad"}'
FIELDS_OF_ESTIMATE = ("time", "valid_until", "value", "unit", "quality", "reasons")


class AlarmTopics:
    """The scan loop sets `sensors` and calls `note`. The client's thread calls the rest."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self.sensors: frozenset[str] = frozenset()  # those that have a limit
        self._newest: dict[str, Message] = {}
        self._sent: dict[str, Message | None] = {}  # on this connection; None stands for `UNKNOWN`
        self._retained: set[str] = set()  # the sensors of which the broker may hold a state

    def note(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if message.payload.limit:
                self._newest[message.sensor] = message

    def on_connect(self) -> None:
        self._sent.clear()

    def on_retained(self, sensor: str) -> None:
        """Note a state that an earlier run has left, perhaps of a limit that has been removed since."""
        self._retained.add(sensor)

    def send_pending(self, connection: Connection, deliveries: Deliveries) -> float:
        """Send each state that has changed, and give the seconds until the first of them expires."""
        sensors = self.sensors
        now = time.monotonic()
        first_expiry = math.inf
        for sensor in sensors | self._retained:
            message = self._newest.get(sensor)
            if message and sensor in sensors and now < message.expires:
                first_expiry = min(first_expiry, message.expires)
            else:
                message = None
            if not (connection.free_share and deliveries.may_send(self._topics.alarm(sensor))):
                continue
            if sensor not in self._sent or self._sent[sensor] is not message:
                self._sent[sensor] = message
                self._retained.add(sensor)
                publication = self._publication(connection, sensor, message)
                deliveries.send(connection, publication, partial(self._settle, sensor))
            elif sensor not in sensors:  # Its subscribers have been told `unknown`, so the topic can go.
                self._retained.discard(sensor)
                removal = Publication(self._topics.alarm(sensor), b"", retain=connection.retains)
                deliveries.send(connection, removal, partial(self._settle, sensor))
                del self._sent[sensor]
        return first_expiry - now

    def before_disconnect(self, connection: Connection) -> None:
        for sensor in self._retained:
            connection.send(self._publication(connection, sensor, None))

    def _settle(self, sensor: str, taken: bool) -> None:
        if not taken:
            self._sent.pop(sensor, None)

    def _publication(self, connection: Connection, sensor: str, message: Message | None) -> Publication:
        topic = self._topics.alarm(sensor)
        if message is None:
            return Publication(topic, UNKNOWN, retain=connection.retains)
        payload = message.payload
        assert payload.limit
        content = asdict(payload.limit) | {name: getattr(payload, name) for name in FIELDS_OF_ESTIMATE}
        seconds_left = max(math.ceil(message.expires - time.monotonic()), 1)
        return Publication(topic, encode(content), retain=connection.retains, expiry_seconds=seconds_left)
