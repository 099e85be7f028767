"""From every eligible tag to a few inputs with their dead times and windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.spec import Feature
from softsense.times import MINUTE, format_duration
from softsense_train.analysis.dead_times import DeadTime, DeadTimeScan
from softsense_train.analysis.ranking import rank_by_mrmr
from softsense_train.analysis.selection import Judge, best_prefix, select
from softsense_train.analysis.windows import REACHES, windows
from softsense_train.problem import Problem
from softsense_train.progress import track
from softsense_train.recipe import Recipe
from softsense_train.study import Study

# Dead times are sought over this many rows or this long, whichever is more, within a tenth of the data.
USUAL_LAG, USUAL_DELAY, MOST_LAG = 60, 10 * MINUTE, 2_000
MOST_RANKED = 30
FIRST_REACH = 16
AS_GOOD = 0.005
MOST_JUDGED_ROWS = 30_000


@dataclass(frozen=True)
class Choice:
    delays: Mapping[str, int]  # the chosen tags, best first, with their dead times in ms
    features: tuple[Feature, ...]
    dead_times: Mapping[str, DeadTime]  # of every candidate
    left_out: Mapping[str, str]  # why each eligible tag that was no candidate was not


def choose_inputs(study: Study, recipe: Recipe) -> Choice:
    left_out = {tag: cause for tag in study.eligible if (cause := study.unfit(tag))}
    if not (candidates := [tag for tag in study.eligible if tag not in left_out]):
        causes = "; ".join(f"{tag!r} {cause}" for tag, cause in list(left_out.items())[:5])
        raise InputError(f"no tag can be an input to estimate {recipe.target!r} from{': ' if causes else ''}{causes}.")
    chooser = Chooser(study, candidates, _most_lag(study, recipe))
    dead_times = chooser.dead_times(dict.fromkeys(candidates, study.target))
    chosen, reach = chooser.choose(dead_times)
    # A weak tag's dead time is hidden by the strong ones, and one that moves with another borrows that one's.
    # So look again at what each tag is left to explain once the others' effects are taken out.
    dead_times = chooser.dead_times(chooser.unexplained(chosen, dead_times, reach))
    chosen, reach = chooser.choose(dead_times, chosen)
    delays = {tag: dead_times[tag].lag * study.grid.period for tag in chosen}
    return Choice(delays, chooser.features(chosen, dead_times, reach), dead_times, left_out)


def _most_lag(study: Study, recipe: Recipe) -> int:
    period, rows = study.grid.period, len(study.rows)
    if recipe.max_delay is None:
        return min(max(USUAL_LAG, USUAL_DELAY // period), rows // 10, MOST_LAG)
    if (lag := recipe.max_delay // period) > (most := min(rows // 5, MOST_LAG)):
        raise InputError(f"this data can show dead times up to {format_duration(most * period)}; lower the max delay.")
    return lag


class Chooser:
    def __init__(self, study: Study, candidates: Sequence[str], most_lag: int) -> None:
        self._study, self._candidates = study, candidates
        # Lags count rows of an unbroken grid. A gap need only be too long for any lag to span.
        steps = np.diff(study.rows.time, prepend=study.rows.time[0]) // study.grid.period
        self._places = np.minimum(steps, most_lag + 2).cumsum()
        checked, _ = study.checked(study.inputs(dict.fromkeys(candidates, 0)))
        self._columns = self._on_grid(checked.values[:, : len(candidates)])
        self._scan = DeadTimeScan(self._columns, most_lag)

    def dead_times(self, targets: Mapping[str, Floats]) -> dict[str, DeadTime]:
        steps = track(list(enumerate(self._candidates)), "Finding dead times")
        return {tag: self._scan(column, self._on_grid(targets[tag])) for column, tag in steps}

    def choose(self, dead_times: Mapping[str, DeadTime], favoured: Sequence[str] = ()) -> tuple[list[str], int]:
        """Give the tags to keep, and how far their windows reach."""
        ranked = list(dict.fromkeys([*favoured, *self._ranked(dead_times)]))
        reach = min(FIRST_REACH, max(len(self._places) // 10, 1))
        for _ in track(range(2), "Selecting inputs"):
            judge = Judge(self._problem(ranked, dead_times, reach))
            favoured = select(ranked, favoured or best_prefix(ranked, judge), judge)
            reach = self._best_reach(favoured, dead_times)
        return list(favoured), reach

    def unexplained(self, chosen: Sequence[str], dead_times: Mapping[str, DeadTime], reach: int) -> dict[str, Floats]:
        """For each candidate, the target less the effects of the other chosen tags."""
        problem = self._problem(chosen, dead_times, reach, thin=False)
        effects = Judge(problem).effects(chosen)

        def spread_out(values: Floats) -> Floats:
            whole = np.full(len(self._places), np.nan)
            whole[problem.rows] = values
            return whole

        residual = problem.y - np.sum(list(effects.values()), axis=0)
        own = {tag: spread_out(residual + effect) for tag, effect in effects.items()}
        return dict.fromkeys(self._candidates, spread_out(residual)) | own

    def features(self, tags: Sequence[str], dead_times: Mapping[str, DeadTime], reach: int) -> tuple[Feature, ...]:
        return tuple(f for tag in tags for f in windows(tag, dead_times[tag].lag, reach, self._study.grid.period))

    def _best_reach(self, tags: Sequence[str], dead_times: Mapping[str, DeadTime]) -> int:
        """The shortest that does as well as any: a longer one also means a longer warm-up."""
        reaches = [reach for reach in REACHES if reach <= max(len(self._places) // 10, 1)]
        errors = {reach: Judge(self._problem(tags, dead_times, reach)).error(tags) for reach in reaches}
        return min(reach for reach in reaches if errors[reach] <= (1 + AS_GOOD) * min(errors.values()))

    def _ranked(self, dead_times: Mapping[str, DeadTime]) -> list[str]:
        known = np.flatnonzero(np.isfinite(self._study.target))
        known = known[:: len(known) // MOST_JUDGED_ROWS + 1]
        lags = np.array([dead_times[tag].lag for tag in self._candidates])
        aligned = np.take_along_axis(self._columns, np.maximum(self._places[known, None] - lags, 0), axis=0)
        order = [self._candidates[i] for i in rank_by_mrmr(aligned, self._study.target[known], MOST_RANKED)]
        clear = sorted((tag for tag in dead_times if dead_times[tag].sure), key=lambda tag: -dead_times[tag].sure)
        return list(dict.fromkeys(order + clear[: MOST_RANKED // 3]))

    def _problem(
        self, tags: Sequence[str], dead_times: Mapping[str, DeadTime], reach: int, thin: bool = True
    ) -> Problem:
        inputs = self._study.inputs(dict.fromkeys(tags, 0))
        problem = self._study.problem(inputs, self.features(tags, dead_times, reach), complete=False)
        return problem.thinned(MOST_JUDGED_ROWS) if thin else problem

    def _on_grid(self, values: Floats) -> Floats:
        spread = np.full((self._places[-1] + 1, *values.shape[1:]), np.nan, order="F")
        spread[self._places] = values
        return spread
