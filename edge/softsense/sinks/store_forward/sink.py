"""What the sinks that publish to a broker share: a connection's thread, and an outbox."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from softsense.mqtt.client_thread import ClientThread
from softsense.mqtt.connection import Connection
from softsense.sinks import Message, Sink
from softsense.sinks.store_forward.outbox import ForwardingSettings, Outbox

ROOM_FOR_HISTORY = 0.5  # of the window must be free, so that a live value never waits behind the backlog


class ForwardingSink(ClientThread, Sink):
    def __init__(self, settings: ForwardingSettings, client_id: str, spool: Path) -> None:
        super().__init__(settings, client_id)
        self._outbox = Outbox(spool, settings, self.wake)
        self._thread.start()

    def publish(self, messages: list[Message]) -> None:
        self._outbox.put(messages)
        self.wake()

    def health(self) -> Mapping[str, Any]:
        problem = {"problem": self.problem} if self.problem else {}
        return {
            "connected": not self.problem,
            "backlog": self._outbox.backlog,
            "dropped": self._outbox.dropped,
            **problem,
        }

    def alive(self) -> bool:
        return self._thread.is_alive() and self._outbox.thread.is_alive()

    def on_disconnect(self, connection: Connection) -> None:
        self._outbox.set_online(False)

    def close(self) -> None:
        self.stop()
        self._outbox.close()
