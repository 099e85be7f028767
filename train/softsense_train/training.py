"""Training: history in; a scored, self-testing model out."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
from msgspec.structs import replace

from softsense import __version__
from softsense.arrays import Arrays, Floats
from softsense.bundle import Bundle, build
from softsense.errors import InputError
from softsense.manifest import Training
from softsense.models import load_forward
from softsense.sensor.estimates import Quality
from softsense.sensor.spec import Feature, Member, Output, Spec, Verdict
from softsense.times import Interval
from softsense_train.analysis.inputs import Choice, choose_inputs
from softsense_train.evaluation.baselines import pls_estimates
from softsense_train.evaluation.metrics import rmse, score
from softsense_train.evaluation.splits import SCORED_SHARE
from softsense_train.historian.table import Table
from softsense_train.models import family
from softsense_train.problem import Problem
from softsense_train.progress import track
from softsense_train.recipe import Recipe
from softsense_train.study import LEAST_ROWS, Study, prepare

COVERAGE = 0.95
# Skill is the share of the mean's RMSE that the model removes. Choosing among many tags yields a little by luck.
LEAST_SKILL, USABLE_SKILL = 0.05, 0.25


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    recipe: Recipe  # complete: with the same data it gives the same model
    choice: Choice


def train(table: Table, recipe: Recipe) -> Trained:
    """Choose and fit on the first four fifths, score on the last fifth, then refit the same choices on all rows."""
    name = "relm" if recipe.model == "auto" else recipe.model
    chosen_family = family(name)
    study = prepare(table, recipe)
    early, scored_from = _split(study, recipe)

    choice = choose_inputs(early, recipe)
    problem = early.problem(early.inputs(choice.delays), choice.features)
    members = [Member(name, 1.0, choice.features, chosen_family.tune(problem, recipe.seed))]
    interval, skill = _validate(problem, members[0], recipe.seed)

    def fit(on: Study, verdict: Verdict) -> tuple[Spec, list[Arrays], Floats]:
        inputs = on.inputs(choice.delays)
        target = table.require(recipe.target)
        minimum = 0.0 if np.nanmin(on.target) >= 0 else None
        output = Output(target, interval, recipe.unit or table.units.get(target, ""), minimum)
        spec = Spec(on.grid, inputs, tuple(members), output, on.hold, int(recipe.horizon), verdict)
        arrays = [_fit_member(on.problem(inputs, member.features), member, recipe.seed) for member in members]
        return spec, arrays, np.array([np.nanmedian(on.column(tag)) for tag in spec.tags])

    spec, arrays, typical = fit(early, _verdict(skill))
    training = _score(build(spec, arrays, None, typical), table, study, early, choice, scored_from, skill, recipe)
    if recipe.refit:
        spec, arrays, typical = fit(study.without_wild_targets(), spec.verdict)
    complete = replace(recipe, period=Interval(study.grid.period))
    return Trained(build(spec, arrays, training, typical), complete, choice)


def _split(study: Study, recipe: Recipe) -> tuple[Study, int]:
    """The rows to learn from, and the place of the first row to score."""
    known = np.flatnonzero(np.isfinite(study.target))
    needed = round(LEAST_ROWS / (1 - SCORED_SHARE))
    if len(known) < needed:
        raise InputError(
            f"{recipe.target!r} has a value in {len(known)} rows; training needs {needed} at the very least."
        )
    scored_from = int(known[round(len(known) * (1 - SCORED_SHARE))])
    # A forecast's target lies ahead of its row, and must not lie among the scored rows either.
    early = study.until(int(study.rows.time[scored_from]) - recipe.horizon - 1).without_wild_targets()
    if np.isfinite(early.target).sum() < LEAST_ROWS or np.nanmin(early.target) == np.nanmax(early.target):
        raise InputError(
            f"{recipe.target!r} does not move in the first four fifths of the data; there is nothing to learn."
        )
    return early, scored_from


def _fit_member(problem: Problem, member: Member, seed: int) -> Arrays:
    arrays = family(member.family).fit(problem, member.settings, seed)
    return {**arrays, "x_scaling": problem.x_scaling, "y_scaling": problem.y_scaling}


def _validate(problem: Problem, member: Member, seed: int) -> tuple[float, float]:
    """Half the 95% interval, and the skill, from the residuals on forward folds."""
    errors, errors_of_mean = [], []
    for fold in track(problem.folds, "Validating"):
        forward = load_forward(member.family, member.settings, _fit_member(problem.before(fold.start), member, seed))
        errors.append(forward(problem.x[fold]) - problem.y[fold])
        errors_of_mean.append(problem.y[: fold.start].mean() - problem.y[fold])
    interval = np.quantile(np.abs(np.concatenate(errors)), COVERAGE, method="higher") * problem.y_scaling[1]
    return float(interval), 1 - rmse(np.concatenate(errors)) / max(rmse(np.concatenate(errors_of_mean)), 1e-12)


def _verdict(skill: float) -> Verdict:
    return "usable" if skill >= USABLE_SKILL else "weak" if skill >= LEAST_SKILL else "no_skill"


def _score(
    bundle: Bundle, table: Table, study: Study, early: Study, choice: Choice, first: int, skill: float, recipe: Recipe
) -> Training:
    sensor = bundle.sensor()
    estimates = sensor.replay(table.times, table.columns(sensor.tags))
    measured = np.where(np.isfinite(estimates.value), study.target, np.nan)[first:]
    inputs = early.inputs(dict.fromkeys(choice.dead_times, 0))
    plain: Sequence[Feature] = [Feature(tag, 0, study.grid.period) for tag in choice.dead_times]
    pls = pls_estimates(early.problem(inputs, plain, complete=False), study.feature_values(inputs, plain)[first:])
    rivals = {"model": estimates.value[first:], "pls": pls, "mean": np.full(len(measured), np.nanmean(early.target))}
    known = np.isfinite(measured)
    inside = (estimates.low[first:] <= measured) & (measured <= estimates.high[first:])
    return Training(
        first=int(study.rows.time[0]),
        last=int(study.rows.time[-1]),
        rows=len(study.rows),
        scored_rows=int(known.sum()),
        refitted=recipe.refit,
        skill=skill,
        scores={name: score(estimate, measured) for name, estimate in rivals.items()},
        covered=float(inside[known].mean()) if known.any() else None,
        good=float(np.mean(estimates.quality[first:] == Quality.GOOD)),
        libraries={"softsense": __version__} | {name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    )
