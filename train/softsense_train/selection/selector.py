"""The steps of choosing inputs, on the candidates of one dataset. `choose.choose_inputs` runs them in order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from softsense.arrays import Floats
from softsense.times import MINUTE
from softsense_train.dataset.dataset import MAX_DATASET_ROWS, Dataset
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.progress import track
from softsense_train.selection.dead_times import DeadTime, DeadTimeScan
from softsense_train.selection.ranking import grey_grades, rank
from softsense_train.selection.stepwise import SurrogateScorer, best_prefix, select_stepwise
from softsense_train.selection.windows import MAX_REACH_DIVISOR, REACHES, window_features
from softsense_train.threads import side_by_side

# Without `max_delay`, dead times are sought over this many rows or this long, whichever is more.
DEFAULT_MAX_LAG = 60
DEFAULT_MAX_DELAY = 10 * MINUTE
DEFAULT_LAG_DIVISOR = 10  # but within a tenth of the data
GIVEN_LAG_DIVISOR = 5  # even `max_delay` stays within a fifth, which leaves the scan room to measure chance
MAX_LAG = 2_000  # rows; the time for a scan grows with them

MAX_RANKED = 30  # the stepwise selection tries this many of the ranking
MAX_SUREST = 10  # and this many tags with the surest dead times, wherever they rank
MAX_JUDGED_ROWS = 30_000  # spread evenly; this bounds the time for ranking and selection
SELECTION_ROUNDS = 2  # the best tags depend on the reach, and the best reach on the tags
FIRST_REACH = 16  # rows, for the first of those rounds
REACH_TOLERANCE = 0.005  # a reach whose error is within this share of the best is as good

# The GRA-LSTM paper keeps grades over 0.9, which was three quarters of its tags. On most data few or none reach that.
MIN_GRADE = 0.9
MIN_GRADED_TAGS = 3  # if fewer reach the grade, the paper's share is kept instead
GRADED_SHARE = 0.75


class InputSelector:
    """Holds the candidates' checked values on an unbroken grid of rows, so that a lag is a shift along that grid."""

    def __init__(self, dataset: Dataset, candidates: Sequence[str]) -> None:
        self._dataset = dataset
        self._candidates = candidates
        self._required = [tag for tag in candidates if tag in dataset.required]
        self._max_reach = max(len(dataset.rows) // MAX_REACH_DIVISOR, 1)

        max_lag = max(max_lag_of(dataset), _longest_given_lag(dataset))
        steps = np.diff(dataset.rows.time, prepend=dataset.rows.time[0]) // dataset.grid.period
        # Each row's place on the grid. A gap there need only be too long for any lag to span.
        self._places = np.minimum(steps, max_lag + 2).cumsum()
        inputs = dataset.inputs(candidates)
        self._columns = np.full((self._places[-1] + 1, len(candidates)), np.nan, order="F")
        for block in dataset.blocks():
            checked_rows, _ = dataset.checked(inputs, block)
            self._columns[self._places[block]] = checked_rows.values[:, : len(candidates)]
        self._scan = DeadTimeScan(self._columns, max_lag)
        self._errors_by_reach: dict[object, dict[int, float]] = {}

    def find_dead_times(
        self, targets: Mapping[str, Floats], earlier: Mapping[str, DeadTime] | None = None
    ) -> dict[str, DeadTime]:
        """Scan each candidate against the (rows,) series that `targets` holds for it.

        If those series are only parts of the target, give the result of the `earlier` scan against the whole.
        """
        dataset = self._dataset
        dead_times = {}
        for column, tag in track(list(enumerate(self._candidates)), "Finding dead times"):
            if tag in dataset.own_past or not dataset.recipe.align:
                dead_times[tag] = DeadTime(dataset.earliest_lag(tag))
                continue
            dead_time = self._scan(
                column, self._on_grid(targets[tag]), dataset.earliest_lag(tag), dataset.latest_lag(tag)
            )
            # Whether a tag follows the target is a question about the target itself, in its own row.
            if earlier:
                dead_time = replace(dead_time, follows=earlier[tag].follows)
            elif dataset.horizon:
                against_present = self._scan(column, self._on_grid(dataset.present_target))
                dead_time = replace(dead_time, follows=against_present.follows)
            dead_times[tag] = dead_time
        return dead_times

    def choose(self, dead_times: Mapping[str, DeadTime], chosen: Sequence[str] = ()) -> tuple[list[str], int]:
        """Give the tags to keep and the reach of their windows in rows, starting from any tags `chosen` before."""
        surest = sorted((tag for tag in dead_times if dead_times[tag].sure), key=lambda tag: -dead_times[tag].sure)
        shortlist = self._required_and([*chosen, *self.ranked(dead_times)[:MAX_RANKED], *surest[:MAX_SUREST]])
        reach = min(FIRST_REACH, self._max_reach)
        for _ in track(range(SELECTION_ROUNDS), "Selecting inputs"):
            scorer = SurrogateScorer(self._design_matrix(shortlist, dead_times, reach, MAX_JUDGED_ROWS))
            start = self._required_and(chosen or best_prefix(shortlist, scorer))
            before = (start, reach)
            chosen = select_stepwise(shortlist, start, scorer, self._required)
            reach = self._best_reach(chosen, dead_times)
            if (chosen, reach) == before:  # Another round would be the same.
                break
        return list(chosen), reach

    def ranked(self, dead_times: Mapping[str, DeadTime]) -> list[str]:
        """Give the required tags, and then the best candidates by the recipe's ranking."""
        recipe = self._dataset.recipe
        count = len(self._candidates) if recipe.selection == "all" else max(MAX_RANKED, recipe.most_inputs or 0)
        columns, target = self._aligned(dead_times)
        return self._required_and(self._candidates[i] for i in rank(columns, target, recipe.ranking, count))

    def graded(self, dead_times: Mapping[str, DeadTime]) -> list[str]:
        """Give the required tags, and then the candidates whose grey relational grade is high enough."""
        grades = grey_grades(*self._aligned(dead_times))
        count = int((grades > MIN_GRADE).sum())
        if count < MIN_GRADED_TAGS:
            count = int(np.ceil(GRADED_SHARE * len(grades)))
        return self._required_and(self._candidates[i] for i in np.argsort(-grades)[:count])

    def partial_residuals(
        self, chosen: Sequence[str], dead_times: Mapping[str, DeadTime], reach: int
    ) -> dict[str, Floats]:
        """For each candidate, give the (rows,) scaled target less the effects of the other chosen tags."""
        matrix = self._design_matrix(chosen, dead_times, reach, MAX_DATASET_ROWS)
        effects, residual = SurrogateScorer(matrix).effects(chosen)

        def in_all_rows(values: Floats) -> Floats:
            series = np.full(len(self._places), np.nan)
            series[matrix.rows] = values
            return series

        residuals = dict.fromkeys(self._candidates, in_all_rows(residual))
        for tag, effect in effects.items():
            residuals[tag] = in_all_rows(residual + effect)
        return residuals

    def _required_and(self, tags: Iterable[str]) -> list[str]:
        return list(dict.fromkeys([*self._required, *tags]))

    def _best_reach(self, tags: Sequence[str], dead_times: Mapping[str, DeadTime]) -> int:
        """Give the shortest reach that does as well as any, because a longer one also means a longer warm-up."""

        def error_with(reach: int) -> float:
            return SurrogateScorer(self._design_matrix(tags, dead_times, reach, MAX_JUDGED_ROWS)).error(tags)

        reaches = [reach for reach in reversed(REACHES) if reach <= self._max_reach]
        key = (tuple(tags), tuple(dead_times[tag].lag for tag in tags))  # Later rounds often ask the same again.
        if key not in self._errors_by_reach:
            self._errors_by_reach[key] = dict(zip(reaches, side_by_side(error_with, reaches), strict=True))
        errors = self._errors_by_reach[key]
        good_enough = (1 + REACH_TOLERANCE) * min(errors.values())
        return min(reach for reach, error in errors.items() if error <= good_enough)

    def _aligned(self, dead_times: Mapping[str, DeadTime]) -> tuple[Floats, Floats]:
        """Give the (rows, candidates) values, each taken at its dead time, and the (rows,) target."""
        rows = np.flatnonzero(np.isfinite(self._dataset.target))
        rows = rows[:: len(rows) // MAX_JUDGED_ROWS + 1]
        lags = [dead_times[tag].lag for tag in self._candidates]
        places = np.maximum(self._places[rows, None] - lags, 0)
        return np.take_along_axis(self._columns, places, axis=0), self._dataset.target[rows]

    def _design_matrix(
        self, tags: Sequence[str], dead_times: Mapping[str, DeadTime], reach: int, max_rows: int
    ) -> DesignMatrix:
        return self._dataset.rough_matrix(tags, window_features(self._dataset, tags, dead_times, reach), max_rows)

    def _on_grid(self, values: Floats) -> Floats:
        """Put a (rows,) series of the dataset on the unbroken grid, with NaN in the gaps."""
        series = np.full(self._places[-1] + 1, np.nan)
        series[self._places] = values
        return series


def _longest_given_lag(dataset: Dataset) -> int:
    """Give how many rows the scan must span to cover the dead times in the recipe, as far as the data allows."""
    longest = max((dataset.latest_lag(tag) or 0 for tag in dataset.recipe.dead_time), default=0)
    return min(longest, len(dataset.rows) // GIVEN_LAG_DIVISOR, MAX_LAG)


def max_lag_of(dataset: Dataset) -> int:
    """Give the longest dead time to look for, in rows."""
    period = dataset.grid.period
    rows = len(dataset.rows)
    if dataset.recipe.max_delay is None:
        return min(max(DEFAULT_MAX_LAG, DEFAULT_MAX_DELAY // period), rows // DEFAULT_LAG_DIVISOR, MAX_LAG)
    return min(dataset.recipe.max_delay // period, rows // GIVEN_LAG_DIVISOR, MAX_LAG)
