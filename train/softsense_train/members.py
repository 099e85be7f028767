"""The members of a blend: tuning them, validating them together, and fitting them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from softsense.arrays import Arrays, Floats, Ints
from softsense.errors import InputError, choose_from
from softsense.sensor.spec import Member, Verdict
from softsense_train.analysis.drift import TRAILING_ROWS
from softsense_train.analysis.inputs import Choice
from softsense_train.evaluation.metrics import rmse
from softsense_train.guards.signs import fit_signed
from softsense_train.models import DEFAULT_FAMILY, family
from softsense_train.models.trials import estimate, option
from softsense_train.problem import Problem, record_tape
from softsense_train.progress import track
from softsense_train.recipe import Recipe
from softsense_train.relevance import independent_rows
from softsense_train.search.space import Tuning
from softsense_train.study import Study

MOST_ROWS = 150_000  # spread evenly; more rows of the same history change nothing but the time taken
COVERAGE, LEAST_INDEPENDENT = 0.95, 4
# Skill is the share of the mean's RMSE that the model removes. Choosing among many tags yields a little by luck.
LEAST_SKILL, USABLE_SKILL = 0.05, 0.25


@dataclass(frozen=True)
class Validation:
    interval: float  # half the width that holds 95% of new errors, in the target's units
    skill: float
    errors: tuple[tuple[Ints, Floats], ...] = ()  # each fold's rows of the study, and its errors in those units

    @property
    def verdict(self) -> Verdict:
        return "usable" if self.skill >= USABLE_SKILL else "weak" if self.skill >= LEAST_SKILL else "no_skill"


@dataclass(frozen=True)
class Fitting:
    """All that was chosen, and how well it did."""

    choice: Choice
    members: tuple[Member, ...]
    tuning: Tuning
    validation: Validation


def one_family(study: Study, choice: Choice, validated: bool) -> Fitting:
    problem = member_problem(study, choice)
    members, tuning = tune_members(problem, study.recipe)
    if not validated:
        return Fitting(choice, members, tuning, Validation(0.0, 0.0))
    return Fitting(
        choice, members, tuning, validation_of(problem, members, fold_errors(problem, members, study.recipe))
    )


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
    chosen_family, others = family(recipe.model), dict(study.other_targets)
    if option(recipe, "forecast_inputs", False, True):
        others |= {tag: study.ahead(tag) for tag in choice.tags if tag != recipe.target}
    features = choice.features(study, chosen_family.sequential)
    if chosen_family.recurrent:
        count, steps = len(choice.tags), len(features) // len(choice.tags)
        by_step = tuple(feature for step in range(steps) for feature in features[step::steps])
        tape = record_tape(study.feature_pieces(study.inputs(choice.tags), by_step), count)
        return study.problem(choice.tags, by_step[:count], {}).with_tape(by_step, tape)
    features = tuple(dict.fromkeys((*features, *choice.wider)))
    tags = list(dict.fromkeys(feature.tag for feature in features))
    return study.problem(tags, features, others if chosen_family.several_outputs else {}, MOST_ROWS)


def tune_members(problem: Problem, recipe: Recipe) -> tuple[tuple[Member, ...], Tuning]:
    """One member for each drift filter that the family can use, weighted equally; and how the first was tuned."""
    name = DEFAULT_FAMILY if recipe.model == "auto" else recipe.model
    filters = TRAILING_ROWS if family(name).filters_drift else (0,)
    tunings = [family(name).tune(replace(problem, drift=rows), recipe) for rows in track(filters, f"Tuning {name}")]
    return tuple(
        Member(name, 1 / len(filters), problem.features, tuning.settings | ({"drift_rows": rows} if rows else {}))
        for rows, tuning in zip(filters, tunings, strict=True)
    ), tunings[0]


def check_settings(recipe: Recipe) -> None:
    name = recipe.model
    for key in (*recipe.settings, *(key for stage in recipe.grid for key in stage if key not in ("inputs", "steps"))):
        if key not in family(name).settings:
            raise InputError(f"{name} has no setting {key!r}; {choose_from(family(name).settings)}.")


def fit_member(problem: Problem, member: Member, recipe: Recipe) -> Arrays:
    problem = problem.of(member.features)
    filtered = replace(problem, drift=int(member.settings.get("drift_rows", 0)))
    arrays = family(member.family).fit(filtered, member.settings, recipe)
    return {**arrays, "x_scaling": problem.x_scaling, "y_scaling": problem.y_scaling}


def fold_errors(problem: Problem, members: Sequence[Member], recipe: Recipe) -> list[tuple[slice, Floats]]:
    """Each forward fold, with its (rows, members) scaled errors."""
    folds, found = problem.folds, []
    if any(family(member.family).recurrent for member in members):  # the same rows, in half as many fits
        folds = [slice(first.start, second.stop) for first, second in zip(folds[::2], folds[1::2], strict=True)]
    for fold in track(folds, "Validating"):
        known, new = problem[: fold.start], problem[fold]
        estimates = [
            estimate(own.family, own.settings, fit_member(known, own, recipe), new.of(own.features)) for own in members
        ]
        found.append((fold, np.column_stack(estimates) - new.y[:, None]))
    return found


def allowance(residuals: Floats) -> float:
    """How much larger than these the errors must be taken to be, since few independent ones fix their size poorly."""
    share = (1 + COVERAGE) / 2
    return float(stdtrit(max(independent_rows(residuals), LEAST_INDEPENDENT), share) / ndtri(share))


def validation_of(problem: Problem, members: Sequence[Member], errors: Sequence[tuple[slice, Floats]]) -> Validation:
    weights, scale = np.array([member.weight for member in members]), float(problem.y_scaling[1])
    by_fold = tuple((problem.rows[fold], own @ weights * scale) for fold, own in errors)
    of_mean = np.concatenate([problem[: fold.start].whole_y.mean() - problem[fold].whole_y for fold, _ in errors])
    residuals = np.concatenate([own for _, own in by_fold])
    interval = float(np.quantile(np.abs(residuals), COVERAGE, method="higher")) * allowance(residuals)
    return Validation(interval, 1 - rmse(residuals) / max(rmse(of_mean) * scale, 1e-12), by_fold)
