"""Tags that repeat another tag, value for value."""

from hashlib import sha256

import numpy as np

from softsense.arrays import Floats


class Copies:
    """Of tags with the same values, the first one shown is the original."""

    def __init__(self) -> None:
        self._first_with: dict[bytes, str] = {}

    def cause(self, tag: str, values: Floats) -> str | None:
        original = self._first_with.setdefault(sha256(np.ascontiguousarray(values).data).digest(), tag)
        return None if original == tag else f"is a copy of {original!r}"
