"""The error that a user can mend, and the wording that such errors share."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any

MAX_CHOICES_LISTED = 12


class InputError(ValueError):
    """Bad input or usage. The message names the file, the place, the cause and the remedy."""


def choose_from(choices: Iterable[str], instead_of: str = "") -> str:
    """Word a remedy: all the choices where they are few, else the nearest ones to what was given."""
    names = list(choices)
    if len(names) > MAX_CHOICES_LISTED:
        return f"the nearest are {_listed(get_close_matches(instead_of, names, n=5, cutoff=0))}"
    return f"choose {_listed(names)}" if names else "there are none to choose from"


def _listed(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def needs_extra(what: str, extra: str, error: ModuleNotFoundError) -> InputError:
    return InputError(
        f"{what} needs the {extra} extra ({error.name} is not installed). In the softsense folder, run: "
        f'pip install ".[{extra}]"'
    )


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise needs_extra("this", extra, error) from None
