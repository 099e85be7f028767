"""Which eligible tags may be inputs at all, and which of the rest should be watched instead."""

from collections.abc import Mapping

import numpy as np

from softsense.arrays import Bools, Floats
from softsense.errors import InputError
from softsense.sensor.rows import BEFORE_ANY_STAMP
from softsense.sensor.spec import Input, Mode
from softsense.tag_names import mode_tag
from softsense_train.cleaning.constant_tags import NEVER_MOVES, idle_cause, is_noise, resting_range
from softsense_train.cleaning.duplicates import DuplicateFinder
from softsense_train.cleaning.smoothed_target import is_smoothed_target
from softsense_train.cleaning.target_leaks import is_twin
from softsense_train.dataset.dataset import Dataset

# A tag that is absent more often than this would leave the sensor `bad` too often to be worth having.
MAX_ABSENT_SHARE = 0.3
MAX_GUARDS = 200  # each is one more tag for the gateway to watch
MIN_MODE_TARGETS = 3  # Fewer values of the target show nothing of a mode.
TWIN = "looks like the target under another name"
SMOOTHED_TARGET = "is the target's own smoothed past"


def set_aside(dataset: Dataset) -> dict[str, str]:
    """Give each eligible tag that is no candidate, with the cause.

    A tag that the recipe asks for is set aside only if it is too often absent, or never changes at all.
    """
    recipe = dataset.recipe
    has_target = np.isfinite(dataset.target)
    wanted = {*recipe.keep, *recipe.forced, *dataset.own_past}
    duplicates = DuplicateFinder()
    causes = {}
    # The wanted tags come first, so that of two copies the wanted one counts as the original.
    for tag in sorted(dataset.eligible, key=lambda tag: tag not in wanted):
        values = dataset.running(tag)
        copy = duplicates.add(tag, values)
        idle = idle_cause(values) if np.isfinite(values).any() else None
        absent_share = 1 - _is_logged(dataset, tag, values)[has_target].mean()
        if absent_share > MAX_ABSENT_SHARE:
            causes[tag] = f"has no value in {absent_share:.0%} of the rows"
        elif idle and (tag not in wanted or not np.nanstd(values)):
            causes[tag] = idle
        elif tag in wanted:
            continue
        elif copy:
            causes[tag] = copy
        elif is_twin(tag, values, recipe.target, dataset.present_target):
            causes[tag] = TWIN
        elif not dataset.own_past and is_smoothed_target(tag, values, recipe.target, dataset.present_target):
            causes[tag] = SMOOTHED_TARGET
    return causes


def _is_logged(dataset: Dataset, tag: str, values: Floats) -> Bools:
    """Tell the rows in which a tag has a value, or is within a usual gap that a sensor holds it over."""
    times = dataset.rows.time
    usual_gap = dataset.described[tag].usual_gap if tag in dataset.described else 0
    logged_at = np.maximum.accumulate(np.where(np.isfinite(values), times, BEFORE_ANY_STAMP))
    is_logged: Bools = times - logged_at <= min(usual_gap, dataset.hold)
    return is_logged


def choose_guards(dataset: Dataset, left_out: Mapping[str, str], candidates: list[str]) -> tuple[Input, ...]:
    """Give the measured tags that never moved, or only as noise does. The sensor warns if one of them moves."""
    still = [tag for tag, cause in left_out.items() if cause == NEVER_MOVES]
    still += [tag for tag in candidates if is_noise(dataset.running(tag))]
    watched = [tag for tag in dataset.tags if tag in still and tag not in dataset.mode_tags][:MAX_GUARDS]
    guards = []
    for tag in watched:
        low, high = resting_range(dataset.running(tag))
        guards.append(Input(tag, low, high, unit=dataset.units.get(tag, ""), guard=True))
    return tuple(guards)


def learned_modes(dataset: Dataset, left_out: Mapping[str, str]) -> tuple[Mode, ...]:
    """Give the modes in which the target was measured. One that was too rare to be a candidate does not count."""
    has_target = np.isfinite(dataset.target)
    modes = []
    for column, words in dataset.modes.items():
        learned = []
        for word in words:
            tag = mode_tag(column, word)
            is_on = dataset.column(tag)[has_target] == 1
            is_too_rare = left_out.get(tag) == NEVER_MOVES and is_on.mean() < 0.5
            if is_on.sum() >= MIN_MODE_TARGETS and not is_too_rare:
                learned.append(word)
        if not learned:
            raise InputError(f"no mode of {column!r} has {MIN_MODE_TARGETS} values of the target; check --mode-column.")
        modes.append(Mode(column, tuple(learned)))
    return tuple(modes)
