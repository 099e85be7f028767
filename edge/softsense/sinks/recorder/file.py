"""The recorder's file holds compressed batches in SQLite. `softsense export` can read it while more are written."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import msgspec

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


def batches(path: Path) -> Iterator[Batch]:
    """Read the batches, oldest first. Each is read by itself, so that the recorder is never kept waiting."""
    if not path.exists():
        raise InputError(f"there is no {path}; add [recorder] to the config, and let the gateway run.")
    query = "SELECT id, content FROM batches WHERE id > ? ORDER BY id LIMIT 1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            if read_pragma(database, "user_version") > FORMAT_VERSION:
                raise InputError(f"a newer softsense wrote {path}; upgrade this one.")
            last_id = 0
            while rows := database.execute(query, (last_id,)).fetchall():
                last_id, content = rows[0]
                yield msgspec.msgpack.decode(zlib.decompress(content), type=Batch)
    except (sqlite3.Error, zlib.error, msgspec.MsgspecError) as error:
        raise InputError(f"{path} cannot be read: {error}. Run this as the gateway's user.") from None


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
