"""Writing a file so that a failure leaves the old one whole."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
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


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_lines(path: Path, lines: Iterable[Sequence[object]]) -> int:
    """Give how many there were below the first. The mark at the start tells a spreadsheet that it is UTF-8."""
    count = -1
    with replacing(path) as file:
        writer = csv.writer(text := io.TextIOWrapper(file, "utf-8-sig", newline=""))
        for count, line in enumerate(lines):  # noqa: B007
            writer.writerow(line)
        text.detach()
    return count
