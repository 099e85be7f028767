"""Writing a file so that a failure leaves the old one unharmed."""

import csv
import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from softsense.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is complete."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Close it, or name another place.") from None
    finally:
        if partial.exists():
            partial.unlink()


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Raise `InputError` if another process is inside this block for the same path. A killed one holds no lock."""
    lock_path = path.with_name(f".{path.name}.lock")
    with ExitStack() as held:
        try:
            _lock(lock_path, held)
        except (BlockingIOError, FileExistsError):
            raise InputError(f"another command is changing {path}; nothing was changed. Try again after it.") from None
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}.") from None
        yield


def _lock(path: Path, held: ExitStack) -> None:
    if sys.platform == "win32":  # Windows deletes a temporary file when its process ends.
        held.callback(os.close, os.open(path, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY))
    else:
        import fcntl

        descriptor = os.open(path, os.O_CREAT | os.O_RDONLY, 0o644)
        held.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.fstat(descriptor).st_nlink:  # Its last holder deleted it after it was opened here.
            raise BlockingIOError
        held.callback(path.unlink, missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_lines(path: Path, lines: Iterable[Sequence[object]]) -> int:
    """Write a CSV file whose first line is the header, and return the number of lines below the header."""
    written = 0
    with replacing(path) as file:
        # The byte order mark tells a spreadsheet that the file is UTF-8.
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")
        writer = csv.writer(text)
        for line in lines:
            writer.writerow(line)
            written += 1
        text.detach()  # `replacing` still has to sync and close the file
    return written - 1
