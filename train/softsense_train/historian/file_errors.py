"""Errors that arise while a file is read get the file's name here, so that the readers need not know it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from softsense.errors import InputError


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Put the path before the message of an `InputError` or `OSError` that is raised inside, and a full stop after."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None
