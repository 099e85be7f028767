"""The rows that training may look at, and the features that the sensor makes of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
from msgspec import structs

from softsense.arrays import Flags, Floats
from softsense.errors import InputError, choose_from
from softsense.sensor.checks import InputChecks
from softsense.sensor.expression import Expression
from softsense.sensor.features import Windows
from softsense.sensor.history import History
from softsense.sensor.reasons import FAILED
from softsense.sensor.rows import Rows, reduce_samples, row_end
from softsense.sensor.spec import Feature, Grid, Input
from softsense.times import Duration, Interval, format_duration
from softsense_train.analysis.ranges import plausible_limits, trained_range, within
from softsense_train.historian.grid import phase_of, usual_step
from softsense_train.historian.table import Table
from softsense_train.problem import Problem, scaled_problem
from softsense_train.recipe import Recipe
from softsense_train.replay import at_times, measured_at

HOLD_ROWS = 3  # long enough to ride out a lost poll or two, too short for the plant to have moved far
LEAST_ROWS = 30
# A tag that is absent more often than this would leave the sensor `bad` too often to be worth having.
MOST_ABSENT_SHARE = 0.3


@dataclass(frozen=True)
class Study:
    recipe: Recipe  # complete, with the table's own spelling of each target
    grid: Grid
    tags: tuple[str, ...]  # the columns of `rows`
    rows: Rows
    target: Floats  # (rows,) what each row should estimate; NaN where that is unknown
    other_targets: Mapping[str, Floats]
    expressions: Mapping[str, Expression]
    eligible: tuple[str, ...]  # the measured and derived tags that may become inputs
    units: Mapping[str, str]

    @property
    def hold(self) -> int:
        return HOLD_ROWS * self.grid.period

    @property
    def horizon(self) -> int:
        return int(self.recipe.horizon or 0)

    @property
    def own_past(self) -> list[str]:
        """The targets whose past is an input."""
        return [tag for tag in self.eligible if tag == self.recipe.target or tag in self.other_targets]

    def earliest_lag(self, tag: str) -> int:
        """A target's present row is the answer itself, unless the answer lies ahead."""
        return int(tag in self.own_past and not self.horizon)

    def __getitem__(self, part: slice) -> "Study":
        others = {tag: values[part] for tag, values in self.other_targets.items()}
        return replace(self, rows=self.rows[part], target=self.target[part], other_targets=others)

    def with_recipe(self, recipe: Recipe) -> "Study":
        """For a recipe that differs only in how the model is made."""
        return replace(self, recipe=recipe)

    def cleaned(self) -> "Study":
        """Without the targets that are no measurement. This is for learning: a score counts every one."""
        others = {tag: self._cleaned(values) for tag, values in self.other_targets.items()}
        return replace(self, target=self._cleaned(self.target), other_targets=others)

    def ahead(self, tag: str) -> Floats:
        """What a forecast of an input should give at each row."""
        return self._cleaned(at_times(self.rows.time, self.column(tag), self.rows.time + self.horizon))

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

    def inputs(self, tags: Sequence[str]) -> tuple[Input, ...]:
        """Describe these tags, and then the measured tags behind any derived ones."""
        sources = [source for tag in tags if tag in self.expressions for source in self.expressions[tag].tags]
        return tuple(self._input(tag) for tag in dict.fromkeys([*tags, *sources]))

    def checked(self, inputs: Sequence[Input]) -> tuple[Rows, Flags]:
        measured = [self.tags.index(entry.tag) for entry in inputs if entry.expression is None]
        return InputChecks(inputs)(Rows(self.rows.time, self.rows.values[:, measured], self.rows.cover[:, measured]))

    def feature_pieces(self, inputs: Sequence[Input], features: Sequence[Feature]) -> Iterator[Floats]:
        """(rows, features) a piece at a time, exactly as the sensor computes them; NaN where an input has failed."""
        names = [entry.tag for entry in inputs]
        history = History(Windows(features, names, self.grid.period), len(names), self.grid.period, self.hold)
        columns = [names.index(feature.tag) for feature in features]
        for means, flags in history.push(*self.checked(inputs)):
            yield np.where(flags[:, columns] & FAILED, np.nan, means)

    def feature_values(self, inputs: Sequence[Input], features: Sequence[Feature]) -> Floats:
        return np.concatenate(list(self.feature_pieces(inputs, features)))

    def problem(self, tags: Sequence[str], features: Sequence[Feature], others: Mapping[str, Floats]) -> Problem:
        """The rows that the sensor would estimate and that have every target, scaled as the recipe says."""
        x = self.feature_values(self.inputs(tags), features)
        rows = np.flatnonzero(np.isfinite(np.column_stack((x, self.target, *others.values()))).all(axis=1))
        if len(rows) < LEAST_ROWS:
            raise InputError(f"only {len(rows)} rows hold the target and all of {list(tags)}; leave patchy tags out.")
        kept = {tag: values[rows] for tag, values in others.items()}
        return scaled_problem(tuple(features), x[rows], self.target[rows], rows, self.recipe.scaling, kept)

    def rough_problem(self, tags: Sequence[str], features: Sequence[Feature]) -> Problem:
        """Every row that has a target, standardised, with a failed input at its mean: for comparing many tags."""
        rows = np.flatnonzero(np.isfinite(self.target))
        return scaled_problem(
            tuple(features), self.feature_values(self.inputs(tags), features)[rows], self.target[rows], rows
        )

    def _input(self, tag: str) -> Input:
        values = self.column(tag)
        limits = None if self.recipe.clean == "spikes" else plausible_limits(values, self.recipe.clean)
        low, high = trained_range(within(values, limits) if limits else values)
        expression = self.expressions[tag].text if tag in self.expressions else None
        return Input(tag, low, high, unit=self.units.get(tag, ""), expression=expression, limits=limits)

    def _cleaned(self, values: Floats) -> Floats:
        return within(values, plausible_limits(values, self.recipe.clean))


