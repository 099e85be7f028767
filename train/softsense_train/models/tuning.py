"""What the families share in tuning: reading a recipe's settings, searching the rest, and scoring each trial."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError, choose_from
from softsense.models import load_forward
from softsense.sensor.features.delay_buffer import MAX_PIECE_ROWS
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.interface import Fit
from softsense_train.numerics.metrics import rmse
from softsense_train.numerics.ridge import FoldedRidge
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, TrialErrors, Tuning, search_space

PATIENCE = 1_500  # evaluations; only a cheap objective is ever given this many

# A setting that a recipe fixes may lie this many times outside the range that would be searched.
MAX_FIXED_FACTOR = 100
MAX_FIXED_INTEGER_FACTOR = 8  # less for a count, since time and memory grow with it


def option(recipe: Recipe, name: str, *choices: str | bool) -> str | bool:
    """Read a setting that is chosen and not searched. The first choice is the default."""
    value = recipe.settings.get(name, choices[0])
    if not isinstance(value, str | bool) or value not in choices:
        raise InputError(f"settings.{name} is {value!r}; {choose_from(str(choice).lower() for choice in choices)}.")
    return value


def checked_number(name: str, value: object, low: float, high: float) -> int | float:
    """Check that a recipe's setting is a number within the bounds. It must be a whole number if `low` is an int."""
    is_integer = isinstance(low, int)
    if isinstance(value, bool) or not isinstance(value, int if is_integer else int | float) or not low <= value <= high:
        kind = "whole number" if is_integer else "number"
        raise InputError(f"settings.{name} is {value!r}; give a {kind} from {low:g} to {high:g}.")
    return value


def max_setting(space: Mapping[str, Range], name: str, recipe: Recipe) -> int:
    """Give the most that a whole-number setting can be: the recipe's value, or else the top of its range."""
    return int(_checked_fixed(name, recipe.settings.get(name, space[name].high), space[name]))


def _checked_fixed(name: str, value: object, span: Range) -> int | float:
    if span.is_integer:
        return checked_number(name, value, 1, int(span.high) * MAX_FIXED_INTEGER_FACTOR)
    return checked_number(name, value, span.low / MAX_FIXED_FACTOR, span.high * MAX_FIXED_FACTOR)


def search_settings(space: Mapping[str, Range], errors: TrialErrors, recipe: Recipe, budget: int) -> Tuning:
    """Search the settings that the recipe does not fix, by its method. `budget` is the default for its evaluations."""
    fixed: Settings = {
        name: _checked_fixed(name, recipe.settings[name], span)
        for name, span in space.items()
        if name in recipe.settings
    }
    return search_space(
        space,
        errors,
        fixed,
        method=recipe.search,
        budget=recipe.evaluations or budget,
        seed=recipe.seed,
        patience=recipe.patience or PATIENCE,
    )


def estimate(name: str, settings: Settings, arrays: Arrays, rows: DesignMatrix | Floats) -> Floats:
    """Run the gateway's forward pass of family `name` on a design matrix, or on scaled (rows, features).

    It gives (rows,) scaled estimates.
    """
    forward = load_forward(name, settings, arrays)
    estimates = []
    for start in range(0, len(rows), MAX_PIECE_ROWS):
        piece = rows[start : start + MAX_PIECE_ROWS]
        estimates.append(forward(piece.windows() if isinstance(piece, DesignMatrix) else piece))
    return np.concatenate(estimates)


def tune_by_fitting(
    name: str,
    fit: Fit,
    space: Mapping[str, Range],
    matrix: DesignMatrix,
    recipe: Recipe,
    budget: int,
    given: Settings | None = None,
) -> Tuning:
    """Tune a family that has no shortcut, by fitting each trial on every fold. Each also gets the `given` settings."""
    given = given or {}
    error_by_trial: dict[str, float] = {}  # whole-number settings come up again and again

    def error(trial: Settings) -> float:
        key = repr(trial)
        if key not in error_by_trial:
            error_by_trial[key] = _cross_validated_rmse(name, fit, given | trial, matrix, recipe)
        return error_by_trial[key]

    tuning = search_settings(space, lambda trials: [error(trial) for trial in trials], recipe, budget)
    return tuning.with_settings(**given)


def _cross_validated_rmse(name: str, fit: Fit, settings: Settings, matrix: DesignMatrix, recipe: Recipe) -> float:
    def fit_and_estimate(training: DesignMatrix, validation: DesignMatrix) -> Floats:
        return estimate(name, settings, fit(training, settings, recipe), validation.x)

    return float(np.mean([rmse(errors) for errors in matrix.fold_errors(fit_and_estimate)]))


def early_stopping_split(matrix: DesignMatrix, max_validation_rows: int) -> tuple[DesignMatrix, DesignMatrix]:
    """Give the training and validation rows for a family that is too slow to fit on every fold.

    It is fitted once, on the rows before the last two folds, and validated on those two.
    """
    start = matrix.folds[-2].start
    return matrix[:start], matrix[start:].thinned(max_validation_rows)


class SizeAndCErrors:
    """Gives the mean RMSE on forward folds for many trials of a random hidden layer's size, `hidden`, and `C`.

    A smaller layer is the first units of the largest one. So a single Gram matrix serves every size, and one
    decomposition of it serves every C.

    `columns` is (rows, columns): first `linear_columns` that every trial has, then the largest layer's outputs. They
    may be thinned. C refers to the `fitted_rows` of the final fit, so the penalty per row is 1 / (C x fitted_rows).
    """

    def __init__(
        self, columns: Floats, y: Floats, folds: Sequence[slice], fitted_rows: int, linear_columns: int = 0
    ) -> None:
        ridge = FoldedRidge(columns, y, folds)
        self._path_of_size = cache(lambda size: ridge.path(np.arange(linear_columns + size)))
        self._fitted_rows = fitted_rows

    def __call__(self, trials: Sequence[Settings]) -> Floats:
        numbers_by_size = defaultdict(list)
        for number, trial in enumerate(trials):
            numbers_by_size[trial["hidden"]].append(number)
        penalties = 1 / (self._fitted_rows * np.array([trial["C"] for trial in trials]))
        errors = np.empty(len(trials))
        for size, numbers in numbers_by_size.items():
            by_fold = self._path_of_size(size).errors(penalties[numbers])
            errors[numbers] = by_fold.sum(axis=0) / len(by_fold)
        return errors
