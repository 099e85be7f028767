"""The recorder's file: compressed batches in SQLite, which `softsense export` can read while more are written."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from softsense.errors import InputError
from softsense.sinks import Compared, Payload
from softsense.storage import is_damage, open_database, set_aside

FILE = "recording.db"
FORMAT_VERSION = 1
SCHEMA = "CREATE TABLE batches (id INTEGER PRIMARY KEY AUTOINCREMENT, content BLOB)"


class Batch(msgspec.Struct):
    """As MessagePack, under zlib."""

    tags: Sequence[str]
    times: list[int] = []
    rows: list[bytes] = []  # little-endian float64, one for each tag
    estimates: list[tuple[str, Payload]] = []
    references: list[Compared] = []


def append(path: Path, batch: Batch, most_bytes: int) -> None:
    """Make room by dropping the oldest batches, at the limit and on a full disk alike."""
    content = zlib.compress(msgspec.msgpack.encode(batch))
    try:
        with closing(open_database(path, FORMAT_VERSION, SCHEMA, exclusive=False)) as database:
            while _used(database) + len(content) > most_bytes and _drop_oldest(database):
                pass
            while not _insert(database, content):
                if not _drop_oldest(database):
                    raise InputError(f"{path} cannot be written: the disk is full")
    except sqlite3.Error as error:
        if is_damage(error):
            set_aside(path)
        raise InputError(f"{path} cannot be written: {error}") from None


def batches(path: Path) -> Iterator[Batch]:
    """Oldest first. Each is read by itself, so that the recorder is never kept waiting."""
    if not path.exists():
        raise InputError(f"there is no {path}; add [recorder] to the config, and let the gateway run.")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise InputError(f"a newer softsense wrote {path}; upgrade this one.")
            last, query = 0, "SELECT id, content FROM batches WHERE id > ? ORDER BY id LIMIT 1"
            while found := database.execute(query, (last,)).fetchall():
                last, content = found[0]
                yield msgspec.msgpack.decode(zlib.decompress(content), type=Batch)
    except (sqlite3.Error, zlib.error, msgspec.MsgspecError) as error:
        raise InputError(f"{path} cannot be read: {error}. Run this as the gateway's user.") from None


def _used(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def _insert(database: sqlite3.Connection, content: bytes) -> bool:
    try:
        with database:
            database.execute("INSERT INTO batches (content) VALUES (?)", (content,))
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_FULL":
            raise
        return False
    return True


def _drop_oldest(database: sqlite3.Connection) -> bool:
    with database:
        return database.execute("DELETE FROM batches WHERE id = (SELECT min(id) FROM batches)").rowcount > 0
