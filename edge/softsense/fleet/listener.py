"""Listens to the broker for a fleet. It publishes nothing, and needs no right but to read."""

import secrets
import time
from contextlib import suppress

from paho.mqtt.client import MQTTMessage

from softsense.fleet.heard import TOPICS, Heard, Moment
from softsense.fleet.rows import Row, rows_of
from softsense.mqtt.connection import Connection, Subscription
from softsense.mqtt.dialler import Dialler
from softsense.mqtt.settings import BrokerSettings
from softsense.times import SECOND


class FleetListener:
    """It has no thread, so it hears only during `listen`."""

    def __init__(self, settings: BrokerSettings) -> None:
        self.heard = Heard()
        self.problem: str | None = None  # with the broker
        self._dialler = Dialler(settings, f"softsense-fleet-{secrets.token_hex(4)}", lambda: None, self._receive)
        self._connection: Connection | None = None

    def listen(self, seconds: float) -> None:
        """Connect if need be, and take what comes. If that fails, `problem` says why."""
        try:
            if self._connection is None:
                self._connection = self._dialler.connect()
                self._connection.subscribe([Subscription(topic, qos=0, wants_retained=True) for topic in TOPICS])
            self._connection.exchange_until(lambda: False, seconds)
            refusals = self._connection.refused_subscriptions.items()
            self.problem = next((f"it refuses {refused.topic} ({why})" for refused, why in refusals), None)
        except (OSError, ValueError) as error:
            self.problem = str(error) or repr(error)
            self.close()
            time.sleep(seconds)

    def rows(self) -> list[Row]:
        return rows_of(self.heard.gateways, _now(), connected=not self.problem)

    def close(self) -> None:
        if self._connection:
            with suppress(OSError):
                self._connection.disconnect()
            self._connection.close()
            self._connection = None

    def _receive(self, message: MQTTMessage) -> None:
        self.heard.take(message.topic, bytes(message.payload), _now(), retained=message.retain)


def _now() -> Moment:
    return Moment(time.time() * SECOND, time.monotonic() * SECOND)
