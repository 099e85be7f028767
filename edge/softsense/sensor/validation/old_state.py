"""Bringing the validator's state that an earlier release saved to the form that this one reads."""

import numpy as np

from softsense.arrays import Arrays
from softsense.sensor.validation.recent_values import RECENT_ROWS


def from_version_1(state: Arrays, period: int) -> Arrays:
    """Version 1 kept three rows of each tag's past, and knew nothing of steps or slow drift."""
    older_row, _, last_values = state["habit_rows"]
    recent_values = np.full((RECENT_ROWS, len(last_values)), np.nan)
    recent_values[-2:] = older_row, last_values
    return {
        **state,
        "recent_values": recent_values,
        "moved_at": state["habit_time"] - period * state["habit_run"],
        "allowed_run": np.zeros_like(state["habit_run"]),
        "steps": np.empty(0),
        "smoothed_scores": np.zeros(len(state.get("lost", ()))),
    }
