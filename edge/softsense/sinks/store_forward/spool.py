"""The spool keeps on disk the estimates that the broker has not acknowledged, oldest first."""

import logging
import shutil
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from softsense.errors import InputError
from softsense.storage import is_damage, open_database, read_pragma, set_aside

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
# An estimate's id is above 0. The id -1 belongs to the filler row with which the file is grown.
SCHEMA = """
CREATE TABLE estimates (id INTEGER PRIMARY KEY, sensor TEXT, payload BLOB);
CREATE TABLE counts (dropped INTEGER);
INSERT INTO counts VALUES (0)"""
FORBID_GROWTH = "PRAGMA max_page_count = 1"  # SQLite raises this limit to the file's present size.

PAGE_BYTES = 4_096  # This is SQLite's default.
GROWTH_BYTES = 256 * 1_024  # The file grows in steps of this size.
SPARE_PAGES = 8  # SQLite needs a few pages more than the filler row's content does.
MIN_FREE_DISK_BYTES = 4 * GROWTH_BYTES  # A step needs room in both the file and its write-ahead log, and some to spare.
MIN_SHARE_DROPPED = 0.02  # A full spool drops this share of its rows at once, so that it need not drop at each write.


class Row(NamedTuple):
    id: int
    sensor: str
    payload: bytes  # JSON


