"""The error that a user can fix, and the wording that such errors share."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

MAX_CHOICES_LISTED = 12  # a longer list is not read, so the message then gives only the nearest names
NEAREST_CHOICES = 5


class InputError(ValueError):
    """Bad input or usage. The message names the file, the place, the cause and the remedy."""


def choose_from(choices: Iterable[str], instead_of: str = "") -> str:
    """Word a remedy: all the choices where they are few, else the nearest ones to what was given."""
    names = list(choices)
    if len(names) > MAX_CHOICES_LISTED:
        from difflib import get_close_matches  # A gateway that runs well never needs it in memory.

        nearest = get_close_matches(instead_of, names, n=NEAREST_CHOICES, cutoff=0)
        return f"the nearest are {_join_with_or(nearest)}"
    return f"choose {_join_with_or(names)}" if names else "there are none to choose from"


def _join_with_or(names: list[str]) -> str:
    """Join one or more names like "a, b or c"."""
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def needs_extra(what: str, extra: str, error: ModuleNotFoundError) -> InputError:
    """Make the error that tells the user which optional extra to install."""
    return InputError(
        f"{what} needs the {extra} extra ({error.name} is not installed). In the softsense folder, run: "
        f'pip install ".[{extra}]"'
    )


def import_extra(module: str, extra: str) -> Any:
    """Import a module that needs an optional extra, or raise an `InputError` that names the extra."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise needs_extra("this", extra, error) from None
