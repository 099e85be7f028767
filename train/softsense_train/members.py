"""The members of a blend: tuning them, validating them together, and fitting them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from softsense.arrays import Arrays, Floats, Ints
from softsense.errors import InputError, choose_from
from softsense.sensor.spec import Member, Verdict
from softsense_train.analysis.drift import TRAILING_ROWS
from softsense_train.analysis.inputs import Choice
from softsense_train.evaluation.metrics import rmse
from softsense_train.guards.signs import fit_signed
from softsense_train.models import AUTO, family
from softsense_train.models.trials import estimate, option
from softsense_train.problem import Problem, record_tape
from softsense_train.progress import track
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning
from softsense_train.study import Study

MOST_ROWS = 150_000  # spread evenly; more rows of the same history change nothing but the time taken
COVERAGE = 0.95
# Skill is the share of the mean's RMSE that the model removes. Choosing among many tags yields a little by luck.
LEAST_SKILL, USABLE_SKILL = 0.05, 0.25


@dataclass(frozen=True)
class Validation:
    interval: float  # half the width that held 95% of the residuals on forward folds, in the target's units
    skill: float
    errors: tuple[tuple[Ints, Floats], ...] = ()  # each fold's rows of the study, and its errors in those units

    @property
    def verdict(self) -> Verdict:
        return "usable" if self.skill >= USABLE_SKILL else "weak" if self.skill >= LEAST_SKILL else "no_skill"


def member_problem(study: Study, choice: Choice) -> Problem:
    """The chosen inputs as the recipe's family takes them, less the manipulated ones and their effect."""
    recipe, offset = study.recipe, None
    if signed := fit_signed(study, choice):
        study, offset = replace(study, target=study.target - signed.effect), signed.effect
        choice = replace(choice, tags=tuple(tag for tag in choice.tags if tag not in recipe.manipulated))
        if not choice.tags:
            raise InputError("every input is declared as manipulated; a model needs at least one that is not.")
    problem = _laid_out(study, choice)
    return problem if offset is None else replace(problem, explained=offset[problem.rows] / problem.y_scaling[1])


def _laid_out(study: Study, choice: Choice) -> Problem:
    recipe = study.recipe
    chosen_family, others = family(family_name(recipe)), dict(study.other_targets)
    if option(recipe, "forecast_inputs", False, True):
        others |= {tag: study.ahead(tag) for tag in choice.tags if tag != recipe.target}
    features = choice.features(study, chosen_family.sequential)
    if chosen_family.recurrent:
        tags, steps = len(choice.tags), len(features) // len(choice.tags)
        by_step = tuple(feature for step in range(steps) for feature in features[step::steps])
        tape = record_tape(study.feature_pieces(study.inputs(choice.tags), by_step), tags)
        return study.problem(choice.tags, by_step[:tags], {}).with_tape(by_step, tape)
    return study.problem(choice.tags, features, others if chosen_family.several_outputs else {}).thinned(MOST_ROWS)


def tune_members(problem: Problem, recipe: Recipe) -> tuple[tuple[Member, ...], Tuning]:
    """One member for each drift filter that the family can use, weighted equally; and how the first was tuned."""
    name = family_name(recipe)
    filters = TRAILING_ROWS if family(name).filters_drift else (0,)
    tunings = [family(name).tune(replace(problem, drift=rows), recipe) for rows in track(filters, f"Tuning {name}")]
    return tuple(
        Member(name, 1 / len(filters), problem.features, tuning.settings | ({"drift_rows": rows} if rows else {}))
        for rows, tuning in zip(filters, tunings, strict=True)
    ), tunings[0]


def check_settings(recipe: Recipe) -> None:
    name = family_name(recipe)
    for key in (*recipe.settings, *(key for stage in recipe.grid for key in stage if key not in ("inputs", "steps"))):
        if key not in family(name).settings:
            raise InputError(f"{name} has no setting {key!r}; {choose_from(family(name).settings)}.")


def family_name(recipe: Recipe) -> str:
    return AUTO if recipe.model == "auto" else recipe.model


def fit_member(problem: Problem, member: Member, recipe: Recipe) -> Arrays:
    filtered = replace(problem, drift=int(member.settings.get("drift_rows", 0)))
    arrays = family(member.family).fit(filtered, member.settings, recipe)
    return {**arrays, "x_scaling": problem.x_scaling, "y_scaling": problem.y_scaling}


def validate(problem: Problem, members: Sequence[Member], recipe: Recipe) -> Validation:
    by_fold, of_mean = [], []
    folds = problem.folds
    if any(family(member.family).recurrent for member in members):  # the same rows, in half as many fits
        folds = [slice(first.start, second.stop) for first, second in zip(folds[::2], folds[1::2], strict=True)]
    for fold in track(folds, "Validating"):
        known, errors = problem[: fold.start], -problem.y[fold]
        of_mean.append(known.whole_y.mean() - problem[fold].whole_y)
        for member in members:
            arrays = fit_member(known, member, recipe)
            errors = errors + member.weight * estimate(member.family, member.settings, arrays, problem[fold])
        by_fold.append(errors)
    residuals = np.concatenate(by_fold)
    interval = np.quantile(np.abs(residuals), COVERAGE, method="higher") * problem.y_scaling[1]
    skill = 1 - rmse(residuals) / max(rmse(np.concatenate(of_mean)), 1e-12)
    scaled = [(problem.rows[fold], errors * problem.y_scaling[1]) for fold, errors in zip(folds, by_fold, strict=True)]
    return Validation(float(interval), skill, tuple(scaled))
