"""What must survive a restart: how far each sensor's `seq` may have got. One SQLite file, held by one gateway."""

import logging
import sqlite3
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from softsense.errors import InputError
from softsense.gateway.clock import wall_ms

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
# Numbers are reserved on disk this far ahead, so a crash skips some but the SD card is hardly ever written.
RESERVE = 1_000_000


class Sequences:
    """Gives each sensor's estimates numbers that no earlier run has used."""

    def __init__(self, folder: Path, sensors: Iterable[str]) -> None:
        self._path = folder / "state.db"
        self._writer = ThreadPoolExecutor(1, "state")
        stored = self._open()
        # With the record lost, the clock is the one number known to be beyond any count.
        self._next = {name: int(wall_ms()) if stored is None else stored.get(name, 0) for name in sensors}
        self._reserved = {name: number + RESERVE for name, number in self._next.items()}
        if not self._store(self._reserved):
            self._next = {name: max(number + RESERVE, int(wall_ms())) for name, number in self._next.items()}

    def take(self, sensor: str) -> int:
        number = self._next[sensor]
        self._next[sensor] = number + 1
        if number + RESERVE // 2 > self._reserved[sensor]:
            self._reserved[sensor] = number + RESERVE
            self._writer.submit(self._store, {sensor: number + RESERVE})
        return number

    def close(self) -> None:
        self._writer.shutdown()
        self._store(self._next)
        self._database.close()

    def _open(self) -> dict[str, int] | None:
        """Lock the file and give its numbers, or None where they cannot be had."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
            return self._read()
        except (OSError, ValueError, sqlite3.Error) as error:
            kind = getattr(error, "sqlite_errorname", "")
            if kind in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                log.warning("%s is damaged and has been set aside; seq will jump", self._path)
                self._database.close()
                self._path.replace(self._path.with_suffix(".damaged"))
                self._open()
                return None
            if kind.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                return None
            cause = "another gateway is using it" if kind == "SQLITE_BUSY" else str(error)
            raise InputError(f"{self._path} cannot be used: {cause}. Mend that, or set gateway.state_dir.") from None

    def _read(self) -> dict[str, int]:
        self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
        with self._database:
            self._database.execute("BEGIN EXCLUSIVE")
            if self._database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise InputError("a newer softsense wrote it")
            self._database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._database.execute("CREATE TABLE IF NOT EXISTS sequences (sensor TEXT PRIMARY KEY, next INTEGER)")
            return dict(self._database.execute("SELECT sensor, next FROM sequences"))

    def _store(self, numbers: Mapping[str, int]) -> bool:
        try:
            with self._database:
                self._database.executemany("REPLACE INTO sequences VALUES (?, ?)", numbers.items())
        except sqlite3.Error as error:
            log.warning("%s cannot be written: %s", self._path, error)
            return False
        return True
