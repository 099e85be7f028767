"""Why an estimate is less than good: one bit for each thing that can be wrong with an input, or with the whole."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Flags

# Of an input:
WARMING_UP, OUT_OF_RANGE, GAPS, HELD, MISSING, UNSEEN, SPIKE, FROZEN, UNUSUAL, SUBSTITUTED = (1 << i for i in range(10))
FAILED = 1 << 15  # beside one of the others: the input has been unusable for longer than it may be held
# An estimate with one of these says more about a failed input than about the model, so nothing is learned from it.
UNSOUND = WARMING_UP | HELD | MISSING | SPIKE | FROZEN | SUBSTITUTED
# Of the whole:
NOT_RUNNING, NO_SKILL, MODEL_FAILED, DRIFT, DISPUTED, OVERDUE = (1 << i for i in range(6))

_OF_INPUTS = {
    MISSING: "missing",
    OUT_OF_RANGE: "out_of_range",
    FROZEN: "frozen",
    SPIKE: "spike",
    UNUSUAL: "unusual",
    SUBSTITUTED: "substituted",
    HELD: "held",
    GAPS: "gaps",
    UNSEEN: "unseen_state",
}
_OF_WHOLE = {
    NO_SKILL: "no_skill",
    MODEL_FAILED: "model_failed",
    DRIFT: "drift",
    DISPUTED: "reference_disagrees",
    OVERDUE: "reference_overdue",
}


def spell_reasons(flags: Flags, whole: Flags, tags: Sequence[str]) -> list[tuple[str, ...]]:
    """Turn (rows, tags) and (rows,) flags into each row's reasons, such as `("warming_up", "held:load")`."""
    if not (np.count_nonzero(flags) or np.count_nonzero(whole)):
        return [()] * len(whole)
    if len(whole) == 1:
        return [_spell(flags[0].tolist(), whole.item(), tags)]
    joined = np.column_stack((flags, whole))
    starts = np.flatnonzero(np.append(True, (joined[1:] != joined[:-1]).any(axis=1)))
    spelled: dict[bytes, tuple[str, ...]] = {}
    reasons: list[tuple[str, ...]] = []
    for row, count in zip(joined[starts], np.diff(starts, append=len(joined)).tolist(), strict=True):
        if (key := row.tobytes()) not in spelled:
            spelled[key] = _spell(row[:-1].tolist(), int(row[-1]), tags)
        reasons += [spelled[key]] * count
    return reasons


def _spell(flags: list[int], whole: int, tags: Sequence[str]) -> tuple[str, ...]:
    if whole & NOT_RUNNING:
        return ("not_running",)
    flagged = [(tag, bits) for tag, bits in zip(tags, flags, strict=True) if bits]
    warming = ["warming_up"] if any(bits & WARMING_UP for _, bits in flagged) else []
    blamed = dict.fromkeys(f"{word}:{tag}" for bit, word in _OF_INPUTS.items() for tag, bits in flagged if bits & bit)
    return (*warming, *blamed, *(word for bit, word in _OF_WHOLE.items() if whole & bit))
