"""Partial least squares, fitted by scikit-learn."""

import warnings

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from softsense.arrays import Arrays, Floats
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import Family
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning, largest, search_settings

MAX_COMPONENTS = 20
MAX_TUNING_ROWS = 10_000


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    small, space = matrix.thinned(MAX_TUNING_ROWS), {"components": Range(1, MAX_COMPONENTS)}
    most, by_fold = largest(space, "components", recipe), []
    for fold in small.folds:
        weights, intercepts = _nested(small[: fold.start], most)
        by_fold.append(np.sqrt(np.mean((small.x[fold] @ weights + intercepts - small.y[fold, None]) ** 2, axis=0)))
    errors = np.mean(by_fold, axis=0)
    return search_settings(space, lambda trials: [errors[int(own["components"]) - 1] for own in trials], recipe, 100)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    weights, intercepts = _nested(matrix, int(settings["components"]))
    return {"weights": weights[:, -1], "intercept": intercepts[-1]}


def _nested(matrix: DesignMatrix, most: int) -> tuple[Floats, Floats]:
    """The weights and intercepts with 1 to `most` components. They are nested, so one fit gives them all."""
    # Components past the features' rank, as where two tags are copies, would be made of rounding error.
    rank = np.linalg.matrix_rank(np.atleast_2d(np.cov(matrix.x.T)), 1e-10, hermitian=True)
    weights = np.zeros((matrix.x.shape[1], most))
    if rank and np.ptp(matrix.y):
        with warnings.catch_warnings(action="ignore"):  # it says so when the target is used up early
            fitted = PLSRegression(min(most, int(rank)), scale=False).fit(matrix.x, matrix.y)
        weights[:, : fitted.n_components] = fitted.x_rotations_ * fitted.y_loadings_
    weights = weights.cumsum(axis=1)
    return weights, matrix.y.mean() - matrix.x.mean(axis=0) @ weights


FAMILY = Family(tune, fit, ("components",))
