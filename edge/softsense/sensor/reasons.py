"""Why an estimate is less than good: one bit for each thing that can be wrong with an input."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Flags

WARMING_UP = 1
OUT_OF_RANGE = 2
GAPS = 4
HELD = 8
MISSING = 16
UNSEEN = 32
FAILED = 128  # beside one of the others: the input has been unusable for longer than it may be held

_WORDS = {MISSING: "missing", OUT_OF_RANGE: "out_of_range", HELD: "held", GAPS: "gaps", UNSEEN: "unseen_state"}


def spell_reasons(flags: Flags, tags: Sequence[str]) -> list[tuple[str, ...]]:
    """Turn (rows, inputs) flags into each row's reasons, such as `("warming_up", "held:load")`."""
    reasons: list[tuple[str, ...]] = [()] * len(flags)
    spelled: dict[bytes, tuple[str, ...]] = {}
    for row in np.flatnonzero(flags.any(axis=1)).tolist():
        key = flags[row].tobytes()
        if key not in spelled:
            warming = ["warming_up"] if any(bits & WARMING_UP for bits in key) else []
            blamed = [f"{word}:{tags[i]}" for bit, word in _WORDS.items() for i, bits in enumerate(key) if bits & bit]
            spelled[key] = (*warming, *blamed)
        reasons[row] = spelled[key]
    return reasons
