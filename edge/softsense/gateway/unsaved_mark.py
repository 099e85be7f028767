"""Leaves word for the next run that this one knew more than it could save."""

import os
from contextlib import suppress
from pathlib import Path

FILE = "state.saved"


class UnsavedMark:
    """A file that is kept open, and is emptied while the state file is behind.

    Emptying an open file needs no space and no permission, so it works in most cases in which saving does not.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE
        self._descriptor: int | None = None
        self._is_set: bool | None = None  # None until this run has written the file

    def was_left(self) -> bool:
        try:
            return self._path.stat().st_size == 0
        except OSError:
            return False

    def write(self, *, is_set: bool) -> None:
        if is_set == self._is_set:
            return
        with suppress(OSError):  # The state file fails in the same way, and that is reported.
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o644)
            os.ftruncate(self._descriptor, 0 if is_set else 1)
            os.fsync(self._descriptor)
            self._is_set = is_set

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None
        self._is_set = None
