"""The base of the sinks that publish to a broker. Each has a thread for its connection, and an outbox."""

import time
from collections.abc import Sequence
from pathlib import Path

from softsense.mqtt.client_thread import ClientThread
from softsense.mqtt.connection import Connection, Subscription
from softsense.mqtt.deliveries import ECHO_TIME, Deliveries, describe_refusals
from softsense.sinks import Context, Message, Sink
from softsense.sinks.health import SinkHealth
from softsense.sinks.store_forward.name_claim import NameClaim
from softsense.sinks.store_forward.outbox import ForwardingSettings, Outbox
from softsense.times import SECOND

# History is sent only while this share of the window is free, so that a live value never waits behind the backlog.
MIN_FREE_SHARE_FOR_HISTORY = 0.5
# Some brokers refuse a subscription by hanging up. After so many in a row, the gateway does without its own topics.
MAX_UNANSWERED_SUBSCRIPTIONS = 3


class ForwardingSink(ClientThread, Sink):
    """Making one starts its thread, so a subclass must set its own attributes before it calls `__init__` here."""

    def __init__(self, settings: ForwardingSettings, client_name: str, spool_path: Path, claim: NameClaim) -> None:
        # With one client id, two gateways of the same name would only throw each other off the broker.
        super().__init__(settings, settings.client_id or f"{client_name}-{claim.installation}")
        self._claim = claim
        self._deliveries = Deliveries(self._dialler)
        self._outbox = Outbox(spool_path, settings, self.wake)
        self._history_delay = settings.history_delay / SECOND
        self._scada_due_at = 0.0  # when SCADA has had its time to subscribe again
        self._had_outage = self._outbox.backlog > 0
        self._own_topics: set[str] = set()
        self._unanswered_subscriptions: int | None = 0  # to the gateway's own topics; None once one was answered
        self._thread.start()

    def publish(self, messages: list[Message]) -> None:
        self._outbox.put(messages)
        self.wake()

    def can_keep(self, context: Context) -> bool:
        return not self._claim.is_lost

    def health(self) -> SinkHealth:
        link_problem = self.problem
        return SinkHealth(
            connected=not link_problem,
            backlog=self._outbox.backlog,
            dropped=self._outbox.dropped,
            problem=link_problem or "; ".join(filter(None, self._problems())) or None,
        )

    def is_alive(self) -> bool:
        return self._thread.is_alive() and self._outbox.is_alive()

    def on_attempt_ended(self, connection: Connection) -> None:
        if connection.is_accepted or connection.version != "5" or self._broker.version or not connection.connect_sent:
            self._had_outage = True  # A broker that merely has no MQTT 5 is no outage.

    def on_disconnect(self) -> None:
        self._outbox.set_online(online=False)
        self._deliveries.reset()

    def close(self) -> None:
        self.stop()
        self._outbox.close()

    def _problems(self) -> list[str | None]:
        """List what may be wrong although there is a connection."""
        refused = self.refused_subscriptions()
        needed = {topic: reason for topic, reason in refused.items() if topic not in self._own_topics}
        return [self._claim.problem, self._deliveries.problem, describe_refusals("a subscription to", needed)]

    def _subscribe_to_own(self, connection: Connection, subscriptions: Sequence[Subscription]) -> None:
        """Listen for echoes, and for another gateway of this name. The sink also works without that right."""
        self._own_topics = {subscription.topic for subscription in subscriptions}
        if self._unanswered_subscriptions is not None:
            if self._unanswered_subscriptions >= MAX_UNANSWERED_SUBSCRIPTIONS:
                return
            self._unanswered_subscriptions += 1
        connection.subscribe(subscriptions, self._on_own_subscribed)

    def _on_own_subscribed(self, refusal: str | None) -> None:
        self._unanswered_subscriptions = None

    def _start_waiting_for_scada(self) -> None:
        """A broker that has restarted has no subscribers yet, and passes what it gets to nobody."""
        self._scada_due_at = time.monotonic() + self._history_delay

    def _seconds_to_scada(self) -> float:
        return max(self._scada_due_at - time.monotonic(), 0.0)

    def _is_scada_there(self) -> bool:
        """Soon after an outage it may not be. What goes out live is then kept for the history too."""
        return not self._had_outage or time.monotonic() >= self._scada_due_at

    def _await_last_echoes(self, connection: Connection) -> None:
        connection.exchange_until(lambda: not self._deliveries.awaits_echo, ECHO_TIME / 2)
