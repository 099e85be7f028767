"""A table and a recipe become a dataset here."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
from msgspec import structs

from softsense.arrays import Ints
from softsense.errors import InputError, choose_from
from softsense.sensor.correction.analyser import HOLD_OFF_ROWS
from softsense.sensor.expression import Expression, condition_tags
from softsense.sensor.rows import reduce_samples, row_end
from softsense.sensor.spec import Grid
from softsense.tag_names import mode_tag
from softsense.times import Duration, Interval, format_duration
from softsense_train.cleaning.exclusions import rule_out
from softsense_train.dataset.dataset import MAX_DATASET_ROWS, Dataset
from softsense_train.dataset.derived_target import measurements_behind, with_derived_target
from softsense_train.historian.grid import phase_of, usual_step
from softsense_train.historian.lab_results import with_references
from softsense_train.historian.modes import modes_in, with_whole_modes
from softsense_train.historian.table import Table
from softsense_train.recipe import Recipe
from softsense_train.replaying import at_times, measured_at

MAX_AHEAD_ROWS = 3_600  # an hour of seconds; a longer forecast needs a longer period
MAX_FLAG_STATES = 8  # A tag with no more values than this is a status, not a measurement.
ROUND_MULTIPLES = (2, 5, 10, 30, 60, 300, 3_600, 10**6)  # of a period, to suggest a longer one


def prepare(history: Table, given_recipe: Recipe) -> Dataset:
    """Reduce a history to rows of the tags that the recipe allows, beside the targets."""
    table = _with_targets(with_whole_modes(history), given_recipe)
    recipe = _completed(given_recipe, table)
    targets = [recipe.target, *recipe.other_targets]

    period = int(recipe.period or 0)
    grid = Grid(period, phase_of(table.times, period), "snapshot" if recipe.reading.rows == "snapshot" else "mean")
    row_ends = row_end(table.times, period, grid.phase)
    _check_size(table, row_ends, period)

    expressions = {
        name: _derived_tag(table, targets, name, text) for name, text in recipe.derived.items() if name not in targets
    }
    readings = _readings_behind(table, recipe, targets)
    eligible = _eligible_tags(table, recipe, expressions, readings)
    sources = {source for expression in expressions.values() for source in expression.tags}
    modes = _modes_in_use(
        table, [*eligible, *sources, *condition_tags(recipe.running_when), *condition_tags(recipe.valid_when)]
    )
    mode_tags = {mode_tag(column, word) for column, words in modes.items() for word in words}
    tags = tuple(tag for tag in table.tags if tag in eligible or tag in sources or tag in mode_tags)
    rows = reduce_samples(row_ends, table.columns(tags), grid)

    stopped, invalid, dropped_rows = rule_out(table, recipe, grid, rows.time)
    present = {}
    ahead = {}
    for tag in targets:
        present[tag] = np.where(invalid, np.nan, measured_at(table, tag, grid, rows.time))
        ahead[tag] = np.where(stopped, np.nan, at_times(rows.time, present[tag], rows.time + (recipe.horizon or 0)))
    return Dataset(
        recipe=recipe,
        grid=grid,
        tags=tags,
        rows=rows,
        target=ahead[recipe.target],
        other_targets={tag: ahead[tag] for tag in recipe.other_targets},
        present_target=present[recipe.target],
        stopped=stopped,
        expressions=expressions,
        eligible=eligible,
        units=table.units,
        dropped={**dropped_rows, **_dropped_in_reading(history, table, targets), **readings},
        off_plc=table.not_on_plc,
        readings=tuple(
            measured_at(table, tag, grid, rows.time) for tag in _readings_behind(table, recipe, [recipe.target])
        ),
        modes=modes,
    )


def _with_targets(history: Table, recipe: Recipe) -> Table:
    """Add a column for each target that is derived, or that the lab measures. Lab results are of the target itself."""
    table = history
    for name in dict.fromkeys([recipe.target, *recipe.other_targets]):
        if name not in recipe.derived:
            continue
        if recipe.own_past:
            raise InputError(f"{name!r} is derived, so a gateway cannot read its past; leave out --own-past.")
        table = with_derived_target(table, name, _derived_tag(history, (), name, recipe.derived[name]))
    if recipe.reference:
        return with_references(table, recipe.reference, recipe.target, recipe.reading)
    return table


def _readings_behind(table: Table, recipe: Recipe, targets: Sequence[str]) -> dict[str, str]:
    """Give the tags that are a derived target's own measurement, each with that cause, unless the recipe wants them."""
    return {
        tag: f"may be the measurement behind {target!r}; if it is not, give --keep"
        for target in targets
        if target in recipe.derived
        for tag in measurements_behind(table, target, Expression(recipe.derived[target]))
        if tag not in (*recipe.keep, *recipe.forced)
    }


