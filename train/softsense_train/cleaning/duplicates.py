"""Tags that repeat another tag, value for value."""

from hashlib import sha256

import numpy as np

from softsense.arrays import Floats


class DuplicateFinder:
    """Finds copies among the tags that it is shown. Of tags with the same values, the first one is the original."""

    def __init__(self) -> None:
        self._original_by_digest: dict[bytes, str] = {}

    def add(self, tag: str, values: Floats) -> str | None:
        """Remember a tag's (rows,) values. If an earlier tag had the same, give that as a cause to leave it out."""
        digest = sha256(np.ascontiguousarray(values).data).digest()
        original = self._original_by_digest.setdefault(digest, tag)
        return None if original == tag else f"is a copy of {original!r}"
