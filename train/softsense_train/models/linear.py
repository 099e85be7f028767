"""Ridge or lasso on the lagged inputs, whichever does better on the folds, fitted by scikit-learn."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, Ridge

from softsense.arrays import Arrays
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.change import last_value
from softsense_train.models.interface import Family
from softsense_train.models.tuning import option, tune_by_fitting
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

KINDS = ("lasso", "ridge")
SPACE = {"penalty": Range(1e-5, 1.0)}  # per row
EVALUATIONS = 11  # two for each power of ten, and both ends
MAX_TUNING_ROWS = 10_000  # every trial is a full fit on every fold


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    sample = matrix.thinned(MAX_TUNING_ROWS)
    kinds = [option(recipe, "kind", *KINDS)] if "kind" in recipe.settings else KINDS
    tunings = [tune_by_fitting("linear", fit, SPACE, sample, recipe, EVALUATIONS, {"kind": kind}) for kind in kinds]
    return min(tunings, key=lambda tuning: tuning.error)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    if settings["kind"] == "last value":
        return last_value(matrix, recipe.target)
    penalty = float(settings["penalty"])
    model = Lasso(penalty, precompute=True) if settings["kind"] == "lasso" else Ridge(penalty * len(matrix.y))
    # Neighbouring windows are so alike that lasso creeps towards its last digits, which change no estimate.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(matrix.x, matrix.y)
    return {"weights": model.coef_, "intercept": np.array(model.intercept_)}


FAMILY = Family(tune=tune, fit=fit, settings=("kind", *SPACE))
