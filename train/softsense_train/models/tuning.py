"""Judging settings by fitting with them, for families that have no shortcut."""

from collections.abc import Mapping

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError, choose_from
from softsense.models import load_forward
from softsense.sensor.features.delay_buffer import MAX_PIECE_ROWS
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import Fit
from softsense_train.numerics.metrics import rmse
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning, search_settings


def estimate(name: str, settings: Settings, arrays: Arrays, rows: DesignMatrix | Floats) -> Floats:
    """Run the gateway's own forward pass on a problem's rows, or on scaled features."""
    forward = load_forward(name, settings, arrays)
    pieces = (rows[start : start + MAX_PIECE_ROWS] for start in range(0, len(rows), MAX_PIECE_ROWS))
    return np.concatenate([forward(piece.windows() if isinstance(piece, DesignMatrix) else piece) for piece in pieces])


def tune_by_fitting(
    name: str,
    fit: Fit,
    space: Mapping[str, Range],
    matrix: DesignMatrix,
    recipe: Recipe,
    budget: int,
    given: Settings | None = None,
) -> Tuning:
    known: dict[str, float] = {}  # whole-number settings come up again and again

    def error(settings: Settings) -> float:
        if (key := repr(settings)) not in known:
            own = {**(given or {}), **settings}
            fitted = [(fit(matrix[: fold.start], own, recipe), matrix[fold]) for fold in matrix.folds]
            known[key] = float(np.mean([rmse(estimate(name, own, arrays, new.x) - new.y) for arrays, new in fitted]))
        return known[key]

    found = search_settings(space, lambda trials: [error(settings) for settings in trials], recipe, budget)
    return found.with_settings(**given or {})


def option(recipe: Recipe, name: str, *choices: str | bool) -> str | bool:
    """A setting that is chosen, not searched. The first choice is the default."""
    value = recipe.settings.get(name, choices[0])
    if not isinstance(value, str | bool) or value not in choices:
        raise InputError(
            f"settings.{name} is {value!r}; {choose_from(str(selection).lower() for selection in choices)}."
        )
    return value