def prepare(table: Table, recipe: Recipe) -> Study:
    """Reduce a table to rows of the tags that the recipe allows, beside the targets."""
    recipe = _completed(recipe, table)
    period, targets = int(recipe.period or 0), [recipe.target, *recipe.other_targets]
    grid = Grid(period, phase_of(table.times, period), recipe.rows)
    expressions = {name: _derived(table, targets, name, text) for name, text in recipe.derived.items()}
    known = [*table.tags, *expressions]
    allowed = {*_matching(known, recipe.inputs), *expressions} - {*_matching(known, recipe.exclude), *targets}
    eligible = tuple(tag for tag in known if tag in allowed or (recipe.own_past and tag in targets))
    sources = {source for expression in expressions.values() for source in expression.tags}
    tags = tuple(tag for tag in table.tags if tag in eligible or tag in sources)
    rows = reduce_samples(row_end(table.times, period, grid.phase), table.columns(tags), grid)
    wanted = {tag: measured_at(table, tag, grid, rows.time + (recipe.horizon or 0)) for tag in targets}
    return Study(recipe, grid, tags, rows, wanted.pop(recipe.target), wanted, expressions, eligible, table.units)


def _completed(recipe: Recipe, table: Table) -> Recipe:
    """Fill in what the recipe leaves to the data."""
    target, step = table.require(recipe.target), usual_step(table.times)
    period = recipe.period or step
    if period < step:
        given, found = format_duration(period), format_duration(step)
        raise InputError(f"the period is {given}, but {table.name} has a sample every {found}; give at least that.")
    horizon = recipe.horizon_rows * period if recipe.horizon is None else recipe.horizon
    if horizon % period:
        raise InputError(f"the horizon must be a whole number of the {format_duration(period)} rows.")
    return structs.replace(
        recipe,
        target=target,
        other_targets=tuple(dict.fromkeys(tag for tag in map(table.require, recipe.other_targets) if tag != target)),
        unit=recipe.unit or table.units.get(target, ""),
        period=Interval(period),
        horizon=Duration(horizon),
    )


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


def _derived(table: Table, targets: Sequence[str], name: str, text: str) -> Expression:
    if table.find(name) is not None:
        raise InputError(f"{table.name} already has a tag {name!r}; give the derived tag another name.")
    expression = Expression(text)
    for tag in expression.tags:
        if table.require(tag) in targets:
            raise InputError(f"{name!r} is derived from the target, {tag!r}, which a soft sensor must do without.")
        if table.require(tag) != tag:
            raise InputError(f"the expression {text!r} names {tag!r}; spell it {table.require(tag)!r}.")
    return expression
