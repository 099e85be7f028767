"""Matching tag names that people have written in slightly different ways."""

import unicodedata
from collections.abc import Collection


def find_name(name: str, names: Collection[str]) -> str | None:
    """Find `name` among `names`, or return None.

    Letter case, character width and `_` for a space may differ, as long as only one of the names then matches.
    """
    if name in names:
        return name
    wanted = _normalise(name)
    alike = [candidate for candidate in names if _normalise(candidate) == wanted]
    return alike[0] if len(alike) == 1 else None


def _normalise(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("_", " ").strip()
