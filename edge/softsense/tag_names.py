"""Tag names as people write them."""

import unicodedata
from collections.abc import Collection


def find_name(name: str, names: Collection[str]) -> str | None:
    """Letter case, character width and `_` for a space may differ, where that leaves no doubt."""
    if name in names:
        return name
    folded = _fold(name)
    alike = [own for own in names if _fold(own) == folded]
    return alike[0] if len(alike) == 1 else None


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("_", " ").strip()
