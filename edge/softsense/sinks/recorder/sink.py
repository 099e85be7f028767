"""Every tag, estimate and reference, kept on the gateway's own disk for training and audits."""

import logging
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.rows import SampleBuffer
from softsense.sensor.spec import Grid
from softsense.settings.record import Record
from softsense.sinks import Compared, Context, Message, Sink
from softsense.sinks.recorder import file as recording
from softsense.times import MINUTE, SECOND, Interval

log = logging.getLogger(__name__)

MAX_BATCH_CELLS = 100_000
MAX_UNWRITTEN = 10  # batches


class Settings(Record, frozen=True):
    every: Annotated[Interval, Meta(description="Tags are kept as means over this long.")] = Interval(10 * SECOND)
    keep_mb: Annotated[int, Meta(ge=1, le=1_000_000, description="Beyond this, the oldest are dropped.")] = 512
    flush_every: Annotated[Interval, Meta(description="The most that a crash can lose.")] = Interval(MINUTE)


class Recorder(Sink):
    def __init__(self, settings: Settings, context: Context) -> None:
        self._settings, self._path = settings, context.state_dir / recording.FILE
        self._grid = Grid(max(settings.every, context.scan))
        self._samples, self._batch = SampleBuffer(self._grid, self._grid.period), recording.Batch(context.tags)
        self._newest = self._flushed = self._dropped = 0
        self._unwritten: deque[recording.Batch] = deque()
        self._writer, self._problem = ThreadPoolExecutor(1, "recorder"), ""
        self._writing: Future[None] | None = None

    def publish(self, messages: list[Message]) -> None:
        self._batch.estimates += [(message.sensor, message.payload) for message in messages]

    def note(self, references: list[Compared]) -> None:
        self._batch.references += references

    def beat(self, stamp: int, values: Floats) -> None:
        if stamp <= self._newest:  # the clock was set back
            self._samples = SampleBuffer(self._grid, self._grid.period)
        self._newest, batch = stamp, self._batch
        self._samples.add(np.array([stamp]), values[None])
        for rows in self._samples.close(stamp).values():
            batch.times += rows.time.tolist()
            batch.rows += [row.astype("<f8").tobytes() for row in rows.values]
        cells = len(batch.rows) * len(batch.tags) + 10 * len(batch.estimates)
        if abs(stamp - self._flushed) >= self._settings.flush_every or cells > MAX_BATCH_CELLS:
            self._flushed = stamp
            self.flush()

    def flush(self) -> "Future[None]":
        if len(self._unwritten) < MAX_UNWRITTEN:
            self._unwritten.append(self._batch)
        else:
            self._dropped += len(self._batch.rows)
        self._batch = recording.Batch(self._batch.tags)
        if self._writing is None or self._writing.done() or self._writing.running():  # none pile up behind a hung disk
            self._writing = self._writer.submit(self._write)
        return self._writing

    def suits(self, context: Context) -> bool:
        return context.tags == self._batch.tags

    def health(self) -> Mapping[str, Any]:
        problem = {"problem": self._problem} if self._problem else {}
        return {"connected": not self._problem, "dropped": self._dropped, **problem}

    def close(self) -> None:
        self.flush()
        self._writer.shutdown()

    def _write(self) -> None:
        try:
            while self._unwritten:
                recording.append(self._path, self._unwritten[0], self._settings.keep_mb * 2**20)
                self._unwritten.popleft()
            self._problem = ""
        except (InputError, OSError) as error:
            self._problem = str(error)
            log.warning("the recorder: %s", error)


open_sink = Recorder
