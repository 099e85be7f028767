"""Finding where the plant was stopped, in a history whose engineer has not said."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_propagation

from softsense.arrays import Bools, Floats

RUNNING_QUANTILE = 0.8  # A tag's running level; so the plant may be stopped for most of the history.
OFF_SHARE = 0.25  # of that level; no plant turns down this far
LOW_SHARE = 0.5
MAX_LOW_ROWS = 0.1  # A tag that spends more of its time between those two shares often runs low, and shows no stop.
MIN_OFF_TAGS = 2  # One tag alone may be a failed instrument.
MIN_OFF_TAGS_SHARE = 0.3  # Fewer may be one standby pump's.
MIN_STOPPED_ROWS = 3
RAMP_QUANTILE = 0.05  # A stop includes the way down and up, until the tags are back above this in their running range.
TARGET_TAIL = 0.01


@dataclass(frozen=True)
class Stops:
    rows: Bools
    tag: str  # the one that shows them best
    threshold: float  # It is above this while the plant runs.


def find_stops(columns: Mapping[str, Floats], target: Floats | None) -> Stops | None:
    """A stop is where many tags fall to near zero together, and any target is absent or unlike any running one."""
    levels = {tag: level for tag, values in columns.items() if (level := _running_level(values))}
    if not levels:
        return None
    is_off = {tag: columns[tag] < OFF_SHARE * level for tag, level in levels.items()}
    stopped = np.sum(list(is_off.values()), axis=0) >= max(MIN_OFF_TAGS, MIN_OFF_TAGS_SHARE * len(levels))
    if stopped.sum() < MIN_STOPPED_ROWS or (target is not None and _target_goes_on(target, stopped)):
        return None
    tag = min(is_off, key=lambda tag: np.count_nonzero(is_off[tag] != stopped))
    values = columns[tag]
    is_ramp = ~(values >= np.nanquantile(values[~stopped & ~is_off[tag]], RAMP_QUANTILE))
    return Stops(binary_propagation(stopped, mask=stopped | is_ramp), tag, float(f"{LOW_SHARE * levels[tag]:.2g}"))


def _running_level(values: Floats) -> float:
    """Give a tag's usual level, or 0 if it is not one that stays well above zero while the plant runs."""
    known = values[np.isfinite(values)]
    if not len(known):
        return 0.0
    level = float(np.quantile(known, RUNNING_QUANTILE))
    is_low = (known >= OFF_SHARE * level) & (known < LOW_SHARE * level)
    is_well_below_zero = known < -OFF_SHARE * level
    return level if level > 0 and np.mean(is_low | is_well_below_zero) <= MAX_LOW_ROWS else 0.0


def _target_goes_on(target: Floats, stopped: Bools) -> bool:
    """Tell whether the target is measured as usual in these rows. They are then a mode of the plant, to be learned."""
    running = target[~stopped & np.isfinite(target)]
    if not len(running):
        return True
    low, high = np.quantile(running, [TARGET_TAIL, 1 - TARGET_TAIL])
    is_usual = (target >= low) & (target <= high)
    return bool(is_usual[stopped].mean() > is_usual[~stopped].mean() / 2)
