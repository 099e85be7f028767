"""The base of the sinks that publish to a broker. Each has a thread for its connection, and an outbox."""

from pathlib import Path

from softsense.mqtt.client_thread import ClientThread
from softsense.mqtt.connection import Connection
from softsense.sinks import Message, Sink
from softsense.sinks.health import SinkHealth
from softsense.sinks.store_forward.outbox import ForwardingSettings, Outbox

# History is sent only while this share of the window is free, so that a live value never waits behind the backlog.
MIN_FREE_SHARE_FOR_HISTORY = 0.5


class ForwardingSink(ClientThread, Sink):
    """Making one starts its thread, so a subclass must set its own attributes before it calls `__init__` here."""

    def __init__(self, settings: ForwardingSettings, client_id: str, spool_path: Path) -> None:
        super().__init__(settings, client_id)
        self._outbox = Outbox(spool_path, settings, self.wake)
        self._thread.start()

    def publish(self, messages: list[Message]) -> None:
        self._outbox.put(messages)
        self.wake()

    def health(self) -> SinkHealth:
        problem = self.problem
        return SinkHealth(
            connected=not problem, backlog=self._outbox.backlog, dropped=self._outbox.dropped, problem=problem
        )

    def is_alive(self) -> bool:
        return self._thread.is_alive() and self._outbox.is_alive()

    def on_disconnect(self, connection: Connection) -> None:
        self._outbox.set_online(online=False)

    def close(self) -> None:
        self.stop()
        self._outbox.close()
