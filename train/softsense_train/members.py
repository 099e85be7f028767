"""The members of a blend: tuning them, validating them together, and fitting them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from softsense.arrays import Arrays
from softsense.models import load_forward
from softsense.sensor.spec import Member, Verdict
from softsense_train.analysis.drift import TRAILING_ROWS
from softsense_train.evaluation.metrics import rmse
from softsense_train.models import family
from softsense_train.problem import Problem
from softsense_train.progress import track
from softsense_train.recipe import Recipe

COVERAGE = 0.95
# Skill is the share of the mean's RMSE that the model removes. Choosing among many tags yields a little by luck.
LEAST_SKILL, USABLE_SKILL = 0.05, 0.25


@dataclass(frozen=True)
class Validation:
    interval: float  # half the width that held 95% of the residuals on forward folds, in the target's units
    skill: float

    @property
    def verdict(self) -> Verdict:
        return "usable" if self.skill >= USABLE_SKILL else "weak" if self.skill >= LEAST_SKILL else "no_skill"


def tune_members(problem: Problem, recipe: Recipe) -> tuple[Member, ...]:
    """One member for each drift filter that the family can use, weighted equally."""
    name = "relm" if recipe.model == "auto" else recipe.model
    filters = TRAILING_ROWS if family(name).FILTERS_DRIFT else (0,)
    tuned = [family(name).tune(replace(problem, drift=rows), recipe) for rows in track(filters, f"Tuning {name}")]
    return tuple(
        Member(name, 1 / len(filters), problem.features, settings | ({"drift_rows": rows} if rows else {}))
        for rows, settings in zip(filters, tuned, strict=True)
    )


def fit_member(problem: Problem, member: Member, recipe: Recipe) -> Arrays:
    filtered = replace(problem, drift=int(member.settings.get("drift_rows", 0)))
    arrays = family(member.family).fit(filtered, member.settings, recipe)
    return {**arrays, "x_scaling": problem.x_scaling, "y_scaling": problem.y_scaling}


def validate(problem: Problem, members: Sequence[Member], recipe: Recipe) -> Validation:
    by_fold, of_mean = [], []
    for fold in track(problem.folds, "Validating"):
        known, errors = problem.before(fold.start), -problem.y[fold]
        of_mean.append(errors + known.y.mean())
        for member in members:
            forward = load_forward(member.family, member.settings, fit_member(known, member, recipe))
            errors = errors + member.weight * forward(problem.x[fold])
        by_fold.append(errors)
    residuals = np.concatenate(by_fold)
    interval = np.quantile(np.abs(residuals), COVERAGE, method="higher") * problem.y_scaling[1]
    return Validation(float(interval), 1 - rmse(residuals) / max(rmse(np.concatenate(of_mean)), 1e-12))
