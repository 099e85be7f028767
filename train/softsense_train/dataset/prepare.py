"""A table and a recipe to the rows of a study."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np
from msgspec import structs

from softsense.errors import InputError, choose_from
from softsense.sensor.correction.analyser import HOLD_OFF_ROWS
from softsense.sensor.expression import Expression
from softsense.sensor.rows import reduce_samples, row_end
from softsense.sensor.spec import Grid
from softsense.times import Duration, Interval, format_duration
from softsense_train.cleaning.exclusions import rule_out
from softsense_train.dataset.dataset import MAX_DATASET_ROWS, Dataset
from softsense_train.historian.grid import phase_of, usual_step
from softsense_train.historian.lab_results import with_references
from softsense_train.historian.table import Table
from softsense_train.predict import at_times, measured_at
from softsense_train.recipe import Recipe

MAX_FLAG_STATES = 8


def prepare(table: Table, recipe: Recipe) -> Dataset:
    """Reduce a table to rows of the tags that the recipe allows, beside the targets."""
    table = with_references(table, recipe.reference, recipe.target, recipe.reading) if recipe.reference else table
    recipe = _completed(recipe, table)
    period, targets = int(recipe.period or 0), [recipe.target, *recipe.other_targets]
    grid = Grid(period, phase_of(table.times, period), "snapshot" if recipe.reading.rows == "snapshot" else "mean")
    ends = row_end(table.times, period, grid.phase)
    if (count := np.count_nonzero(np.diff(ends)) + 1) > MAX_DATASET_ROWS:
        longer = format_duration(
            period * min(n for n in (2, 5, 10, 30, 60, 300, 3_600, 10**6) if n * MAX_DATASET_ROWS >= count)
        )
        raise InputError(
            f"{table.name} makes {count:,} rows, and the limit is {MAX_DATASET_ROWS:,}; give --period {longer}."
        )
    expressions = {name: _derived(table, targets, name, text) for name, text in recipe.derived.items()}
    eligible = _eligible(table, recipe, expressions)
    sources = {source for expression in expressions.values() for source in expression.tags}
    tags = tuple(tag for tag in table.tags if tag in eligible or tag in sources)
    rows = reduce_samples(ends, table.columns(tags), grid)

    stopped, invalid, dropped = rule_out(table, recipe, grid, rows.time)
    present = {tag: np.where(invalid, np.nan, measured_at(table, tag, grid, rows.time)) for tag in targets}
    ahead = {
        tag: np.where(stopped, np.nan, at_times(rows.time, own, rows.time + (recipe.horizon or 0)))
        for tag, own in present.items()
    }
    if recipe.reference and table.notes and table.notes[-1].startswith(recipe.reference):
        dropped["some lab results"] = table.notes[-1].rstrip(".")
    dropped |= {tag: "is not on the PLC" for tag in table.tags if tag in table.not_on_plc and tag not in targets}
    return Dataset(
        recipe,
        grid,
        tags,
        rows,
        ahead.pop(recipe.target),
        ahead,
        present[recipe.target],
        stopped,
        expressions,
        eligible,
        table.units,
        dropped,
        table.not_on_plc,
    )


def _eligible(table: Table, recipe: Recipe, expressions: dict[str, Expression]) -> tuple[str, ...]:
    known, targets = [*table.tags, *expressions], {recipe.target, *recipe.other_targets}
    allowed = {*_matching(known, recipe.inputs), *expressions, *recipe.manipulated, *recipe.keep}
    allowed -= {*_matching(known, recipe.exclude), *targets, *table.not_on_plc}
    if recipe.valid_when:  # a calibration flag says nothing of the plant; but load may stand in a condition too
        flags = map(table.require, Expression(recipe.valid_when).tags)
        allowed -= {tag for tag in flags if len(np.unique(table.logged(tag)[1])) <= MAX_FLAG_STATES}
    # A derived tag must be computable on the gateway, and must not carry a manipulated one past its sign.
    allowed -= {name for name, own in expressions.items() if set(own.tags) & {*table.not_on_plc, *recipe.manipulated}}
    if barred := set(recipe.manipulated) - allowed:
        raise InputError(f"{min(barred)!r} is declared as manipulated, but is excluded, not on the PLC or the target.")
    return tuple(tag for tag in known if tag in allowed or (recipe.own_past and tag in targets))


def _completed(recipe: Recipe, table: Table) -> Recipe:
    """Fill in what the recipe leaves to the data."""
    target, step = table.require(recipe.target), usual_step(table.times)
    period = recipe.period or table.resolution or step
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
        hold_off=Duration(HOLD_OFF_ROWS * period) if recipe.hold_off is None else recipe.hold_off,
        keep=tuple(tag if tag in recipe.derived else table.require(tag) for tag in recipe.keep),
        manipulated={
            tag if tag in recipe.derived else table.require(tag): sign for tag, sign in recipe.manipulated.items()
        },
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