def _completed(recipe: Recipe, table: Table) -> Recipe:
    """Fill in what the recipe leaves to the data, and spell each tag as the table does."""
    target = table.require(recipe.target)
    step = usual_step(table.times)
    period = recipe.period or table.resolution or step
    if period < step:
        raise InputError(
            f"the period is {format_duration(period)}, but {table.name} has a sample every {format_duration(step)}; "
            "give at least that."
        )
    horizon = recipe.horizon_rows * period if recipe.horizon is None else recipe.horizon
    if horizon % period:
        raise InputError(f"the horizon must be a whole number of the {format_duration(period)} rows.")

    _check_ahead(recipe.ahead or 0, horizon, period)

    def spelled(tag: str) -> str:
        return tag if tag in recipe.derived else table.require(tag)

    manipulated = {spelled(tag): direction for tag, direction in recipe.manipulated.items()}
    sign = {spelled(tag): direction for tag, direction in recipe.sign.items()}
    for tag, direction in sign.items():
        if manipulated.get(tag, direction) != direction:
            raise InputError(f"--sign and --manipulated give {tag!r} opposite signs; remove one.")
    for tag in recipe.dead_time:
        if 2 * recipe.dead_time_bounds(tag)[0] > table.times[-1] - table.times[0]:
            raise InputError(f"the dead time of {tag!r} is over half of the time in {table.name}; give more history.")

    other_targets = [tag for tag in map(table.require, recipe.other_targets) if tag != target]
    return structs.replace(
        recipe,
        target=target,
        other_targets=tuple(dict.fromkeys(other_targets)),
        unit=recipe.unit or table.units.get(target, ""),
        period=Interval(period),
        hold_off=Duration(HOLD_OFF_ROWS * period) if recipe.hold_off is None else recipe.hold_off,
        keep=tuple(map(spelled, recipe.keep)),
        force=tuple(map(spelled, recipe.force)),
        manipulated=manipulated,
        sign=sign,
        dead_time={spelled(tag): text for tag, text in recipe.dead_time.items()},
        horizon=Duration(horizon),
    )


def _check_ahead(ahead: int, horizon: int, period: int) -> None:
    if ahead and horizon:
        raise InputError("--ahead forecasts every lead up to one time, and --horizon only that one; give one of them.")
    if ahead % period or ahead > MAX_AHEAD_ROWS * period:
        raise InputError(
            f"--ahead is {format_duration(ahead)}; give a whole number of the {format_duration(period)} rows, "
            f"up to {format_duration(MAX_AHEAD_ROWS * period)}."
        )


def _check_size(table: Table, row_ends: Ints, period: int) -> None:
    rows = np.count_nonzero(np.diff(row_ends)) + 1
    if rows > MAX_DATASET_ROWS:
        multiple = min(multiple for multiple in ROUND_MULTIPLES if multiple * MAX_DATASET_ROWS >= rows)
        raise InputError(
            f"{table.name} makes {rows:,} rows, and the limit is {MAX_DATASET_ROWS:,}; "
            f"give --period {format_duration(period * multiple)}."
        )


def _derived_tag(table: Table, targets: Sequence[str], name: str, text: str) -> Expression:
    if table.find(name) is not None:
        raise InputError(f"{table.name} already has a tag {name!r}; give the derived tag another name.")
    expression = Expression(text)
    for tag in expression.tags:
        if table.require(tag) in targets:
            raise InputError(f"{name!r} is derived from the target, {tag!r}, which a soft sensor must do without.")
        if table.require(tag) != tag:
            raise InputError(f"the expression {text!r} names {tag!r}; spell it {table.require(tag)!r}.")
    return expression


def _eligible_tags(
    table: Table, recipe: Recipe, expressions: Mapping[str, Expression], readings: Collection[str]
) -> tuple[str, ...]:
    """Give the measured and derived tags that may become inputs, in the table's order."""
    known = [*table.tags, *expressions]
    targets = {recipe.target, *recipe.other_targets}
    allowed = {*_matching(known, recipe.inputs), *expressions, *recipe.forced, *recipe.keep}
    allowed -= {*_matching(known, recipe.exclude), *targets, *readings, *table.not_on_plc}

    # A calibration flag says nothing of the plant. But load may stand in a condition too, so only flags are barred.
    if recipe.valid_when:
        for tag in map(table.require, Expression(recipe.valid_when).tags):
            _, values = table.logged(tag)
            if len(np.unique(values)) <= MAX_FLAG_STATES:
                allowed.discard(tag)

    # A derived tag must be computable on the gateway, and must carry no barred reading, nor a tag past its sign.
    barred_sources = {*table.not_on_plc, *recipe.signs, *readings}
    allowed -= {name for name, expression in expressions.items() if barred_sources.intersection(expression.tags)}

    barred = set(recipe.forced) - allowed
    if barred:
        raise InputError(
            f"{min(barred)!r} is declared as an input, but is excluded, not on the PLC, the target, a flag of "
            "--valid-when, or derived from a tag that has a sign."
        )
    if recipe.own_past:
        allowed |= targets
    return tuple(tag for tag in known if tag in allowed)


def _modes_in_use(table: Table, tags: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Give all the words of each column of modes that any of these tags belongs to."""
    modes = modes_in(table)
    return {column: words for column, words in modes.items() if any(mode_tag(column, word) in tags for word in words)}


def _matching(tags: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Give the tags that match any of some globs, in their own order."""
    matched: set[str] = set()
    for pattern in patterns:
        if pattern in tags:  # A tag's very name is never taken for a glob.
            matched.add(pattern)
            continue
        matches = [tag for tag in tags if fnmatchcase(tag.casefold(), pattern.casefold())]
        if not matches and "," in pattern:
            matches = _matching(tags, [part.strip() for part in pattern.split(",")])
        if not matches:
            raise InputError(f"no tag matches {pattern!r}; {choose_from(map(repr, tags), repr(pattern))}.")
        matched.update(matches)
    return [tag for tag in tags if tag in matched]


def _dropped_in_reading(history: Table, table: Table, targets: Sequence[str]) -> dict[str, str]:
    """Give what was left out before any row was looked at. `table` is the history with its lab results joined."""
    dropped = {}
    lab_notes = table.notes[len(history.notes) :]
    if lab_notes:
        dropped["some lab results"] = lab_notes[-1].rstrip(".")
    for tag in table.tags:
        if tag in table.not_on_plc and tag not in targets:
            dropped[tag] = "is not on the PLC"
    return dropped
