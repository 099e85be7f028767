"""Training: history in; a scored, self-testing model out."""

from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
from msgspec.structs import replace

from softsense import __version__
from softsense.bundle import Bundle, build
from softsense.errors import InputError
from softsense.manifest import Training
from softsense.sensor.spec import Member, Output, Spec
from softsense.times import Interval
from softsense_train.analysis.inputs import Choice, choose_inputs
from softsense_train.evaluation.holdout import Holdout, replay_holdout
from softsense_train.evaluation.splits import SCORED_SHARE
from softsense_train.historian.table import Table
from softsense_train.members import Validation, fit_member, tune_members, validate
from softsense_train.recipe import Recipe
from softsense_train.study import LEAST_ROWS, Study, prepare

MOST_FITTED_ROWS = 150_000  # spread evenly; more rows of the same history change nothing but the time taken


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    recipe: Recipe  # complete: with the same data it gives the same model
    choice: Choice
    holdout: Holdout


def train(table: Table, recipe: Recipe) -> Trained:
    """Choose and fit on the first four fifths, score on the last fifth, then refit the same choices on all rows."""
    study = prepare(table, recipe)
    recipe = _completed(recipe, table, study)
    early, first_scored = _split(study, recipe)
    choice = choose_inputs(early, recipe)
    problem = early.problem(early.inputs(choice.delays), choice.features).thinned(MOST_FITTED_ROWS)
    members = tune_members(problem, recipe)
    validation = validate(problem, members, recipe)
    scored = _fit(early, choice, members, validation, recipe)
    holdout = replay_holdout(scored, table, study, early, first_scored, list(choice.dead_times))
    final = _fit(study.without_wild_targets(), choice, members, validation, recipe) if recipe.refit else scored
    return Trained(final.with_training(_record(study, holdout, validation, recipe)), recipe, choice, holdout)


def _completed(recipe: Recipe, table: Table, study: Study) -> Recipe:
    target = table.require(recipe.target)
    return replace(
        recipe, target=target, unit=recipe.unit or table.units.get(target, ""), period=Interval(study.grid.period)
    )


def _split(study: Study, recipe: Recipe) -> tuple[Study, int]:
    """The rows to learn from, and the place of the first row to score."""
    known, needed = np.flatnonzero(np.isfinite(study.target)), round(LEAST_ROWS / (1 - SCORED_SHARE))
    if len(known) < needed:
        raise InputError(f"{recipe.target!r} has a value in {len(known)} rows; training needs at least {needed}.")
    first_scored = int(known[round(len(known) * (1 - SCORED_SHARE))])
    # A forecast's target lies ahead of its row, and must not lie among the scored rows either.
    early = study.until(int(study.rows.time[first_scored]) - recipe.horizon - 1).without_wild_targets()
    if len(np.unique(early.target[np.isfinite(early.target)])) < 2:
        raise InputError(f"{recipe.target!r} does not move in the first four fifths of the data; give more history.")
    return early, first_scored


def _fit(study: Study, choice: Choice, members: tuple[Member, ...], validation: Validation, recipe: Recipe) -> Bundle:
    inputs = study.inputs(choice.delays)
    output = Output(recipe.target, validation.interval, recipe.unit, 0.0 if np.nanmin(study.target) >= 0 else None)
    spec = Spec(study.grid, inputs, members, output, study.hold, int(recipe.horizon), validation.verdict)
    problem = study.problem(inputs, choice.features).thinned(MOST_FITTED_ROWS)
    typical = np.array([np.nanmedian(study.column(tag)) for tag in spec.tags])
    return build(spec, [fit_member(problem, member, recipe) for member in members], typical)


def _record(study: Study, holdout: Holdout, validation: Validation, recipe: Recipe) -> Training:
    return Training(
        first=int(study.rows.time[0]),
        last=int(study.rows.time[-1]),
        rows=len(study.rows),
        scored_rows=int(holdout.scored.sum()),
        refitted=recipe.refit,
        skill=validation.skill,
        scores=holdout.scores(),
        covered=holdout.covered(),
        good=holdout.good(),
        libraries={"softsense": __version__} | {name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    )
