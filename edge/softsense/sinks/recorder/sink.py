"""Keeps every tag, estimate and reference on the gateway's disk, for training and audits."""

from collections import deque
from concurrent.futures import Future
from typing import Annotated

from msgspec import Meta

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.correction.references import ReferenceResult
from softsense.sensor.rows import SampleBuffer
from softsense.sensor.spec import Grid
from softsense.settings.record import Record
from softsense.sinks import Context, Message, Sink
from softsense.sinks.health import SinkHealth
from softsense.sinks.recorder import file as recording
from softsense.storage import MIB, BackgroundWriter
from softsense.times import MINUTE, SECOND, Interval

MAX_BATCH_CELLS = 100_000  # A larger batch is written before its time, to keep the memory small.
CELLS_AN_ESTIMATE = 10  # An estimate has about this many fields.
MAX_UNWRITTEN_BATCHES = 10  # When the disk hangs or fails, any further batch is dropped.


class Settings(Record, frozen=True):
    every: Annotated[Interval, Meta(description="Tags are kept as means over this long.")] = Interval(10 * SECOND)
    keep_mb: Annotated[int, Meta(ge=1, le=1_000_000, description="Beyond this, the oldest are dropped.")] = 512
    flush_every: Annotated[Interval, Meta(description="The most that a crash can lose.")] = Interval(MINUTE)


class Recorder(Sink):
    """Collects a batch in memory, and hands each finished batch to a thread that writes it."""

    def __init__(self, settings: Settings, context: Context) -> None:
        self._settings = settings
        self._path = context.state_dir / recording.FILE
        self._grid = Grid(max(settings.every, context.scan))
        self._samples = SampleBuffer(self._grid, self._grid.period)
        self._batch = recording.Batch(context.tags)
        self._unwritten: deque[recording.Batch] = deque()
        self._writer = BackgroundWriter("recorder", self._write_batches)
        self._newest_stamp = 0
        self._flushed_stamp = 0
        self._dropped = 0
        self._problem: str | None = None

    def publish(self, messages: list[Message]) -> None:
        # A forecast would take most of the room, and `predict` can make it again from the tags.
        self._batch.estimates += [(message.sensor, message.without_forecast().payload) for message in messages]

    def on_references(self, sensor: str, results: list[ReferenceResult]) -> None:
        self._batch.references += [recording.StoredReference.of(sensor, result) for result in results]

    def on_scan(self, stamp: int, values: Floats) -> None:
        self._add_sample(stamp, values)
        batch = self._batch
        cells = len(batch.rows) * len(batch.tags) + CELLS_AN_ESTIMATE * len(batch.estimates)
        since_flush = abs(stamp - self._flushed_stamp)  # The clock may have been set back.
        if since_flush >= self._settings.flush_every or cells > MAX_BATCH_CELLS:
            self._flushed_stamp = stamp
            self.flush()

    def flush(self) -> Future[None]:
        if len(self._unwritten) < MAX_UNWRITTEN_BATCHES:
            self._unwritten.append(self._batch)
        else:
            # Every sink counts estimates. A gateway that only records has none, and counts its rows.
            self._dropped += len(self._batch.estimates or self._batch.rows)
        self._batch = recording.Batch(self._batch.tags)
        return self._writer.request_write()

    def can_keep(self, context: Context) -> bool:
        return context.tags == self._batch.tags

    def health(self) -> SinkHealth:
        problem = self._problem
        return SinkHealth(connected=not problem, dropped=self._dropped, problem=problem)

    def close(self) -> None:
        self.flush()
        self._writer.shutdown()

    def _add_sample(self, stamp: int, values: Floats) -> None:
        """Take a scan's values, and add any row that they complete to the batch."""
        if stamp <= self._newest_stamp:  # The clock was set back.
            self._samples = SampleBuffer(self._grid, self._grid.period)
        self._newest_stamp = stamp
        for rows in self._samples.take(stamp, values).values():
            self._batch.times += rows.time.tolist()
            self._batch.rows += [row.astype(recording.ROW_DTYPE).tobytes() for row in rows.values]

    def _write_batches(self) -> None:
        """A batch that cannot be written stays in the queue, and is tried again at the next flush."""
        try:
            while self._unwritten:
                recording.append(self._path, self._unwritten[0], self._settings.keep_mb * MIB)
                self._unwritten.popleft()
            self._problem = None
        except (InputError, OSError) as error:
            self._problem = str(error)


open_sink = Recorder
