"""Store and forward: every estimate is kept until it is confirmed, live or as history.

The scan loop puts estimates in, a sink's thread takes them out, and a thread of the outbox's own does all the disk
work. On a healthy link they are confirmed before that thread looks, and the disk is never touched.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from softsense.mqtt.settings import BrokerSettings
from softsense.sinks import Message
from softsense.sinks.store_forward.spool import Row, Spool
from softsense.times import SECOND, Interval

GRACE = 0.3  # seconds; an estimate is on disk within twice this, unless it has been confirmed
MAX_IN_MEMORY = 100_000
READ_AHEAD = 2_000


class ForwardingSettings(BrokerSettings, frozen=True, kw_only=True):
    spool_mb: Annotated[int, Meta(ge=1, le=1_000_000, description="Beyond this, the oldest are dropped.")] = 256
    flush_every: Annotated[Interval, Meta(description="The most that a power cut can lose.")] = Interval(10 * SECOND)
    history_rate: Annotated[int, Meta(ge=1, le=100_000, description="Estimates a second, after an outage.")] = 200


class Outbox:
    def __init__(self, path: Path, settings: ForwardingSettings, wake_sink: Callable[[], None]) -> None:
        self._spool, self._settings, self._wake_sink = Spool(path, settings.spool_mb * 2**20), settings, wake_sink
        self._lock, self._work, self._closing = threading.Lock(), threading.Event(), threading.Event()
        self._live: deque[Message] = deque()
        self._unstored: dict[Message, int] = {}  # each with the id that it will have in the spool
        self._maybe_live: dict[Message, int] = {}  # waiting to go out live, or on their way
        self._confirmed: list[int] = []
        self._history: deque[Row] = deque()
        self._read_to, self._rewinds, self._next_id, self._overflow = 0, 0, self._spool.last_id + 1, 0
        self._online, self._allowance, self._allowed_at = False, 0.0, 0.0
        self.thread = threading.Thread(target=self._run, name="spool", daemon=True)
        self.thread.start()

    @property
    def backlog(self) -> int:
        return self._spool.rows

    @property
    def dropped(self) -> int:
        return self._spool.dropped + self._overflow

    def put(self, messages: Iterable[Message], live: bool = True) -> None:
        with self._lock:
            for message in messages:
                if len(self._unstored) >= MAX_IN_MEMORY:  # the disk has hung
                    del self._unstored[next(iter(self._unstored))]
                    self._overflow += 1
                self._unstored[message], self._next_id = self._next_id, self._next_id + 1
                if live:
                    self._live.append(message)
                    self._maybe_live[message] = self._unstored[message]
            if not self._online or len(self._live) > MAX_IN_MEMORY:
                self._keep_current()
        self._work.set()

    def take_live(self) -> Message | None:
        """The oldest that is still valid. One that is not becomes history."""
        with self._lock:
            while self._live:
                if time.monotonic() < (message := self._live.popleft()).expires:
                    return message
                del self._maybe_live[message]
                self._work.set()
        return None

    def take_history(self, most: int) -> list[Row]:
        """As many as the rate allows."""
        now, rate = time.monotonic(), self._settings.history_rate
        self._allowance, self._allowed_at = min(self._allowance + (now - self._allowed_at) * rate, rate / 10 + 1), now
        with self._lock:
            rows = [self._history.popleft() for _ in range(min(most, int(self._allowance), len(self._history)))]
        self._allowance -= len(rows)
        return rows

    def seconds_to_history(self) -> float:
        return max(1 / self._settings.history_rate, 0.02) if self._history else float("inf")

    def confirm(self, messages: Sequence[Message] = (), rows: Sequence[Row] = ()) -> None:
        with self._lock:
            for message in messages:
                own = self._maybe_live.pop(message, None)
                if self._unstored.pop(message, None) is None and own is not None:
                    self._confirmed.append(own)
            self._confirmed += [row.id for row in rows]
            if self._confirmed:
                self._work.set()

    def set_online(self, online: bool) -> None:
        """Either way, only each sensor's newest estimate is still live, and history starts again at the oldest."""
        with self._lock:
            self._live = deque(self._maybe_live)
            self._keep_current()
            self._online, self._read_to, self._rewinds = online, 0, self._rewinds + 1
            self._history.clear()
        self._work.set()

    def close(self) -> None:
        self._closing.set()
        self._work.set()
        self.thread.join(5)

    def _keep_current(self) -> None:
        newest = {message.sensor: message for message in self._live}
        for message in self._live:
            if newest[message.sensor] is not message:
                del self._maybe_live[message]
        self._live = deque(message for message in self._live if newest[message.sensor] is message)

    def _run(self) -> None:
        flush_at: float | None = None
        while not self._closing.is_set():
            self._work.wait(None if flush_at is None else flush_at - time.monotonic())
            self._work.clear()
            before = self._next_id
            self._closing.wait(GRACE)
            if self._write(before) and flush_at is None:
                flush_at = time.monotonic() + self._settings.flush_every / SECOND - 3 * GRACE
            if flush_at is not None and time.monotonic() >= flush_at:
                self._spool.flush()
                flush_at = None
            self._read_ahead()
        self._write(self._next_id)
        self._spool.close()

    def _write(self, before: int) -> bool:
        with self._lock:
            due = [(own, message) for message, own in self._unstored.items() if own < before]
            for _, message in due:
                del self._unstored[message]
            confirmed, self._confirmed = self._confirmed, []
        if due:
            self._spool.add([Row(own, message.sensor, msgspec.json.encode(message.payload)) for own, message in due])
        if confirmed:
            self._spool.remove(confirmed)
        return bool(due or confirmed)

    def _read_ahead(self) -> None:
        rewinds, wanted = self._rewinds, max(READ_AHEAD, self._settings.history_rate) - len(self._history)
        if not (self._online and self._spool.rows and wanted):
            return
        rows = self._spool.after(self._read_to, wanted)
        with self._lock:
            first_live, confirmed = min(self._maybe_live.values(), default=self._next_id), set(self._confirmed)
            if rewinds == self._rewinds and (rows := [row for row in rows if row.id < first_live]):
                self._history += (row for row in rows if row.id not in confirmed)
                self._read_to = rows[-1].id
        self._wake_sink()
