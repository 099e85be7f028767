"""Opening the gateway's SQLite files: locked to one process, versioned, and set aside when damaged."""

import logging
import sqlite3
from pathlib import Path

from softsense.errors import InputError

log = logging.getLogger(__name__)


def open_database(path: Path, version: int, schema: str, exclusive: bool = True) -> sqlite3.Connection:
    """Raises `sqlite3.Error` for a damaged file or a full disk, and `InputError` for what a person must mend."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path, timeout=1, check_same_thread=False)
    except (OSError, ValueError, sqlite3.Error) as error:
        raise _unusable(path, str(error)) from None
    try:
        database.execute(f"PRAGMA locking_mode = {'EXCLUSIVE' if exclusive else 'NORMAL'}")
        database.executescript("BEGIN EXCLUSIVE; COMMIT")
        found = database.execute("PRAGMA user_version").fetchone()[0]
        if found > version:
            raise _unusable(path, "a newer softsense wrote it")
        if found < version:
            database.executescript(f"BEGIN; {schema}; PRAGMA user_version = {version}; COMMIT")
    except Exception as error:
        database.close()
        kind = getattr(error, "sqlite_errorname", "")
        if kind.startswith(("SQLITE_BUSY", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
            raise _unusable(path, "another gateway is using it" if "BUSY" in kind else str(error)) from None
        raise
    return database


def is_damage(error: Exception) -> bool:
    return str(getattr(error, "sqlite_errorname", "")).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def set_aside(path: Path) -> None:
    """Close the file first."""
    log.warning("%s is damaged, and has been set aside as %s", path, path.with_suffix(".damaged").name)
    path.replace(path.with_suffix(".damaged"))
    path.with_name(f"{path.name}-wal").unlink(missing_ok=True)


def _unusable(path: Path, cause: str) -> InputError:
    return InputError(f"{path} cannot be used: {cause}. Mend that, or set gateway.state_dir.")
