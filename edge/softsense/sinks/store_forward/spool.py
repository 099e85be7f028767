"""Estimates that the broker has not acknowledged, on disk, oldest first. No method raises for a disk's fault."""

import logging
import shutil
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from softsense.errors import InputError
from softsense.storage import is_damage, open_database, set_aside

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
SCHEMA = """
CREATE TABLE estimates (id INTEGER PRIMARY KEY, sensor TEXT, payload BLOB);
CREATE TABLE counts (dropped INTEGER);
INSERT INTO counts VALUES (0)"""
PAGE = 4_096
GROWTH = 256 * 1_024
SPARE_PAGES = 8
DROPPED_SHARE = 0.02


class Row(NamedTuple):
    id: int
    sensor: str
    payload: bytes


class Spool:
    """The file only ever grows ahead of its need, in a step of its own. A full disk therefore looks like the size
    cap, and leaves SQLite the room that it needs to drop the oldest rows.
    """

    def __init__(self, path: Path, most_bytes: int) -> None:
        self._path, self._most_pages = path, most_bytes // PAGE
        self._database: sqlite3.Connection | None = None
        self.rows = self.dropped = self._dropped_on_disk = self.last_id = 0
        try:
            self._open()
        except sqlite3.Error as error:
            self._failed(error)
            self.last_id = time.time_ns()  # beyond any that the file may turn out to hold
        if not self._grow(0):  # now, while there is room: the log starts empty in each run
            self._grow()

    def add(self, rows: Sequence[Row]) -> None:
        def insert(database: sqlite3.Connection) -> None:
            database.executemany("INSERT INTO estimates VALUES (?, ?, ?)", rows)

        # Should there be no room, in turn: reuse the log, enlarge the file, and then drop the oldest until there is.
        stored = (
            self._change(insert) or (self.flush() and self._change(insert)) or (self._grow() and self._change(insert))
        )
        while not stored and self._drop_oldest(len(rows)):
            stored = self._change(insert)
        if stored:
            self.rows += len(rows)
        elif len(rows) > 1 and self._database:
            self.add(rows[: len(rows) // 2])
            self.add(rows[len(rows) // 2 :])
        else:
            self.dropped += len(rows)

    def remove(self, ids: Sequence[int]) -> None:
        removed = 0

        def delete(database: sqlite3.Connection) -> None:
            nonlocal removed
            removed = database.executemany("DELETE FROM estimates WHERE id = ?", [(own,) for own in ids]).rowcount

        if self._change(delete) or (self.flush() and self._change(delete)):
            self.rows -= removed

    def after(self, last: int, count: int) -> list[Row]:
        query = "SELECT id, sensor, payload FROM estimates WHERE id > ? ORDER BY id LIMIT ?"
        try:
            return list(map(Row._make, self._database.execute(query, (last, count)))) if self._database else []
        except sqlite3.Error as error:
            self._failed(error)
            return []

    def flush(self) -> bool:
        """Make everything so far survive a power cut."""
        return self._change(
            lambda database: database.execute("PRAGMA wal_checkpoint(RESTART)").fetchall(), counting=False
        )

    def close(self) -> None:
        if self._database:
            self._change(lambda database: None)
            with suppress(sqlite3.Error):
                self._database.close()
        self._database = None

    def _open(self) -> sqlite3.Connection:
        database = open_database(self._path, FORMAT_VERSION, SCHEMA)
        try:
            # A commit then survives a kill at once, and a power cut from the next flush on.
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF")
            database.execute("PRAGMA max_page_count = 1")  # which SQLite raises to the present size
            self.rows, last_id = database.execute(
                "SELECT count(*), coalesce(max(id), 0) FROM estimates WHERE id > 0"
            ).fetchone()
            (counted,) = database.execute("SELECT dropped FROM counts").fetchone()
        except sqlite3.Error:
            database.close()
            raise
        self._database = database
        self.dropped += max(counted - self._dropped_on_disk, 0)
        self.last_id, self._dropped_on_disk = max(self.last_id, last_id), counted
        return database

    def _change(self, change: Callable[[sqlite3.Connection], object], counting: bool = True) -> bool:
        try:
            with self._database or self._open() as database:
                change(database)
                if counting and self.dropped != self._dropped_on_disk:
                    database.execute("UPDATE counts SET dropped = ?", (self.dropped,))
            self._dropped_on_disk = self.dropped if counting else self._dropped_on_disk
        except (sqlite3.Error, InputError, OSError) as error:
            self._failed(error)
            return False
        return True

    def _grow(self, by: int = GROWTH) -> bool:
        """Write a block and free it again, so that the disk has really given that room to the file and to its log."""

        def claim(database: sqlite3.Connection) -> None:
            pages = database.execute("PRAGMA page_count").fetchone()[0] + by // PAGE + SPARE_PAGES * bool(by)
            if pages > self._most_pages or shutil.disk_usage(self._path.parent).free < 4 * GROWTH:
                raise InputError("there is no room")
            database.execute(f"PRAGMA max_page_count = {pages}")
            database.execute("REPLACE INTO estimates VALUES (-1, '', zeroblob(?))", (GROWTH,))

        def free(database: sqlite3.Connection) -> None:
            database.execute("DELETE FROM estimates WHERE id = -1")
            database.execute("PRAGMA max_page_count = 1")

        return self._change(claim) and self.flush() and self._change(free)

    def _drop_oldest(self, least: int) -> bool:
        count = min(max(least, int(DROPPED_SHARE * self.rows)), self.rows)
        query = "DELETE FROM estimates WHERE id IN (SELECT id FROM estimates WHERE id > 0 ORDER BY id LIMIT ?)"
        self.dropped += count
        if not count or not self.flush() or not self._change(lambda database: database.execute(query, (count,))):
            self.dropped -= count
            return False
        log.warning("%s is full, so its oldest estimates are being dropped", self._path)
        self.rows -= count
        return True

    def _failed(self, error: Exception) -> None:
        if is_damage(error):
            if self._database:
                self._database.close()
            with suppress(OSError):
                set_aside(self._path)
            self._database, self.dropped, self.rows, self._dropped_on_disk = None, self.dropped + self.rows, 0, 0
