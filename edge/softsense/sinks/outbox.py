"""Estimates on their way from the scan loop to a sink's thread. It is bounded, and counts what it drops."""

import threading
import time
from collections import deque
from collections.abc import Sequence

from softsense.sinks import Message

MOST_WAITING = 20_000


class Outbox:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Message] = deque()
        self.dropped = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, messages: Sequence[Message]) -> None:
        with self._lock:
            self._waiting.extend(messages)
            while len(self._waiting) > MOST_WAITING:
                self._drop(self._waiting.popleft())

    def take(self) -> Message | None:
        """The oldest message that is still valid."""
        with self._lock:
            while self._waiting:
                message = self._waiting.popleft()
                if time.monotonic() < message.expires:
                    return message
                self._drop(message)
        return None

    def keep_current(self, undelivered: Sequence[Message] = ()) -> None:
        """After an outage only each sensor's newest estimate is live. `undelivered` ones are older than any here."""
        with self._lock:
            newest: dict[str, Message] = {}
            for message in (*undelivered, *self._waiting):
                if message.sensor in newest:
                    self._drop(newest[message.sensor])
                newest[message.sensor] = message
            self._waiting = deque(newest.values())

    def _drop(self, message: Message) -> None:
        self.dropped += 1
