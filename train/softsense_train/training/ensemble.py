"""The members of a blend: tuning them, validating them together, and fitting them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from softsense.arrays import Arrays, Floats, Ints
from softsense.errors import InputError, choose_from
from softsense.sensor.spec import Member, Verdict
from softsense_train.dataset.dataset import Dataset
from softsense_train.dataset.design_matrix import DesignMatrix, store_sequences
from softsense_train.models import DEFAULT_FAMILY, family
from softsense_train.models.tuning import estimate, option
from softsense_train.numerics.ard import independent_rows
from softsense_train.numerics.detrend import TRAILING_ROWS
from softsense_train.numerics.metrics import rmse
from softsense_train.progress import track
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning
from softsense_train.selection.choose import Selection
from softsense_train.training.signed_inputs import fit_signed

MAX_FITTED_ROWS = 150_000  # spread evenly; more rows of the same history change nothing but the time taken
COVERAGE, MIN_INDEPENDENT = 0.95, 4
# Skill is the share of the mean's RMSE that the model removes. Choosing among many tags yields a little by luck.
MIN_SKILL, USABLE_SKILL = 0.05, 0.25


@dataclass(frozen=True)
class Validation:
    interval: float  # half the width that holds 95% of new errors, in the target's units
    skill: float
    errors: tuple[tuple[Ints, Floats], ...] = ()  # each fold's rows of the study, and its errors in those units

    @property
    def verdict(self) -> Verdict:
        return "usable" if self.skill >= USABLE_SKILL else "weak" if self.skill >= MIN_SKILL else "no_skill"


@dataclass(frozen=True)
class TunedEnsemble:
    """All that was chosen, and how well it did."""

    selection: Selection
    members: tuple[Member, ...]
    tuning: Tuning
    validation: Validation


def one_family(dataset: Dataset, selection: Selection, validated: bool) -> TunedEnsemble:
    matrix = member_matrix(dataset, selection)
    members, tuning = tune_members(matrix, dataset.recipe)
    if not validated:
        return TunedEnsemble(selection, members, tuning, Validation(0.0, 0.0))
    return TunedEnsemble(
        selection, members, tuning, validation_of(matrix, members, fold_errors(matrix, members, dataset.recipe))
    )


def member_matrix(dataset: Dataset, selection: Selection) -> DesignMatrix:
    """The chosen inputs as the recipe's family takes them, less the manipulated ones and their effect."""
    recipe, offset = dataset.recipe, None
    if signed := fit_signed(dataset, selection):
        dataset, offset = replace(dataset, target=dataset.target - signed.effect), signed.effect
        selection = replace(selection, tags=tuple(tag for tag in selection.tags if tag not in recipe.manipulated))
        if not selection.tags:
            raise InputError("every input is declared as manipulated; a model needs at least one that is not.")
    matrix = _laid_out(dataset, selection)
    return matrix if offset is None else replace(matrix, explained=offset[matrix.rows] / matrix.y_scaling[1])


def _laid_out(dataset: Dataset, selection: Selection) -> DesignMatrix:
    recipe = dataset.recipe
    chosen_family, others = family(recipe.model), dict(dataset.other_targets)
    if option(recipe, "forecast_inputs", False, True):
        others |= {tag: dataset.ahead(tag) for tag in selection.tags if tag != recipe.target}
    features = selection.features(dataset, chosen_family.sequential)
    if chosen_family.recurrent:
        count, steps = len(selection.tags), len(features) // len(selection.tags)
        by_step = tuple(feature for step in range(steps) for feature in features[step::steps])
        store = store_sequences(dataset.feature_pieces(dataset.inputs(selection.tags), by_step), count)
        return dataset.design_matrix(selection.tags, by_step[:count], {}).with_store(by_step, store)
    features = tuple(dict.fromkeys((*features, *selection.wider)))
    tags = list(dict.fromkeys(feature.tag for feature in features))
    return dataset.design_matrix(tags, features, others if chosen_family.several_outputs else {}, MAX_FITTED_ROWS)


def tune_members(matrix: DesignMatrix, recipe: Recipe) -> tuple[tuple[Member, ...], Tuning]:
    """One member for each drift filter that the family can use, weighted equally; and how the first was tuned."""
    name = DEFAULT_FAMILY if recipe.model == "auto" else recipe.model
    filters = TRAILING_ROWS if family(name).filters_drift else (0,)
    tunings = [
        family(name).tune(replace(matrix, high_pass_rows=rows), recipe) for rows in track(filters, f"Tuning {name}")
    ]
    return tuple(
        Member(name, 1 / len(filters), matrix.features, tuning.settings | ({"drift_rows": rows} if rows else {}))
        for rows, tuning in zip(filters, tunings, strict=True)
    ), tunings[0]


def check_settings(recipe: Recipe) -> None:
    name = recipe.model
    for key in (*recipe.settings, *(key for stage in recipe.grid for key in stage if key not in ("inputs", "steps"))):
        if key not in family(name).settings:
            raise InputError(f"{name} has no setting {key!r}; {choose_from(family(name).settings)}.")


def fit_member(matrix: DesignMatrix, member: Member, recipe: Recipe) -> Arrays:
    matrix = matrix.of(member.features)
    filtered = replace(matrix, high_pass_rows=int(member.settings.get("drift_rows", 0)))
    arrays = family(member.family).fit(filtered, member.settings, recipe)
    return {**arrays, "x_scaling": matrix.x_scaling, "y_scaling": matrix.y_scaling}


def fold_errors(matrix: DesignMatrix, members: Sequence[Member], recipe: Recipe) -> list[tuple[slice, Floats]]:
    """Each forward fold, with its (rows, members) scaled errors."""
    folds, found = matrix.folds, []
    if any(family(member.family).recurrent for member in members):  # the same rows, in half as many fits
        folds = [slice(first.start, second.stop) for first, second in zip(folds[::2], folds[1::2], strict=True)]
    for fold in track(folds, "Validating"):
        known, new = matrix[: fold.start], matrix[fold]
        estimates = [
            estimate(own.family, own.settings, fit_member(known, own, recipe), new.of(own.features)) for own in members
        ]
        found.append((fold, np.column_stack(estimates) - new.y[:, None]))
    return found


def small_sample_factor(residuals: Floats) -> float:
    """How much larger than these the errors must be taken to be, since few independent ones fix their size poorly."""
    share = (1 + COVERAGE) / 2
    return float(stdtrit(max(independent_rows(residuals), MIN_INDEPENDENT), share) / ndtri(share))


def validation_of(
    matrix: DesignMatrix, members: Sequence[Member], errors: Sequence[tuple[slice, Floats]]
) -> Validation:
    weights, scale = np.array([member.weight for member in members]), float(matrix.y_scaling[1])
    by_fold = tuple((matrix.rows[fold], own @ weights * scale) for fold, own in errors)
    of_mean = np.concatenate([matrix[: fold.start].whole_y.mean() - matrix[fold].whole_y for fold, _ in errors])
    residuals = np.concatenate([own for _, own in by_fold])
    interval = float(np.quantile(np.abs(residuals), COVERAGE, method="higher")) * small_sample_factor(residuals)
    return Validation(interval, 1 - rmse(residuals) / max(rmse(of_mean) * scale, 1e-12), by_fold)
