"""From every eligible tag to a few inputs with their dead times and windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from softsense.errors import InputError
from softsense.sensor.spec import Feature, Input, Member, Mode
from softsense_train.dataset.dataset import Dataset
from softsense_train.selection.candidates import choose_guards, learned_modes, set_aside
from softsense_train.selection.dead_times import DeadTime
from softsense_train.selection.dose_windows import with_dose_windows
from softsense_train.selection.selector import InputSelector
from softsense_train.selection.windows import window_features

# The consecutive rows that a sequential family sees of each input, unless the recipe gives `steps`.
MIN_STEPS = 8
MAX_STEPS = 48
MAX_LISTED_CAUSES = 5  # in the error that says why no tag is left


@dataclass(frozen=True)
class Selection:
    """The inputs that were chosen, and what was learned about the other tags on the way."""

    tags: tuple[str, ...]  # the chosen inputs, in the dataset's order
    ranked: tuple[str, ...]  # the best candidates, best first
    reach: int  # the rows that a tag's windows span from its dead time on
    dead_times: Mapping[str, DeadTime]  # of every candidate
    left_out: Mapping[str, str]  # each eligible tag that was no candidate, with the cause
    guards: tuple[Input, ...] = ()  # with their ranges from when the inputs were chosen; a refit must not widen them
    extra_features: tuple[Feature, ...] = ()  # the further features that the members of `auto` use
    modes: tuple[Mode, ...] = ()  # those that the choice of inputs could allow for; a refit must not add to them

    def top(self, count: int, dataset: Dataset) -> "Selection":
        """Give the same selection with the first `count` of the ranking as the inputs. Required tags always stay."""
        return replace(self, tags=_in_dataset_order(dataset, self.ranked[: max(count, len(dataset.required))]))

    def inputs(self, dataset: Dataset, members: Sequence[Member]) -> tuple[Input, ...]:
        """Describe the inputs that the members use, with their dead times, and then the guards."""
        tags = _in_dataset_order(dataset, [feature.tag for member in members for feature in member.features])
        inputs = []
        for entry in dataset.inputs(tags):
            if entry.tag in tags:
                inputs.append(_with_dead_time(entry, self.dead_times[entry.tag], dataset.grid.period))
            else:  # it only stands behind a derived tag
                inputs.append(entry)
        used = {entry.tag for entry in inputs}
        mode_guards = [Input(mode.tag, 0.0, 0.0, guard=True) for mode in self.modes]
        return (*inputs, *(guard for guard in self.guards if guard.tag not in used), *mode_guards)

    def features(self, dataset: Dataset, sequential: bool = False) -> tuple[Feature, ...]:
        """Give the windows of the chosen inputs. For a `sequential` family they are consecutive rows."""
        steps = dataset.recipe.steps
        if not steps and sequential:
            # A quarter of the steps lie short of the dead time, and the other three quarters should span the reach.
            steps = int(np.clip(self.reach * 4 // 3, MIN_STEPS, MAX_STEPS))
        return window_features(dataset, self.tags, self.dead_times, self.reach, steps)


def choose_inputs(dataset: Dataset) -> Selection:
    """Find the candidates and their dead times, rank them, and choose among them as the recipe says."""
    recipe = dataset.recipe
    left_out = set_aside(dataset)
    candidates = _candidates(dataset, left_out)
    selector = InputSelector(dataset, candidates)

    dead_times = selector.find_dead_times(dict.fromkeys(candidates, dataset.target))
    chosen, reach = selector.choose(dead_times)
    # A weak tag's dead time is hidden by the strong ones, and a tag that moves with another borrows that one's.
    # So look again at what each tag is left to explain once the others' effects are taken out.
    dead_times = selector.find_dead_times(selector.partial_residuals(chosen, dead_times, reach), dead_times)
    chosen, reach = selector.choose(dead_times, chosen)

    ranked = selector.ranked(dead_times)
    if recipe.selection == "auto":
        ranked = list(dict.fromkeys([*chosen, *ranked]))
    elif recipe.selection == "grade":
        chosen = selector.graded(dead_times)
    else:  # for "prefix", the grid search later finds the best one with the model itself
        chosen = ranked
    if recipe.most_inputs:
        chosen = chosen[: max(recipe.most_inputs, len(dataset.required))]
    dead_times = with_dose_windows(dataset, chosen, dead_times, reach)
    return Selection(
        tags=_in_dataset_order(dataset, chosen),
        ranked=tuple(ranked),
        reach=reach,
        dead_times=dead_times,
        left_out=left_out,
        guards=choose_guards(dataset, left_out, candidates),
        modes=learned_modes(dataset, left_out),
    )


def _candidates(dataset: Dataset, left_out: Mapping[str, str]) -> list[str]:
    """Give the eligible tags that were not left out. There must be one, and every forced tag must be there."""
    recipe = dataset.recipe
    unusable = set(recipe.forced) & set(left_out)
    if unusable:
        tag = min(unusable)
        raise InputError(f"{tag!r} is declared as an input, but {left_out[tag]}.")
    candidates = [tag for tag in dataset.eligible if tag not in left_out]
    if not candidates:
        causes = [f"{tag!r} {cause}" for tag, cause in left_out.items()]
        detail = f": {'; '.join(causes[:MAX_LISTED_CAUSES])}" if causes else ""
        raise InputError(f"no tag can be an input to estimate {recipe.target!r} from{detail}. See --keep.")
    return candidates


def _in_dataset_order(dataset: Dataset, tags: Sequence[str]) -> tuple[str, ...]:
    return tuple(tag for tag in dataset.eligible if tag in tags)


def _with_dead_time(entry: Input, dead_time: DeadTime, period: int) -> Input:
    return structs.replace(
        entry, delay=dead_time.lag * period, sure=round(dead_time.sure, 2), follows=dead_time.follows * period
    )
