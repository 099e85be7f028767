"""Bringing the corrector's state that an earlier release saved to the form that this one reads."""

import numpy as np

from softsense.arrays import Arrays
from softsense.sensor.correction.estimate_log import entry_type
from softsense.sensor.familiarity import NO_NOVELTY
from softsense.sensor.rows import BEFORE_ANY_STAMP


def from_version_1(state: Arrays, half_interval: float, horizon: int) -> Arrays:
    """Version 1 logged no interval with an estimate, and kept no evidence but the misses of the newest lab results."""
    old_entries = state["past_entries"]
    entries = np.empty(len(old_entries), entry_type(old_entries["terms"].shape[1]))
    for name in ("raw", "change", "terms"):
        entries[name] = old_entries[name]
    entries["half_interval"] = half_interval
    entries["novelty"] = NO_NOVELTY
    entries["is_sound"] = True  # It logged the others as NaN.

    just_outside = 1.01
    lab_witnesses = [
        (sampled - horizon, missed * just_outside * half_interval, missed * just_outside, True, *NO_NOVELTY)
        for sampled, missed in state["lab_misses"].tolist()
    ]
    time, scale, z, bias, references, outlier, _, agreed_since, _ = state["settled"]
    return {
        **state,
        "final": np.array([time, scale, z, bias, references, outlier, agreed_since]),
        "past_entries": entries,
        "lab_witnesses": np.array(lab_witnesses, float),
        "analyser_witnesses": np.empty(0),
        "agreed_before": np.array(BEFORE_ANY_STAMP),
        "recent_readings": np.empty(0),
        "stuck_at": np.zeros(2),
    }
