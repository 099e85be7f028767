"""The gateway's SQLite files are locked to one process, have a version, and are set aside when they are damaged."""

import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from softsense.errors import InputError

log = logging.getLogger(__name__)

LOCK_WAIT_SECONDS = 1  # A lock that lasts longer than this belongs to another gateway.
MIB = 2**20  # The config gives the sizes of files in this unit.


class BackgroundWriter(ThreadPoolExecutor):
    """The one thread that writes a file, so that the scan loop never waits for the disk.

    `write_waiting` must write whatever is waiting when it is called.
    """

    def __init__(self, name: str, write_waiting: Callable[[], None]) -> None:
        super().__init__(max_workers=1, thread_name_prefix=name)
        self._write_waiting = write_waiting
        self._newest_write: Future[None] | None = None

    def request_write(self) -> Future[None]:
        """A write that has not yet begun serves this request too, so requests never pile up behind a hung disk."""
        if self._newest_write is None or self._newest_write.done() or self._newest_write.running():
            self._newest_write = self.submit(self._write_waiting)
        return self._newest_write


def open_database(path: Path, version: int, schema: str, *, exclusive: bool = True) -> sqlite3.Connection:
    """Open a database, and give a new one its `schema`. No other process can even read an `exclusive` one.

    This raises `sqlite3.Error` for a damaged file or a full disk, and `InputError` for what a person must fix.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS, check_same_thread=False)
    except (OSError, ValueError, sqlite3.Error) as error:
        raise _unusable(path, str(error)) from None
    try:
        database.execute(f"PRAGMA locking_mode = {'EXCLUSIVE' if exclusive else 'NORMAL'}")
        database.executescript("BEGIN EXCLUSIVE; COMMIT")
        stored_version = read_pragma(database, "user_version")
        if stored_version > version:
            raise _unusable(path, "a newer softsense wrote it")
        if stored_version < version:
            database.executescript(f"BEGIN; {schema}; PRAGMA user_version = {version}; COMMIT")
    except Exception as error:
        database.close()
        if _error_name(error).startswith("SQLITE_BUSY"):
            raise _unusable(path, "another gateway is using it") from None
        if _error_name(error).startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            raise _unusable(path, str(error)) from None
        raise
    return database


def read_pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


def is_damage(error: Exception) -> bool:
    return _error_name(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def set_aside(path: Path) -> None:
    """Rename a damaged file, so that a new one can take its place. Close the file first."""
    damaged = path.with_suffix(".damaged")
    log.warning("%s is damaged, and has been set aside as %s", path, damaged.name)
    path.replace(damaged)
    path.with_name(f"{path.name}-wal").unlink(missing_ok=True)


def _error_name(error: Exception) -> str:
    """Give the name of SQLite's result code, or an empty text for any other kind of error."""
    return str(getattr(error, "sqlite_errorname", ""))


def _unusable(path: Path, cause: str) -> InputError:
    return InputError(f"{path} cannot be used: {cause}. Fix that, or set gateway.state_dir.")
