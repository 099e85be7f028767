"""Which eligible tags may be inputs at all, and which of the rest should be watched instead."""

from collections.abc import Mapping

import numpy as np

from softsense.sensor.spec import Input
from softsense_train.cleaning.constant_tags import NEVER_MOVES, idle_cause, is_noise, resting_range
from softsense_train.cleaning.duplicates import Copies
from softsense_train.cleaning.target_leaks import is_twin
from softsense_train.dataset.dataset import Dataset

# A tag that is absent more often than this would leave the sensor `bad` too often to be worth having.
MAX_ABSENT_SHARE = 0.3
MAX_GUARDS = 200
TWIN = "is a twin of the target"


def set_aside(dataset: Dataset) -> dict[str, str]:
    """Each eligible tag that is no candidate, with the cause."""
    recipe, causes, copies = dataset.recipe, {}, Copies()
    scored, wanted = np.isfinite(dataset.target), {*recipe.keep, *recipe.manipulated, *dataset.own_past}
    for tag in sorted(dataset.eligible, key=lambda tag: tag not in wanted):
        values = dataset.running(tag)
        copy = copies.cause(tag, values)
        idle = idle_cause(values) if np.isfinite(values).any() else None
        if (absent := 1 - np.isfinite(values[scored]).mean()) > MAX_ABSENT_SHARE:
            causes[tag] = f"has no value in {absent:.0%} of the rows"
        elif idle and (tag not in wanted or not np.nanstd(values)):
            causes[tag] = idle
        elif tag in wanted:
            continue
        elif copy:
            causes[tag] = copy
        elif is_twin(tag, values, recipe.target, dataset.present_target):
            causes[tag] = TWIN
    return causes


def guards(dataset: Dataset, left_out: Mapping[str, str], candidates: list[str]) -> tuple[Input, ...]:
    """The measured tags that never moved, or only as noise does."""
    still = [tag for tag, cause in left_out.items() if cause == NEVER_MOVES]
    still += [tag for tag in candidates if is_noise(dataset.running(tag))]
    watched = [tag for tag in dataset.tags if tag in still][:MAX_GUARDS]
    return tuple(
        Input(tag, *resting_range(dataset.running(tag)), unit=dataset.units.get(tag, ""), guard=True) for tag in watched
    )
