"""Matching tag names that people have written in slightly different ways."""

import unicodedata
from collections.abc import Collection


def find_name(name: str, names: Collection[str]) -> str | None:
    """Find `name` among `names`, or return None.

    Letter case, character width and `_` for a space may differ, as long as only one of the names then matches.
    """
    if name in names:
        return name
    wanted = normalise_name(name)
    alike = [candidate for candidate in names if normalise_name(candidate) == wanted]
    return alike[0] if len(alike) == 1 else None


def mode_tag(column: str, word: str) -> str:
    """Name the tag that is 1 while a column of operating modes holds this word, and otherwise 0."""
    return f"{column}={word}"


def mode_word(tag: str, column: str) -> str | None:
    """Give the word if `tag` is one of that column's mode tags."""
    prefix = mode_tag(column, "")
    return tag.removeprefix(prefix) if tag.startswith(prefix) else None


def normalise_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("_", " ").strip()
