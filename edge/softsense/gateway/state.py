"""Keeps what must survive a restart: how far each sensor's `seq` may have got, its history and its correction."""

import io
import logging
import sqlite3
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from softsense.arrays import Arrays
from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import Moment, this_moment, wall_ms
from softsense.gateway.unsaved_mark import UnsavedMark
from softsense.sinks.kinds import may_hold_unsent_estimates
from softsense.storage import BackgroundWriter, is_damage, open_database, set_aside

log = logging.getLogger(__name__)

FILE = "state.db"
FORMAT_VERSION = 1
# In `histories`, `model` is the correction key and `settings` the history key. `time` is what the sensor's clock read
# at the `Moment` in the next four columns. The trigger keeps each sensor's four newest models, for a rollback.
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
SEQ_RESERVE = 1_000_000


@dataclass(frozen=True, kw_only=True)
class SavedHistory:
    """All that one sensor knew, with one model, when it was saved."""

    sensor: str
    correction_key: str  # The correction applies only to a sensor that has the same key.
    history_key: str  # For the rest to apply, this key must be the same too.
    clock_lead: float | None  # the sensor's clock less the monotonic one, in ms; None if the downtime is not certain
    state: Mapping[str, Arrays]  # the arrays of each part of the sensor

    @property
    def key(self) -> tuple[str, str]:
        return self.sensor, self.correction_key


class State:
    """The state file. It gives estimates numbers that no earlier run has used, and it stores histories.

    Only opening, `reserve_seqs` and `close` wait for the disk. What cannot be written waits for `retry`.
    """

    def __init__(self, folder: Path, sensors: Iterable[str]) -> None:
        self._path = folder / FILE
        self._database: sqlite3.Connection | None = None
        self._writer = BackgroundWriter("state", self._store_waiting)
        self._unsaved: dict[tuple[str, str], tuple[SavedHistory, Moment]] = {}
        self.histories: dict[tuple[str, str], SavedHistory] = {}  # of the models that are not running, by `key`
        self.problem: str | None = None  # why the file is behind, while it is
        self._mark = UnsavedMark(folder)
        self.may_have_lost = self._mark.was_left()  # whether the last run may have known more than `histories` holds
        self._stored_seqs = self._load()  # None if the record of earlier numbers is lost
        if not self._stored_seqs and may_hold_unsent_estimates(folder):
            self._stored_seqs = None
        self._next_seqs: dict[str, int] = {}
        self._reserved_seqs: dict[str, int] = {}
        self.reserve_seqs(sensors)
        # If this run cannot write, the last one may not have been able to either.
        self.may_have_lost |= self.problem is not None
        self._mark.write(is_set=self.may_have_lost)

    def reserve_seqs(self, sensors: Iterable[str]) -> None:
        """Reserve numbers for those sensors that have none yet. Call this before a sensor's first estimate."""
        first_seqs = {sensor: self._first_seq(sensor) for sensor in sensors if sensor not in self._next_seqs}
        if not first_seqs:
            return
        reserved = {sensor: seq + SEQ_RESERVE for sensor, seq in first_seqs.items()}
        stored = self._writer.submit(self._store, reserved).result()
        if not stored:  # The next run will not know of these numbers, so they too must come from the clock.
            first_seqs = {sensor: max(seq, int(wall_ms())) for sensor, seq in reserved.items()}
        self._reserved_seqs |= reserved
        self._next_seqs |= first_seqs

    def take_seq(self, sensor: str) -> int:
        """Give a sensor's next number. Once half of its reserve is used, more is reserved in the background."""
        seq = self._next_seqs[sensor]
        self._next_seqs[sensor] = seq + 1
        if seq + SEQ_RESERVE // 2 > self._reserved_seqs[sensor]:
            self._reserved_seqs[sensor] = seq + SEQ_RESERVE
            self._writer.submit(self._store, {sensor: seq + SEQ_RESERVE})
        return seq

    def save(self, histories: Sequence[SavedHistory]) -> None:
        """Store histories in the background. Only the newest of each waits, so none pile up behind a slow disk."""
        now = this_moment()
        self._unsaved |= {history.key: (history, now) for history in histories}
        self._writer.request_write()

    def retry(self) -> None:
        """Try again, in the background, to write what could not be written."""
        if self.problem:
            self._writer.request_write()

    def retire(self, histories: Sequence[SavedHistory]) -> None:
        """Save the histories of models that have stopped running, and keep them at hand for a rollback."""
        self.histories |= {history.key: history for history in histories}
        self.save(histories)

    def take_history(self, sensor: str, correction_key: str) -> SavedHistory | None:
        return self.histories.pop((sensor, correction_key), None)

    def newest_part(self, sensor: str, part: str) -> Arrays | None:
        """Give one part of a sensor's state as it was last saved, with whichever model. Call this before taking any."""
        for history in reversed(self.histories.values()):
            if history.sensor == sensor and part in history.state:
                return history.state[part]
        return None

    def close(self) -> None:
        """Finish writing, and give back the reserved numbers that were not used."""
        self._writer.shutdown()
        if self.problem:
            self._store_waiting()
        self._store(self._next_seqs)
        self._close_database()
        self._mark.close()

    def _first_seq(self, sensor: str) -> int:
        if self._stored_seqs is None:
            return int(wall_ms())  # With the record lost, the clock is the one number known to be beyond any count.
        return self._stored_seqs.get(sensor, 0)

    def _load(self) -> dict[str, int] | None:
        """Lock the file and read its histories. Give each sensor's next number, or None if those cannot be had."""
        try:
            self._database = open_database(self._path, FORMAT_VERSION, SCHEMA)
            now = this_moment()
            for row in self._database.execute("SELECT * FROM histories ORDER BY rowid"):
                history = _history_from_row(row, now)
                if history.state:
                    self.histories[history.key] = history
                else:
                    log.warning("what %s holds of %s is damaged", self._path, history.sensor)
                    self.may_have_lost = True
            return dict(self._database.execute("SELECT sensor, next FROM sequences"))
        except sqlite3.Error as error:
            log.warning("%s cannot be read: %s", self._path, error)
            self.may_have_lost = True
            self._close_database()
            if is_damage(error):
                set_aside(self._path)
                self._load()  # This makes and locks a new file.
            return None

    def _store_waiting(self) -> None:
        # The scan loop may add more meanwhile, so the entries are taken out one by one.
        unsaved = {key: self._unsaved.pop(key) for key in list(self._unsaved)}
        rows = [_row_from_history(history, saved_at) for history, saved_at in unsaved.values()]
        if not self._store(dict(self._reserved_seqs), rows):
            for key, entry in unsaved.items():
                self._unsaved.setdefault(key, entry)  # A newer one may have come.
            return
        if self.problem:
            log.info("%s can be written again, and is up to date", self._path)
            self.problem = None
            self._mark.close()  # The folder may be a new one.
        if rows:
            self._mark.write(is_set=False)

    def _store(self, seqs: Mapping[str, int], history_rows: Sequence[Sequence[Any]] = ()) -> bool:
        """Add or replace rows in one transaction, and tell whether that worked."""
        try:
            # A file that was opened read-only stays so, and one that was deleted takes writes without complaint.
            if self.problem or not self._path.exists():
                self._close_database()
            if self._database is None:
                self._database = open_database(self._path, FORMAT_VERSION, SCHEMA)
            with self._database:
                self._database.executemany("REPLACE INTO sequences VALUES (?, ?)", seqs.items())
                self._database.executemany("REPLACE INTO histories VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", history_rows)
        except (sqlite3.Error, InputError, OSError) as error:
            self._note_failure(error)
            return False
        return True

    def _note_failure(self, error: Exception) -> None:
        if not self.problem:
            log.warning("%s cannot be written, and the gateway will keep trying: %s", self._path, error)
        self.problem = (
            f"{self._path} cannot be written ({str(error).rstrip('.')}), so a restart would lose what the sensor has "
            "learned. Free some space, or make the folder writable."
        )
        self._mark.write(is_set=True)

    def _close_database(self) -> None:
        if self._database:
            self._database.close()
        self._database = None


