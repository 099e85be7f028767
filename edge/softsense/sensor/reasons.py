"""Why an estimate is less than good. Each thing that can be wrong is one bit, and has one word in the manual.

An input flag belongs to one tag in one row. A sensor flag belongs to the row as a whole. Saved state holds the input
flags, so their bits must not change.
"""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Bools, Flags

# Input flags
WARMING_UP = 1 << 0
OUT_OF_RANGE = 1 << 1
GAPS = 1 << 2
HELD = 1 << 3
MISSING = 1 << 4
UNSEEN_STATE = 1 << 5
SPIKE = 1 << 6
FROZEN = 1 << 7
UNUSUAL = 1 << 8
SUBSTITUTED = 1 << 9
STEP = 1 << 10
DRIFTING = 1 << 11
# This comes beside one of the others: the input has been unusable for longer than it may be held. It is the highest
# bit, so `flags >= FAILED` tests for it.
FAILED = 1 << 15
# An estimate with one of these says more about a failed input than about the model, so nothing is learned from it.
UNSOUND = WARMING_UP | HELD | MISSING | SPIKE | FROZEN | SUBSTITUTED

# Sensor flags
NOT_RUNNING = 1 << 0
NO_SKILL = 1 << 1
MODEL_FAILED = 1 << 2
DRIFT = 1 << 3
REFERENCE_DISAGREES = 1 << 4
REFERENCE_OVERDUE = 1 << 5
REFERENCE_STUCK = 1 << 6
UNFAMILIAR = 1 << 7
WIDE_INTERVAL = 1 << 8

# The words, in the order in which an estimate lists them.
_INPUT_WORDS = {
    MISSING: "missing",
    OUT_OF_RANGE: "out_of_range",
    FROZEN: "frozen",
    SPIKE: "spike",
    STEP: "step",
    UNUSUAL: "unusual",
    DRIFTING: "drifting",
    SUBSTITUTED: "substituted",
    HELD: "held",
    GAPS: "gaps",
    UNSEEN_STATE: "unseen_state",
}
_SENSOR_WORDS = {
    NO_SKILL: "no_skill",
    MODEL_FAILED: "model_failed",
    UNFAMILIAR: "unfamiliar",
    DRIFT: "drift",
    REFERENCE_DISAGREES: "reference_disagrees",
    REFERENCE_OVERDUE: "reference_overdue",
    REFERENCE_STUCK: "reference_stuck",
    WIDE_INTERVAL: "wide_interval",
}


def flag_where(condition: Bools, flag: int) -> Flags:
    """Give an array of the condition's shape, with `flag` where it holds and no flag elsewhere."""
    return condition * np.uint16(flag)


def spell_reasons(input_flags: Flags, sensor_flags: Flags, tags: Sequence[str]) -> list[tuple[str, ...]]:
    """Turn (rows, tags) and (rows,) flags into each row's reasons, such as `("warming_up", "held:load")`."""
    if not (np.count_nonzero(input_flags) or np.count_nonzero(sensor_flags)):
        return [()] * len(sensor_flags)
    if len(sensor_flags) == 1:
        return [_spell_row(input_flags[0].tolist(), sensor_flags.item(), tags)]

    # Flags come in long runs, and few patterns occur at all, so each pattern is spelled once.
    flags = np.column_stack((input_flags, sensor_flags))
    run_starts = np.flatnonzero(np.append(True, (flags[1:] != flags[:-1]).any(axis=1)))
    run_lengths = np.diff(run_starts, append=len(flags)).tolist()
    spelled: dict[bytes, tuple[str, ...]] = {}
    reasons: list[tuple[str, ...]] = []
    for row, length in zip(flags[run_starts], run_lengths, strict=True):
        pattern = row.tobytes()
        if pattern not in spelled:
            spelled[pattern] = _spell_row(row[:-1].tolist(), int(row[-1]), tags)
        reasons += [spelled[pattern]] * length
    return reasons


def _spell_row(input_flags: list[int], sensor_flags: int, tags: Sequence[str]) -> tuple[str, ...]:
    if sensor_flags & NOT_RUNNING:
        return ("not_running",)
    flagged = [(tag, flags) for tag, flags in zip(tags, input_flags, strict=True) if flags]
    words = []
    if any(flags & WARMING_UP for _, flags in flagged):
        words.append("warming_up")
    for flag, word in _INPUT_WORDS.items():
        words += [f"{word}:{tag}" for tag, flags in flagged if flags & flag]
    words += [word for flag, word in _SENSOR_WORDS.items() if sensor_flags & flag]
    return tuple(dict.fromkeys(words))  # A tag has two columns if `running_when` names an input.
