"""The rows that training may look at, and the features that the sensor makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from softsense.arrays import Flags, Floats
from softsense.errors import InputError, choose_from
from softsense.sensor.checks import FAR, InputChecks
from softsense.sensor.expression import Expression
from softsense.sensor.features import Windows
from softsense.sensor.history import History
from softsense.sensor.reasons import FAILED
from softsense.sensor.rows import Rows, reduce_samples, row_end
from softsense.sensor.spec import Feature, Grid, Input
from softsense.times import format_duration
from softsense_train.analysis.ranges import trained_range
from softsense_train.historian.grid import phase_of, usual_step
from softsense_train.historian.table import Table
from softsense_train.problem import Problem, scaled_problem
from softsense_train.recipe import Recipe
from softsense_train.replay import measured_at

HOLD_ROWS = 3  # long enough to ride out a lost poll or two, too short for the plant to have moved far
LEAST_ROWS = 40
# A tag that is absent more often than this would leave the sensor `bad` too often to be worth having.
MOST_ABSENT_SHARE = 0.3


@dataclass(frozen=True)
class Study:
    grid: Grid
    tags: tuple[str, ...]  # the columns of `rows`
    rows: Rows
    target: Floats  # (rows,) what each row should estimate; NaN where that is unknown
    expressions: Mapping[str, Expression]
    eligible: tuple[str, ...]  # the measured and derived tags that may become inputs
    units: Mapping[str, str]

    @property
    def hold(self) -> int:
        return HOLD_ROWS * self.grid.period

    def until(self, time: int) -> "Study":
        count = int(self.rows.time.searchsorted(time, side="right"))
        return replace(self, rows=self.rows[:count], target=self.target[:count])

    def without_wild_targets(self) -> "Study":
        low, high = trained_range(self.target)
        plausible = (self.target >= low - FAR * (high - low)) & (self.target <= high + FAR * (high - low))
        return replace(self, target=np.where(plausible, self.target, np.nan))

    def column(self, tag: str) -> Floats:
        if tag in self.expressions:
            return self.expressions[tag]({source: self.column(source) for source in self.expressions[tag].tags})
        return self.rows.values[:, self.tags.index(tag)]

    def unfit(self, tag: str) -> str | None:
        """Why a tag cannot be an input, if it cannot."""
        values = self.column(tag)[np.isfinite(self.target)]
        if (absent := 1 - np.isfinite(values).mean()) > MOST_ABSENT_SHARE:
            return f"has no value in {absent:.0%} of the rows"
        low, high = trained_range(values)
        return "never moves" if low == high else None

    def inputs(self, delays: Mapping[str, int]) -> tuple[Input, ...]:
        """Describe the tags in `delays`, and the measured tags behind any derived ones."""
        sources = [source for tag in delays if tag in self.expressions for source in self.expressions[tag].tags]
        return tuple(
            Input(
                tag,
                *trained_range(self.column(tag)),
                delay=delays.get(tag, 0),
                unit=self.units.get(tag, ""),
                expression=self.expressions[tag].text if tag in self.expressions else None,
            )
            for tag in dict.fromkeys([*delays, *sources])
        )

    def checked(self, inputs: Sequence[Input]) -> tuple[Rows, Flags]:
        measured = [self.tags.index(entry.tag) for entry in inputs if entry.expression is None]
        return InputChecks(inputs)(Rows(self.rows.time, self.rows.values[:, measured], self.rows.cover[:, measured]))

    def feature_values(self, inputs: Sequence[Input], features: Sequence[Feature]) -> Floats:
        """(rows, features), exactly as the sensor computes them; NaN where an input has failed."""
        names = [entry.tag for entry in inputs]
        history = History(Windows(features, names, self.grid.period), len(names), self.grid.period, self.hold)
        columns = [names.index(feature.tag) for feature in features]
        pieces = history.push(*self.checked(inputs))
        return np.concatenate([np.where(flags[:, columns] & FAILED, np.nan, means) for means, flags in pieces])

    def problem(self, inputs: Sequence[Input], features: Sequence[Feature], complete: bool = True) -> Problem:
        """With `complete`, only the rows that the sensor would estimate; without, every row that has a target."""
        x = self.feature_values(inputs, features)
        rows = np.flatnonzero(np.isfinite(self.target) & (np.isfinite(x).all(axis=1) | (not complete)))
        if len(rows) < LEAST_ROWS:
            tags = ", ".join(repr(entry.tag) for entry in inputs)
            raise InputError(f"only {len(rows)} rows hold the target and all of {tags}; leave the patchy ones out.")
        return scaled_problem(tuple(features), x[rows], self.target[rows], rows)


def prepare(table: Table, recipe: Recipe) -> Study:
    """Reduce a table to rows of the tags that the recipe allows, beside the target."""
    target, step = table.require(recipe.target), usual_step(table.times)
    period = int(recipe.period or step)
    if period < step:
        raise InputError(
            f"the period is {format_duration(period)}, but {table.name} has a sample every {format_duration(step)}."
        )
    if recipe.horizon % period:
        raise InputError(f"the horizon must be a whole number of the {format_duration(period)} rows.")
    grid = Grid(period, phase_of(table.times, period), recipe.rows)
    expressions = {name: _derived(table, target, name, text) for name, text in recipe.derived.items()}
    others = [tag for tag in table.tags if tag != target]
    excluded = _matching([*table.tags, *expressions], recipe.exclude)
    eligible = [tag for tag in _matching([*table.tags, *expressions], recipe.inputs) if tag != target]
    eligible = [tag for tag in dict.fromkeys([*eligible, *expressions]) if tag not in excluded]
    sources = {source for expression in expressions.values() for source in expression.tags}
    tags = tuple(tag for tag in others if tag in eligible or tag in sources)
    rows = reduce_samples(row_end(table.times, period, grid.phase), table.columns(tags), grid)
    wanted = measured_at(table, target, grid, rows.time + recipe.horizon)
    return Study(grid, tags, rows, wanted, expressions, tuple(eligible), table.units)


def _matching(tags: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """The tags that match a glob, in their own order. A tag's very name is never taken for a glob."""
    found: set[str] = set()
    for pattern in patterns:
        own = [pattern] if pattern in tags else [tag for tag in tags if fnmatchcase(tag.casefold(), pattern.casefold())]
        if not own and "," in pattern:
            own = _matching(tags, [part.strip() for part in pattern.split(",")])
        if not own:
            raise InputError(f"no tag matches {pattern!r}; {choose_from(map(repr, tags), repr(pattern))}.")
        found.update(own)
    return [tag for tag in tags if tag in found]


def _derived(table: Table, target: str, name: str, text: str) -> Expression:
    if table.find(name) is not None:
        raise InputError(f"{table.name} already has a tag {name!r}; give the derived tag another name.")
    expression = Expression(text)
    for tag in expression.tags:
        if table.require(tag) == target:
            raise InputError(f"{name!r} is derived from the target, {target!r}, which a soft sensor must do without.")
        if table.require(tag) != tag:
            raise InputError(f"the expression {text!r} names {tag!r}; spell it {table.require(tag)!r}.")
    return expression
