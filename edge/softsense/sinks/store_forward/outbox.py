"""The outbox keeps every estimate until the broker has confirmed it, either live or as history.

The scan loop puts estimates in, a sink's thread takes them out, and the outbox's thread does all the disk work.
On a healthy link an estimate is confirmed before that thread looks at it, and the disk is never touched.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from softsense.mqtt.settings import BrokerSettings
from softsense.sinks import MAX_WAITING_FORECASTS, Message
from softsense.sinks.store_forward.spool import Row, Spool
from softsense.storage import MIB
from softsense.times import SECOND, Duration, Interval

GRACE_SECONDS = 0.3  # The broker gets this long to confirm an estimate. Otherwise it is on disk within twice this.
FLUSH_LEAD_SECONDS = 3 * GRACE_SECONDS  # Up to two grace periods pass before a write, and one more before a flush.
MAX_IN_MEMORY = 100_000  # estimates; this bounds the memory when the disk or the link hangs
MIN_READ_AHEAD_ROWS = 2_000  # So much history is kept ready, so that the sink never waits for the disk.
BURSTS_A_SECOND = 10  # After a pause, at most a tenth of a second's history goes out at once.
MIN_HISTORY_WAIT_SECONDS = 0.02  # At a high rate, the sink sends several rows each time that it wakes.
MAX_CLOSING_SECONDS = 5  # A hung disk must not keep the gateway from stopping.
# After a broker's restart, SCADA has to connect again too. This allows for a client that tries every 10 s.
DEFAULT_HISTORY_DELAY = Duration(15 * SECOND)


class ForwardingSettings(BrokerSettings, frozen=True, kw_only=True):
    client_id: Annotated[str, Meta(max_length=200, description="Only for a broker that insists on one.")] = ""
    spool_mb: Annotated[int, Meta(ge=1, le=1_000_000, description="Beyond this, the oldest are dropped.")] = 256
    flush_every: Annotated[Interval, Meta(description="The most that a power cut can lose.")] = Interval(10 * SECOND)
    history_rate: Annotated[int, Meta(ge=1, le=100_000, description="Estimates a second, after an outage.")] = 200
    history_delay: Annotated[Duration, Meta(description="SCADA's time to subscribe again.")] = DEFAULT_HISTORY_DELAY


class Outbox:
    """Each estimate gets a rising id as it is put in. That is the id of its row, if it ever reaches the spool.

    `wake_sink` is called when history has been read from the spool.
    """

    def __init__(self, path: Path, settings: ForwardingSettings, wake_sink: Callable[[], None]) -> None:
        self._spool = Spool(path, settings.spool_mb * MIB)
        self._settings = settings
        self._wake_sink = wake_sink
        self._lock = threading.Lock()
        self._has_work = threading.Event()
        self._closing = threading.Event()
        self._online = False
        self._next_id = self._spool.last_id + 1
        self._newly_dropped = 0  # The spool has not been told of these yet.

        self._live_queue: deque[Message] = deque()  # These wait to go out live.
        self._live_ids: dict[Message, int] = {}  # These wait to go out live, or are on their way.
        self._unstored_ids: dict[Message, int] = {}  # These are neither confirmed nor in the spool.
        self._ids_to_remove: list[int] = []  # These are confirmed, but still in the spool.

        self._history: deque[Row] = deque()  # These rows have been read from the spool, and wait to go out.
        self._last_id_read = 0
        self._rewinds = 0  # how often history has started again at the oldest row
        self._held_sensors: set[str] = set()  # Their rows are passed over, and stay in the spool.
        # A token bucket holds history to its rate. One token lets one row go out.
        self._tokens = 0.0
        self._tokens_counted_at = 0.0

        self._thread = threading.Thread(target=self._run, name="spool", daemon=True)
        self._thread.start()

    @property
    def backlog(self) -> int:
        return self._spool.rows

    @property
    def dropped(self) -> int:
        with self._lock:
            return self._spool.dropped + self._newly_dropped

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def put(self, messages: Iterable[Message], *, live: bool = True) -> None:
        """Take estimates. Unless they are `live`, they can only go out as history."""
        with self._lock:
            if len(self._unstored_ids) >= MAX_WAITING_FORECASTS:
                messages = map(Message.without_forecast, messages)
            for message in messages:
                if len(self._unstored_ids) >= MAX_IN_MEMORY:  # The disk has hung.
                    oldest = next(iter(self._unstored_ids))
                    del self._unstored_ids[oldest]
                    self._newly_dropped += 1
                self._unstored_ids[message] = self._next_id
                if live:
                    self._live_queue.append(message)
                    self._live_ids[message] = self._next_id
                self._next_id += 1
            if not self._online or len(self._live_queue) > MAX_IN_MEMORY:
                self._keep_only_newest_live()
        self._has_work.set()

    def take_live(self) -> Message | None:
        """Take the oldest estimate that is still valid. Any that has expired becomes history."""
        with self._lock:
            while self._live_queue:
                message = self._live_queue.popleft()
                if time.monotonic() < message.expires:
                    return message
                self._live_ids.pop(message, None)
                self._has_work.set()
        return None

    def take_history(self, max_rows: int) -> list[Row]:
        """Take as many of the oldest rows as the history rate allows."""
        now = time.monotonic()
        rate = self._settings.history_rate
        self._tokens = min(self._tokens + (now - self._tokens_counted_at) * rate, rate / BURSTS_A_SECOND + 1)
        self._tokens_counted_at = now
        with self._lock:
            count = min(max_rows, int(self._tokens), len(self._history))
            rows = [self._history.popleft() for _ in range(count)]
        self._tokens -= count
        return rows

    def seconds_to_history(self) -> float:
        """Give how long the sink may sleep before it can take more history."""
        if not self._history:
            return math.inf
        return max(1 / self._settings.history_rate, MIN_HISTORY_WAIT_SECONDS)

    def confirm(self, messages: Sequence[Message] = (), rows: Sequence[Row] = ()) -> None:
        """Forget live `messages` and `rows` of history that the broker has taken."""
        with self._lock:
            for message in messages:
                row_id = self._live_ids.pop(message, None)
                was_stored = self._unstored_ids.pop(message, None) is None
                if was_stored and row_id is not None:
                    self._ids_to_remove.append(row_id)
            self._ids_to_remove += [row.id for row in rows]
            if self._ids_to_remove:
                self._has_work.set()

    def drop(self, rows: Sequence[Row]) -> None:
        """Forget `rows` of history that can never be sent, and count them as dropped."""
        with self._lock:
            self._newly_dropped += len(rows)
        self.confirm(rows=rows)

    def keep_as_history(self, messages: Sequence[Message]) -> None:
        """Give up on sending these `messages` live."""
        with self._lock:
            for message in messages:
                self._live_ids.pop(message, None)
        self._has_work.set()

    def hold_history(self, sensor: str) -> None:
        """Give out no more of this sensor's rows, until it is released or the link changes."""
        with self._lock:
            self._held_sensors.add(sensor)
            self._history = deque(row for row in self._history if row.sensor != sensor)
        self._has_work.set()

    def release_history(self, sensor: str) -> None:
        with self._lock:
            self._held_sensors.discard(sensor)
            self._rewind()
        self._has_work.set()

    def set_online(self, *, online: bool) -> None:
        """Note a change of the link. Either way, history starts again at the oldest row."""
        with self._lock:
            self._live_queue = deque(self._live_ids)  # Those that were on their way must be sent again.
            self._keep_only_newest_live()
            self._online = online
            self._held_sensors.clear()
            self._rewind()
        self._has_work.set()

    def close(self) -> None:
        self._closing.set()
        self._has_work.set()
        self._thread.join(MAX_CLOSING_SECONDS)

    def _rewind(self) -> None:
        """Have history start again at the oldest row. The caller holds the lock."""
        self._last_id_read = 0
        self._rewinds += 1
        self._history.clear()

    def _keep_only_newest_live(self) -> None:
        """Turn all but each sensor's newest waiting estimate into history. The caller holds the lock."""
        newest = {message.sensor: message for message in self._live_queue}
        for message in self._live_queue:
            if newest[message.sensor] is not message:
                self._live_ids.pop(message, None)
        self._live_queue = deque(message for message in self._live_queue if newest[message.sensor] is message)

    def _run(self) -> None:
        flush_at: float | None = None
        while not self._closing.is_set():
            self._has_work.wait(None if flush_at is None else flush_at - time.monotonic())
            self._has_work.clear()
            first_id_in_grace = self._next_id
            self._closing.wait(GRACE_SECONDS)
            changed = self._update_spool(below_id=first_id_in_grace)
            if changed and flush_at is None:
                flush_at = time.monotonic() + self._settings.flush_every / SECOND - FLUSH_LEAD_SECONDS
            if flush_at is not None and time.monotonic() >= flush_at:
                self._spool.flush()
                flush_at = None
            self._read_ahead()
        self._update_spool(below_id=self._next_id)
        self._spool.close()

    def _update_spool(self, below_id: int) -> bool:
        """Store the unconfirmed estimates below an id, and remove confirmed rows. Tell whether there were any."""
        with self._lock:
            due = {message: row_id for message, row_id in self._unstored_ids.items() if row_id < below_id}
            for message in due:
                del self._unstored_ids[message]
            confirmed = self._ids_to_remove
            self._ids_to_remove = []
            self._spool.dropped += self._newly_dropped
            self._newly_dropped = 0
        if due:
            encode = msgspec.json.encode
            self._spool.add([Row(row_id, message.sensor, encode(message.payload)) for message, row_id in due.items()])
        if confirmed:
            self._spool.remove(confirmed)
        return bool(due or confirmed)

    def _read_ahead(self) -> None:
        """Read more history from the spool. Stop at the first estimate that may still go out live."""
        rewinds_before = self._rewinds
        wanted = max(MIN_READ_AHEAD_ROWS, self._settings.history_rate) - len(self._history)
        if not (self._online and self._spool.rows and wanted):
            return
        rows = self._spool.read_after(self._last_id_read, wanted)
        with self._lock:
            first_live_id = min(self._live_ids.values(), default=self._next_id)
            rows = [row for row in rows if row.id < first_live_id]
            if rows and self._rewinds == rewinds_before:  # After a rewind, these rows may not be the oldest.
                confirmed = set(self._ids_to_remove)
                to_send = [row for row in rows if row.id not in confirmed and row.sensor not in self._held_sensors]
                self._history.extend(to_send)
                self._last_id_read = rows[-1].id
                if len(to_send) < len(rows):  # No confirmation will come for these, to prompt the next read.
                    self._has_work.set()
        self._wake_sink()