class Spool:
    """A SQLite file of estimates. No method raises for a fault of the disk; what is lost is counted in `dropped`.

    The file only ever grows ahead of its need, in a separate step. A full disk therefore looks like the size limit,
    and leaves SQLite the room that it needs to drop the oldest rows.
    """

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path = path
        self._max_pages = max_bytes // PAGE_BYTES
        self._database: sqlite3.Connection | None = None
        self.rows = 0
        self.last_id = 0
        self.dropped = 0
        self._dropped_on_disk = 0  # the count of dropped rows that the file holds
        try:
            self._open()
        except sqlite3.Error as error:
            self._set_aside_if_damaged(error)
            self.last_id = time.time_ns()  # This is beyond any id that the file may turn out to hold.
        # The write-ahead log starts empty in each run, so its room is claimed at once, while the disk has some.
        if not self._grow(extra_pages=0):
            self._grow()

    def add(self, rows: Sequence[Row]) -> None:
        if self._insert_making_room(rows):
            self.rows += len(rows)
        elif len(rows) > 1 and self._database:  # So many rows may not fit in one transaction.
            half = len(rows) // 2
            self.add(rows[:half])
            self.add(rows[half:])
        else:
            self.dropped += len(rows)

    def remove(self, ids: Sequence[int]) -> None:
        removed = 0

        def delete(database: sqlite3.Connection) -> None:
            nonlocal removed
            removed = database.executemany("DELETE FROM estimates WHERE id = ?", [(row_id,) for row_id in ids]).rowcount

        if self._commit_reusing_log(delete):
            self.rows -= removed

    def read_after(self, last_id: int, max_rows: int) -> list[Row]:
        if self._database is None:
            return []
        query = "SELECT id, sensor, payload FROM estimates WHERE id > ? ORDER BY id LIMIT ?"
        try:
            return list(map(Row._make, self._database.execute(query, (last_id, max_rows))))
        except sqlite3.Error as error:
            self._set_aside_if_damaged(error)
            return []

    def flush(self) -> bool:
        """Make everything so far survive a power cut, and free the log for reuse. Tell whether that worked."""
        return self._commit(
            lambda database: database.execute("PRAGMA wal_checkpoint(RESTART)").fetchall(), store_dropped=False
        )

    def close(self) -> None:
        if self._database:
            self._commit(lambda database: None)  # This stores the count of dropped rows.
            with suppress(sqlite3.Error):
                self._database.close()
        self._database = None

    def _open(self) -> sqlite3.Connection:
        database = open_database(self._path, FORMAT_VERSION, SCHEMA)
        try:
            # A commit then survives a kill at once, and a power cut from the next flush on.
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF")
            database.execute(FORBID_GROWTH)
            query = "SELECT count(*), coalesce(max(id), 0) FROM estimates WHERE id > 0"
            self.rows, last_id = database.execute(query).fetchone()
            (dropped_on_disk,) = database.execute("SELECT dropped FROM counts").fetchone()
        except sqlite3.Error:
            database.close()
            raise
        self._database = database
        self.last_id = max(self.last_id, last_id)
        self.dropped += max(dropped_on_disk - self._dropped_on_disk, 0)
        self._dropped_on_disk = dropped_on_disk
        return database

    def _insert_making_room(self, rows: Sequence[Row]) -> bool:
        """If there is no room, try in turn to reuse the log, to grow the file, and to drop the oldest rows."""

        def insert(database: sqlite3.Connection) -> None:
            database.executemany("INSERT INTO estimates VALUES (?, ?, ?)", rows)

        if self._commit_reusing_log(insert):
            return True
        if self._grow() and self._commit(insert):
            return True
        while self._drop_oldest(min_rows=len(rows)):
            if self._commit(insert):
                return True
        return False

    def _commit(self, change: Callable[[sqlite3.Connection], object], *, store_dropped: bool = True) -> bool:
        """Make a change in one transaction, together with the count of dropped rows. Tell whether that worked."""
        try:
            database = self._database or self._open()
            with database:
                change(database)
                if store_dropped and self.dropped != self._dropped_on_disk:
                    database.execute("UPDATE counts SET dropped = ?", (self.dropped,))
        except (sqlite3.Error, InputError, OSError) as error:
            self._set_aside_if_damaged(error)
            return False
        if store_dropped:
            self._dropped_on_disk = self.dropped
        return True

    def _commit_reusing_log(self, change: Callable[[sqlite3.Connection], object]) -> bool:
        """On a full disk the log cannot grow, so a change that fails is tried again after a flush."""
        if self._commit(change):
            return True
        return self.flush() and self._commit(change)

    def _grow(self, extra_pages: int = GROWTH_BYTES // PAGE_BYTES + SPARE_PAGES) -> bool:
        """Write a filler row and delete it, so that the disk has really given that room to the file and its log."""

        def write_filler(database: sqlite3.Connection) -> None:
            pages = read_pragma(database, "page_count") + extra_pages
            if pages > self._max_pages or shutil.disk_usage(self._path.parent).free < MIN_FREE_DISK_BYTES:
                raise InputError("there is no room")
            database.execute(f"PRAGMA max_page_count = {pages}")
            database.execute("REPLACE INTO estimates VALUES (-1, '', zeroblob(?))", (GROWTH_BYTES,))

        def delete_filler(database: sqlite3.Connection) -> None:
            database.execute("DELETE FROM estimates WHERE id = -1")
            database.execute(FORBID_GROWTH)

        return self._commit(write_filler) and self.flush() and self._commit(delete_filler)

    def _drop_oldest(self, min_rows: int) -> bool:
        """Drop some of the oldest rows, and tell whether that worked."""
        count = min(max(min_rows, int(MIN_SHARE_DROPPED * self.rows)), self.rows)
        if not count:
            return False
        query = "DELETE FROM estimates WHERE id IN (SELECT id FROM estimates WHERE id > 0 ORDER BY id LIMIT ?)"
        self.dropped += count  # They are counted first, so that the same transaction stores the count.
        if not (self.flush() and self._commit(lambda database: database.execute(query, (count,)))):
            self.dropped -= count
            return False
        log.warning("%s is full, so its oldest estimates are being dropped", self._path)
        self.rows -= count
        return True

    def _set_aside_if_damaged(self, error: Exception) -> None:
        """The rows of a damaged file count as dropped. The next change starts a new file."""
        if not is_damage(error):
            return
        if self._database:
            self._database.close()
        with suppress(OSError):
            set_aside(self._path)
        self._database = None
        self.dropped += self.rows
        self.rows = 0
        self._dropped_on_disk = 0
