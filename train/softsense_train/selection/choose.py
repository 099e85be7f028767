"""From every eligible tag to a few inputs with their dead times and windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.spec import Feature, Input, Member
from softsense.times import MINUTE
from softsense_train.dataset.dataset import MAX_DATASET_ROWS, Dataset
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.progress import track
from softsense_train.selection.candidates import guards, set_aside
from softsense_train.selection.dead_times import DeadTime, DeadTimeScan
from softsense_train.selection.ranking import grey_grades, rank
from softsense_train.selection.stepwise import SurrogateScorer, best_prefix, select
from softsense_train.selection.windows import REACHES, consecutive, widening

# Dead times are sought over this many rows or this long, whichever is more, within a tenth of the data.
USUAL_LAG, USUAL_DELAY, MAX_LAG = 60, 10 * MINUTE, 2_000
MAX_RANKED = 30
MAX_JUDGED_ROWS = 30_000
FIRST_REACH = 16
AS_GOOD = 0.005
MIN_STEPS, MAX_STEPS = 8, 48
# The paper keeps grades over 0.9, which was three quarters of its tags. On most data few or none reach that.
MIN_GRADE, MIN_GRADED, GRADED_SHARE = 0.9, 3, 0.75


@dataclass(frozen=True)
class Selection:
    tags: tuple[str, ...]  # the chosen ones
    ranked: tuple[str, ...]  # the best candidates, best first
    reach: int  # rows that the windows span after a dead time
    dead_times: Mapping[str, DeadTime]  # of every candidate
    left_out: Mapping[str, str]  # why each eligible tag that was no candidate was not
    guards: tuple[Input, ...] = ()  # as they rested when the inputs were chosen; a refit must not widen them
    wider: tuple[Feature, ...] = ()  # what the members of `auto` use besides

    def top(self, count: int, dataset: Dataset) -> "Selection":
        """The same with the first `count` of the ranking as the inputs."""
        return replace(self, tags=_in_order(dataset, self.ranked[: max(count, len(dataset.required))]))

    def inputs(self, dataset: Dataset, members: Sequence[Member]) -> tuple[Input, ...]:
        tags = _in_order(dataset, [feature.tag for member in members for feature in member.features])
        period, found = dataset.grid.period, {tag: self.dead_times[tag] for tag in tags}
        inputs = tuple(
            structs.replace(entry, delay=own.lag * period, sure=round(own.sure, 2), follows=own.follows * period)
            if (own := found.get(entry.tag))
            else entry
            for entry in dataset.inputs(tags)
        )
        used = {entry.tag for entry in inputs}
        return inputs + tuple(guard for guard in self.guards if guard.tag not in used)

    def features(self, dataset: Dataset, sequential: bool = False) -> tuple[Feature, ...]:
        steps = dataset.recipe.steps or (
            int(np.clip(self.reach * 4 // 3, MIN_STEPS, MAX_STEPS)) if sequential else None
        )
        return _features(dataset, self.tags, self.dead_times, self.reach, steps)


def choose_inputs(dataset: Dataset) -> Selection:
    recipe = dataset.recipe
    left_out = set_aside(dataset)
    if unfit := set(recipe.manipulated) & set(left_out):
        raise InputError(f"{min(unfit)!r} is declared as manipulated, but {left_out[min(unfit)]}.")
    if not (candidates := [tag for tag in dataset.eligible if tag not in left_out]):
        causes = "; ".join(f"{tag!r} {cause}" for tag, cause in list(left_out.items())[:5])
        raise InputError(
            f"no tag can be an input to estimate {recipe.target!r} from{': ' if causes else ''}{causes}. See --keep."
        )
    chooser = InputSelector(dataset, candidates)
    dead_times = chooser.dead_times(dict.fromkeys(candidates, dataset.target))
    chosen, reach = chooser.choose(dead_times)
    # A weak tag's dead time is hidden by the strong ones, and one that moves with another borrows that one's.
    # So look again at what each tag is left to explain once the others' effects are taken out.
    dead_times = chooser.dead_times(chooser.unexplained(chosen, dead_times, reach), dead_times)
    chosen, reach = chooser.choose(dead_times, chosen)
    ranked = chooser.ranked(dead_times)
    if recipe.selection == "auto":
        ranked = list(dict.fromkeys([*chosen, *ranked]))
    else:  # the best prefix is for the model itself to find
        chosen = chooser.graded(dead_times) if recipe.selection == "grade" else ranked
    chosen = chosen[: max(recipe.most_inputs or len(chosen), len(dataset.required))]
    return Selection(
        _in_order(dataset, chosen), tuple(ranked), reach, dead_times, left_out, guards(dataset, left_out, candidates)
    )


def _in_order(dataset: Dataset, tags: Sequence[str]) -> tuple[str, ...]:
    return tuple(tag for tag in dataset.eligible if tag in tags)


def _features(
    dataset: Dataset, tags: Sequence[str], dead_times: Mapping[str, DeadTime], reach: int, steps: int | None = None
) -> tuple[Feature, ...]:
    period, features = dataset.grid.period, []
    for tag in tags:
        lag, earliest = dead_times[tag].lag, dataset.earliest_lag(tag)
        spans = consecutive(lag, steps, earliest) if steps else widening(lag, reach, earliest)
        # A trailing moving average is a wider window, so the gateway smooths just as training did.
        features += [
            Feature(tag, delay * period, (width + dataset.recipe.smooth_rows - 1) * period) for delay, width in spans
        ]
    return tuple(features)


def _most_lag(dataset: Dataset) -> int:
    period, rows, given = dataset.grid.period, len(dataset.rows), dataset.recipe.max_delay
    if given is None:
        return min(max(USUAL_LAG, USUAL_DELAY // period), rows // 10, MAX_LAG)
    return min(given // period, rows // 5, MAX_LAG)


class InputSelector:
    def __init__(self, dataset: Dataset, candidates: Sequence[str]) -> None:
        self._study, self._candidates, self._most_lag = dataset, candidates, _most_lag(dataset)
        self._required = [tag for tag in candidates if tag in dataset.required]
        # Lags count rows of an unbroken grid. A gap need only be too long for any lag to span.
        steps = np.diff(dataset.rows.time, prepend=dataset.rows.time[0]) // dataset.grid.period
        self._places = np.minimum(steps, self._most_lag + 2).cumsum()
        self._longest_reach = max(len(steps) // 10, 1)
        inputs, self._columns = (
            dataset.inputs(candidates),
            np.full((self._places[-1] + 1, len(candidates)), np.nan, order="F"),
        )
        for part in dataset.blocks():
            self._columns[self._places[part]] = dataset.checked(inputs, part)[0].values[:, : len(candidates)]
        self._scan = DeadTimeScan(self._columns, self._most_lag)

    def dead_times(
        self, targets: Mapping[str, Floats], before: Mapping[str, DeadTime] | None = None
    ) -> dict[str, DeadTime]:
        found = {}
        for column, tag in track(list(enumerate(self._candidates)), "Finding dead times"):
            if tag in self._study.own_past or not self._study.recipe.align:
                found[tag] = DeadTime(self._study.earliest_lag(tag))
            else:
                found[tag] = self._scan(column, self._on_grid(targets[tag]))
                # Whether a tag follows the target is a question about the target itself, in its own row.
                if before:
                    found[tag] = replace(found[tag], follows=before[tag].follows)
                elif self._study.horizon:
                    found[tag] = replace(
                        found[tag], follows=self._scan(column, self._on_grid(self._study.present_target)).follows
                    )
        return found

    def choose(self, dead_times: Mapping[str, DeadTime], chosen: Sequence[str] = ()) -> tuple[list[str], int]:
        """Give the tags to keep, and how far their windows reach."""
        clear = sorted((tag for tag in dead_times if dead_times[tag].sure), key=lambda tag: -dead_times[tag].sure)
        ranked = [*self._required, *chosen, *self.ranked(dead_times)[:MAX_RANKED], *clear[: MAX_RANKED // 3]]
        ranked, reach = list(dict.fromkeys(ranked)), min(FIRST_REACH, self._longest_reach)
        for _ in track(range(2), "Selecting inputs"):
            judge = SurrogateScorer(self._problem(ranked, dead_times, reach, MAX_JUDGED_ROWS))
            start = dict.fromkeys([*self._required, *(chosen or best_prefix(ranked, judge))])
            chosen = select(ranked, list(start), judge, self._required)
            reach = self._best_reach(chosen, dead_times)
        return list(chosen), reach

    def ranked(self, dead_times: Mapping[str, DeadTime]) -> list[str]:
        recipe = self._study.recipe
        most = len(self._candidates) if recipe.selection == "all" else max(MAX_RANKED, recipe.most_inputs or 0)
        order = rank(*self._aligned(dead_times), recipe.ranking, most)
        return list(dict.fromkeys([*self._required, *(self._candidates[i] for i in order)]))

    def graded(self, dead_times: Mapping[str, DeadTime]) -> list[str]:
        grades = grey_grades(*self._aligned(dead_times))
        count = int((grades > MIN_GRADE).sum())
        count = count if count >= MIN_GRADED else int(np.ceil(GRADED_SHARE * len(grades)))
        return list(dict.fromkeys([*self._required, *(self._candidates[i] for i in np.argsort(-grades)[:count])]))

    def unexplained(self, chosen: Sequence[str], dead_times: Mapping[str, DeadTime], reach: int) -> dict[str, Floats]:
        """For each candidate, the target less the effects of the other chosen tags."""
        matrix = self._problem(chosen, dead_times, reach)
        effects, residual = SurrogateScorer(matrix).effects(chosen)

        def spread_out(values: Floats) -> Floats:
            whole = np.full(len(self._places), np.nan)
            whole[matrix.rows] = values
            return whole

        own = {tag: spread_out(residual + effect) for tag, effect in effects.items()}
        return dict.fromkeys(self._candidates, spread_out(residual)) | own

    def _best_reach(self, tags: Sequence[str], dead_times: Mapping[str, DeadTime]) -> int:
        """The shortest that does as well as any: a longer one also means a longer warm-up."""
        errors = {
            reach: SurrogateScorer(self._problem(tags, dead_times, reach, MAX_JUDGED_ROWS)).error(tags)
            for reach in REACHES
            if reach <= self._longest_reach
        }
        return min(reach for reach in errors if errors[reach] <= (1 + AS_GOOD) * min(errors.values()))

    def _aligned(self, dead_times: Mapping[str, DeadTime]) -> tuple[Floats, Floats]:
        known = np.flatnonzero(np.isfinite(self._study.target))
        known = known[:: len(known) // MAX_JUDGED_ROWS + 1]
        rows = np.maximum(self._places[known, None] - [dead_times[tag].lag for tag in self._candidates], 0)
        return np.take_along_axis(self._columns, rows, axis=0), self._study.target[known]

    def _problem(
        self, tags: Sequence[str], dead_times: Mapping[str, DeadTime], reach: int, rows: int = MAX_DATASET_ROWS
    ) -> DesignMatrix:
        return self._study.rough_matrix(tags, _features(self._study, tags, dead_times, reach), rows)

    def _on_grid(self, values: Floats) -> Floats:
        spread = np.full((self._places[-1] + 1, *values.shape[1:]), np.nan, order="F")
        spread[self._places] = values
        return spread