def _row_from_history(history: SavedHistory, saved_at: Moment) -> tuple[Any, ...]:
    sensor_time = None if history.clock_lead is None else history.clock_lead + saved_at.monotonic
    return (*history.key, history.history_key, sensor_time, *astuple(saved_at), _pack(history.state))


def _history_from_row(row: Sequence[Any], now: Moment) -> SavedHistory:
    """Read a row of `histories`. The sensor's clock is taken to have run on while the gateway was down."""
    sensor, correction_key, history_key, sensor_time, *saved_at, packed = row
    clock_lead = None
    if sensor_time is not None:
        downtime = Moment(*saved_at).age(now)
        if downtime is not None:
            clock_lead = sensor_time + downtime - now.monotonic
    return SavedHistory(
        sensor=sensor,
        correction_key=correction_key,
        history_key=history_key,
        clock_lead=clock_lead,
        state=_unpack(packed),
    )


def _pack(state: Mapping[str, Arrays]) -> bytes:
    """Make an .npz file, in which each array has the name `part/name`."""
    named_arrays: dict[str, Any] = {}
    for part, arrays in state.items():
        for name, array in arrays.items():
            named_arrays[f"{part}/{name}"] = array
    buffer = io.BytesIO()
    np.savez(buffer, **named_arrays)
    return buffer.getvalue()


def _unpack(content: bytes) -> Mapping[str, Arrays]:
    """Undo `_pack`. Content that is damaged gives no parts."""
    state: dict[str, dict[str, Any]] = defaultdict(dict)
    try:
        for key, array in np.load(io.BytesIO(content)).items():
            part, name = key.split("/")
            state[part][name] = array
    except (zipfile.BadZipFile, ValueError, EOFError):
        return {}
    return state
