"""One point a minute for each sensor, and its lab results, so that weeks of the recording need not be unpacked.

The file is made from the recording alone, and is made again if it is lost or the recording is replaced.
"""

import math
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sinks.recorder import file as recording
from softsense.sinks.web.trend import points
from softsense.storage import is_damage, open_database, set_aside
from softsense.times import MINUTE

FILE = "trend.db"
FORMAT_VERSION = 1
SCHEMA = """
CREATE TABLE minutes (sensor TEXT, time INTEGER, batch INTEGER, point BLOB, PRIMARY KEY (sensor, time, batch))
    WITHOUT ROWID;
CREATE TABLE lab_results (sensor TEXT, time INTEGER, batch INTEGER, value REAL, fate TEXT, PRIMARY KEY (sensor, time));
CREATE TABLE units (sensor TEXT, unit TEXT, time INTEGER, batch INTEGER, PRIMARY KEY (sensor, unit));
CREATE TABLE progress (id INTEGER PRIMARY KEY, batch INTEGER, checksum INTEGER)"""

DATA_TABLES = ("minutes", "lab_results", "units")  # `units` has the time of the last estimate in each unit.
BATCHES_A_TURN = 50  # A long recording is taken in turns, between which requests are answered.
POINTS_A_FETCH = 1_000  # Only this many are in memory before they are merged.
CACHE_KIB = 128  # Pages are read once and in order, so SQLite's usual 2 MiB would be wasted.

LabResults = dict[int, tuple[float, str]]  # the value and the fate, by sample time; NaN for a retracted one


class TrendIndex:
    """Every method waits for the disk, and raises `InputError` if a file cannot be used."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / FILE
        self.recording = state_dir / recording.FILE
        self._checked: tuple[int, ...] = ()  # the last batch and the state of the recording, when they last agreed

    def catch_up(self) -> bool:
        """Take in some of the batches that are new, and tell whether that was all of them."""
        ids = recording.batch_ids(self.recording)
        with self._opened() as database:
            waiting = range(self._first_new_batch(database, ids), ids.stop)
            for batch_id, batch in recording.numbered_batches(self.recording, waiting[:BATCHES_A_TURN]):
                _add_batch(database, batch_id, batch)
        return len(waiting) <= BATCHES_A_TURN

    def prune(self, before: int) -> None:
        """Forget what is older than a stamp, and what the recorder has dropped."""
        oldest_batch = recording.batch_ids(self.recording).start
        with self._opened() as database:
            for table in DATA_TABLES:
                database.execute(f"DELETE FROM {table} WHERE time < ? OR batch < ?", (before, oldest_batch))

    def minutes(self, sensor: str, span: range) -> Iterator[Floats]:
        query = "SELECT point FROM minutes WHERE sensor = ? AND time >= ? AND time < ?"
        with self._opened() as database:
            cursor = database.execute(query, (sensor, span.start, span.stop))
            while rows := cursor.fetchmany(POINTS_A_FETCH):
                yield points.unpack(point for (point,) in rows)

    def lab_results(self, sensor: str, span: range) -> LabResults:
        query = "SELECT time, value, fate FROM lab_results WHERE sensor = ? AND time >= ? AND time < ?"
        with self._opened() as database:
            rows = database.execute(query, (sensor, span.start, span.stop))
            return {time: (math.nan if value is None else value, fate) for time, value, fate in rows}

    def start_of_unit(self, sensor: str, unit: str) -> int:
        """Give the stamp from which the sensor has had no other unit."""
        query = "SELECT coalesce(max(time) + 1, 0) FROM units WHERE sensor = ? AND unit != ?"
        with self._opened() as database:
            return int(database.execute(query, (sensor, unit)).fetchone()[0])

    def _first_new_batch(self, database: sqlite3.Connection, ids: range) -> int:
        """A recording that has been replaced counts from 1 again, so the last batch is known by its checksum too."""
        for batch_id, checksum in database.execute("SELECT batch, checksum FROM progress").fetchall():
            if self._is_recorded(batch_id, checksum):
                return int(batch_id) + 1
            for table in (*DATA_TABLES, "progress"):
                database.execute(f"DELETE FROM {table}")
        return ids.start

    def _is_recorded(self, batch_id: int, checksum: int) -> bool:
        """Each open page asks every second, so the batch is unpacked again only after the recording has changed."""
        facts = self.recording.stat()
        state = (batch_id, checksum, facts.st_ino, facts.st_size, facts.st_mtime_ns)
        if state != self._checked:
            batches = recording.numbered_batches(self.recording, range(batch_id, batch_id + 1))
            if [_checksum(batch) for _, batch in batches] != [checksum]:
                return False
            self._checked = state
        return True

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(open_database(self._path, FORMAT_VERSION, SCHEMA, exclusive=False)) as database, database:
                database.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
                yield database
        except sqlite3.Error as error:
            if is_damage(error):
                set_aside(self._path)
            raise InputError(f"{self._path} cannot be used: {error}.") from None


def _add_batch(database: sqlite3.Connection, batch_id: int, batch: recording.Batch) -> None:
    for sensor, sensor_points in points.points_of_batch(batch).items():
        rows = [(sensor, int(point[0]), batch_id, points.pack(point)) for point in points.merge(sensor_points, MINUTE)]
        database.executemany("REPLACE INTO minutes VALUES (?, ?, ?, ?)", rows)
    for result in filter(points.is_lab_result, batch.references):
        row = (result.sensor, result.time, batch_id, result.value, result.fate)
        database.execute("REPLACE INTO lab_results VALUES (?, ?, ?, ?, ?)", row)
    last_estimates = {(sensor, payload.unit): payload for sensor, payload in batch.estimates}
    for (sensor, unit), payload in last_estimates.items():
        time = points.point_of_estimate(payload)[0]
        database.execute("REPLACE INTO units VALUES (?, ?, ?, ?)", (sensor, unit, time, batch_id))
    database.execute("REPLACE INTO progress VALUES (1, ?, ?)", (batch_id, _checksum(batch)))


def _checksum(batch: recording.Batch) -> int:
    return zlib.crc32(msgspec.msgpack.encode((batch.times, batch.rows)))
