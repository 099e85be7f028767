"""The recorder's file holds compressed batches in SQLite. `softsense export` can read it while more are written."""

import sqlite3
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.correction.references import ReferenceResult
from softsense.sinks import Payload
from softsense.storage import is_damage, open_database, read_pragma, set_aside

FILE = "recording.db"
FORMAT_VERSION = 1
SCHEMA = "CREATE TABLE batches (id INTEGER PRIMARY KEY AUTOINCREMENT, content BLOB)"
ROW_DTYPE = "<f8"  # The byte order is fixed, so that any machine can read the file.


class StoredReference(msgspec.Struct, frozen=True, array_like=True):
    """The stored form of a sensor's `ReferenceResult`. It is an array, so its fields must keep their order."""

    sensor: str
    time: int
    value: float
    reported: int
    fate: str  # the value of a `ReferenceStatus`
    estimate: float
    from_analyser: bool

    @classmethod
    def of(cls, sensor: str, result: ReferenceResult) -> "StoredReference":
        return cls(
            sensor=sensor,
            time=result.reference.time,
            value=result.reference.value,
            reported=result.reference.reported,
            fate=result.status.value,
            estimate=result.estimate,
            from_analyser=result.from_analyser,
        )


class Batch(msgspec.Struct):
    """What was recorded between two flushes. It is stored as MessagePack, compressed with zlib."""

    tags: Sequence[str]
    times: list[int] = []  # when each row ends, in ms since 1970 UTC
    rows: list[bytes] = []  # Each row holds one `ROW_DTYPE` for each tag.
    estimates: list[tuple[str, Payload]] = []  # Each has its sensor's name.
    references: list[StoredReference] = []

    def columns(self, tags: Sequence[str]) -> Floats:
        """Give the (rows, tags) values of these tags, with NaN for one that this batch does not have."""
        recorded = np.frombuffer(b"".join(self.rows), ROW_DTYPE).reshape(len(self.times), len(self.tags))
        with_nan_column = np.column_stack((recorded, np.full(len(recorded), np.nan)))
        places = {tag: column for column, tag in enumerate(self.tags)}
        return with_nan_column[:, [places.get(tag, -1) for tag in tags]]


def append(path: Path, batch: Batch, max_bytes: int) -> None:
    """Add a batch. The oldest batches are dropped to make room, at the size limit and on a full disk alike."""
    content = zlib.compress(msgspec.msgpack.encode(batch))
    try:
        with closing(open_database(path, FORMAT_VERSION, SCHEMA, exclusive=False)) as database:
            while _used_bytes(database) + len(content) > max_bytes:
                if not _drop_oldest(database):
                    break
            while not _try_insert(database, content):
                if not _drop_oldest(database):
                    raise InputError(f"{path} cannot be written: the disk is full")
    except sqlite3.Error as error:
        if is_damage(error):
            set_aside(path)
        raise InputError(f"{path} cannot be written: {error}") from None


def batches(path: Path, *, newest_first: bool = False) -> Iterator[Batch]:
    """Read all the batches, by default from the oldest on."""
    with _reading(path) as database:
        ids = _ids(database)
        yield from _read(database, ids[::-1] if newest_first else ids)


def batch_ids(path: Path) -> range:
    with _reading(path) as database:
        return _ids(database)


def numbered_batches(path: Path, ids: range) -> Iterator[tuple[int, Batch]]:
    """Read those of these batches that are still there, each with its id."""
    with _reading(path) as database:
        for batch_id in ids:
            for batch in _read(database, range(batch_id, batch_id + 1)):
                yield batch_id, batch


def batches_between(path: Path, first: int, last: int) -> Iterator[Batch]:
    """Read the batches that hold the rows and estimates between two stamps. The first is found by bisection."""
    with _reading(path) as database:
        ids = _ids(database)

        def next_row_end(batch_id: int) -> int:
            later = _read(database, range(batch_id, ids.stop))
            return next((batch.times[0] for batch in later if batch.times), first)

        start = max(bisect_left(ids, first, key=next_row_end) - 1, 0)
        for batch in _read(database, ids[start:]):
            yield batch
            if batch.times and batch.times[-1] > last:
                return


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.exists():
        raise InputError(f"there is no {path}; add [recorder] to the config, and let the gateway run.")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            if read_pragma(database, "user_version") > FORMAT_VERSION:
                raise InputError(f"a newer softsense wrote {path}; upgrade this one.")
            yield database
    except (sqlite3.Error, zlib.error, msgspec.MsgspecError) as error:
        raise InputError(f"{path} cannot be read: {error}. Run this as the gateway's user.") from None


def _ids(database: sqlite3.Connection) -> range:
    ((oldest, newest),) = database.execute("SELECT (SELECT min(id) FROM batches), (SELECT max(id) FROM batches)")
    return range(0) if oldest is None else range(oldest, newest + 1)


def _read(database: sqlite3.Connection, ids: range) -> Iterator[Batch]:
    """Each batch is read by itself, so that the recorder is never kept waiting. It may have dropped some meanwhile."""
    for batch_id in ids:
        for (content,) in database.execute("SELECT content FROM batches WHERE id = ?", (batch_id,)).fetchall():
            yield msgspec.msgpack.decode(zlib.decompress(content), type=Batch)


def _used_bytes(database: sqlite3.Connection) -> int:
    used_pages = read_pragma(database, "page_count") - read_pragma(database, "freelist_count")
    return used_pages * read_pragma(database, "page_size")


def _try_insert(database: sqlite3.Connection, content: bytes) -> bool:
    """Give False if the disk is full."""
    try:
        with database:
            database.execute("INSERT INTO batches (content) VALUES (?)", (content,))
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_FULL":
            raise
        return False
    return True


def _drop_oldest(database: sqlite3.Connection) -> bool:
    """Give False if there was no batch to drop."""
    with database:
        return database.execute("DELETE FROM batches WHERE id = (SELECT min(id) FROM batches)").rowcount > 0
