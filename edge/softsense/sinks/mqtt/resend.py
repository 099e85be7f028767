"""Publishes recorded estimates again on their history topics, over a connection of its own."""

import secrets
import time
from collections.abc import Iterable
from contextlib import closing, suppress

from msgspec.json import encode

from softsense.errors import InputError
from softsense.mqtt.client_thread import Reconnect
from softsense.mqtt.connection import Connection, Publication, Subscription
from softsense.mqtt.deliveries import Deliveries
from softsense.mqtt.dialler import Dialler
from softsense.sinks import Payload
from softsense.sinks.mqtt.topics import Topics
from softsense.sinks.store_forward.outbox import ForwardingSettings


class Resender:
    """It has no will and sends no status, so a gateway that is running is not disturbed."""

    def __init__(self, settings: ForwardingSettings, gateway: str) -> None:
        self._topics = Topics(gateway)
        self._seconds_apart = 1 / settings.history_rate
        self._dialler = Dialler(
            settings,
            f"softsense-{gateway}-{secrets.token_hex(4)}",
            will=lambda: None,
            on_message=lambda message: self._deliveries.on_echo(message.topic, bytes(message.payload)),
        )
        self._deliveries: Deliveries = Deliveries(self._dialler)
        self.sent = 0

    def send(self, estimates: Iterable[tuple[str, Payload]]) -> None:
        """Send each estimate once the one before it is taken. Raise `InputError` at the first that is not."""
        publications = (Publication(self._topics.history(sensor), encode(payload)) for sensor, payload in estimates)
        publication = next(publications, None)
        try:
            while publication:
                with closing(self._connect()) as connection, suppress(Reconnect):
                    while publication:
                        self._deliver(connection, publication)
                        publication = next(publications, None)
                    connection.disconnect()
        except OSError as error:
            raise InputError(f"the broker failed after {self.sent:,} estimates: {error}.") from None

    def _connect(self) -> Connection:
        self._deliveries.reset()
        connection = self._dialler.connect()
        if connection.version != "5":
            connection.subscribe([Subscription(self._topics.all_estimates, qos=0)])
        return connection

    def _deliver(self, connection: Connection, publication: Publication) -> None:
        next_due = time.monotonic() + self._seconds_apart
        if not self._deliveries.send_and_wait(connection, publication):
            raise InputError(f"after {self.sent:,} estimates, {self._deliveries.problem}.")
        self.sent += 1
        connection.exchange_until(lambda: False, next_due - time.monotonic())
