"""What must survive a restart: how far each sensor's `seq` may have got, its history and its correction."""

import io
import logging
import sqlite3
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from softsense.arrays import Arrays
from softsense.gateway.clock.scan_clock import Moment, this_moment, wall_ms
from softsense.storage import is_damage, open_database, set_aside

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
SCHEMA = """
CREATE TABLE sequences (sensor TEXT PRIMARY KEY, next INTEGER);
CREATE TABLE histories (
    sensor TEXT, model TEXT, settings TEXT, time REAL, boot TEXT, steady REAL, wall REAL, synchronised INTEGER,
    arrays BLOB, UNIQUE (sensor, model)
);
CREATE TRIGGER newest_models AFTER INSERT ON histories BEGIN
    DELETE FROM histories WHERE rowid IN
        (SELECT rowid FROM histories WHERE sensor = NEW.sensor ORDER BY rowid DESC LIMIT -1 OFFSET 4);
END"""
# Numbers are reserved on disk this far ahead, so a crash skips some but the SD card is hardly ever written.
RESERVE = 1_000_000


@dataclass(frozen=True)
class SavedHistory:
    sensor: str
    model: str  # whatever must be the same for its correction to apply
    settings: str  # and for the rest
    time: float | None  # the sensor's own clock less the steady one, in ms; None where the downtime is not certain
    state: Mapping[str, Arrays]


class State:
    """Gives estimates numbers that no earlier run has used. Only opening and closing wait for the disk."""

    def __init__(self, folder: Path, sensors: Iterable[str]) -> None:
        self._path, self._writer = folder / "state.db", ThreadPoolExecutor(1, "state")
        self._database: sqlite3.Connection | None = None
        self._saving: Future[bool] | None = None
        self._unsaved: dict[tuple[str, str], tuple[SavedHistory, Moment]] = {}
        self.histories: dict[tuple[str, str], SavedHistory] = {}  # by sensor and model, for those not running
        stored = self._read()
        if not stored and any(folder.glob("spool*.db")):
            stored = None
        self._stored, self._next, self._reserved = stored, dict[str, int](), dict[str, int]()
        self.reserve(sensors)

    def reserve(self, sensors: Iterable[str]) -> None:
        """Before a sensor's first estimate. This waits for the disk."""
        # With the record lost, the clock is the one number known to be beyond any count.
        stored, new = self._stored, [name for name in sensors if name not in self._next]
        first = {name: int(wall_ms()) if stored is None else stored.get(name, 0) for name in new}
        reserved = {name: number + RESERVE for name, number in first.items()}
        if new and not self._writer.submit(self._store, "sequences", list(reserved.items())).result():
            first = {name: max(number + RESERVE, int(wall_ms())) for name, number in first.items()}
        self._reserved |= reserved
        self._next |= first

    def take(self, sensor: str) -> int:
        number = self._next[sensor]
        self._next[sensor] = number + 1
        if number + RESERVE // 2 > self._reserved[sensor]:
            self._reserved[sensor] = number + RESERVE
            self._writer.submit(self._store, "sequences", [(sensor, number + RESERVE)])
        return number

    def save(self, histories: Sequence[SavedHistory]) -> None:
        """Only the newest of each waits, so none pile up behind a slow disk."""
        now = this_moment()
        self._unsaved |= {(own.sensor, own.model): (own, now) for own in histories}
        if self._saving is None or self._saving.done() or self._saving.running():
            self._saving = self._writer.submit(self._store_histories)

    def close(self) -> None:
        self._writer.shutdown()
        self._store("sequences", list(self._next.items()))
        if self._database:
            self._database.close()

    def _read(self) -> dict[str, int] | None:
        """Lock the file and give its numbers, or None where they cannot be had."""
        try:
            self._database, now = open_database(self._path, FORMAT_VERSION, SCHEMA), this_moment()
            for sensor, model, settings, time, *moment, arrays in self._database.execute("SELECT * FROM histories"):
                if state := _unpack(arrays):
                    lead = (
                        None if time is None or (age := Moment(*moment).age(now)) is None else time + age - now.steady
                    )
                    self.histories[sensor, model] = SavedHistory(sensor, model, settings, lead, state)
            return dict(self._database.execute("SELECT sensor, next FROM sequences"))
        except sqlite3.Error as error:
            if self._database:
                self._database.close()
            self._database = None
            if is_damage(error):
                set_aside(self._path)
                self._read()
            return None

    def _store_histories(self) -> bool:
        rows = []
        for own, now in [self._unsaved.pop(key) for key in list(self._unsaved)]:
            time = None if own.time is None else own.time + now.steady
            rows.append((own.sensor, own.model, own.settings, time, *astuple(now), _pack(own.state)))
        return self._store("histories", rows)

    def _store(self, table: str, rows: Sequence[Sequence[Any]]) -> bool:
        if not rows:
            return True
        try:
            with self._database or open_database(self._path, FORMAT_VERSION, SCHEMA) as self._database:
                self._database.executemany(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        except sqlite3.Error as error:
            log.warning("%s cannot be written: %s", self._path, error)
            return False
        return True


def _pack(state: Mapping[str, Arrays]) -> bytes:
    arrays: dict[str, Any] = {f"{part}/{name}": array for part, own in state.items() for name, array in own.items()}
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def _unpack(content: bytes) -> Mapping[str, Arrays]:
    state: dict[str, dict[str, Any]] = defaultdict(dict)
    try:
        for key, array in np.load(io.BytesIO(content)).items():
            part, name = key.split("/")
            state[part][name] = array
    except (zipfile.BadZipFile, ValueError, EOFError):
        return {}
    return state
