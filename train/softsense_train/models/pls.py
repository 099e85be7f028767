"""Partial least squares, fitted by scikit-learn."""

import warnings

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from softsense.arrays import Arrays, Floats
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.interface import Family
from softsense_train.models.tuning import max_setting, search_settings
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

SPACE = {"components": Range(1, 20)}
EVALUATIONS = 100  # a trial is only a look-up, and this many reach every number of components
MAX_TUNING_ROWS = 10_000  # spread evenly; this bounds the time for the fit on each fold
RANK_TOLERANCE = 1e-10  # a direction of the scaled features with less variance is only rounding


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    """Score every number of components from a single fit on each fold."""
    max_components = max_setting(SPACE, "components", recipe)

    def estimate_with_each_size(training: DesignMatrix, validation: DesignMatrix) -> Floats:
        weights, intercepts = _fit_each_size(training, max_components)
        return validation.x @ weights + intercepts

    fold_errors = matrix.thinned(MAX_TUNING_ROWS).fold_errors(estimate_with_each_size)
    rmse_by_size = np.mean([np.sqrt(np.mean(errors**2, axis=0)) for errors in fold_errors], axis=0)

    def trial_errors(trials: list[Settings]) -> list[float]:
        return [rmse_by_size[int(trial["components"]) - 1] for trial in trials]

    return search_settings(SPACE, trial_errors, recipe, EVALUATIONS)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    weights, intercepts = _fit_each_size(matrix, int(settings["components"]))
    return {"weights": weights[:, -1], "intercept": intercepts[-1]}


def _fit_each_size(matrix: DesignMatrix, max_components: int) -> tuple[Floats, Floats]:
    """Give the (features, sizes) weights and (sizes,) intercepts of the models with 1 to `max_components` components.

    Each component adds to those before it, so one fit gives them all.
    """
    # Components past the features' rank, as where two tags are copies, would be made of rounding error.
    rank = np.linalg.matrix_rank(np.atleast_2d(np.cov(matrix.x.T)), RANK_TOLERANCE, hermitian=True)
    by_component = np.zeros((matrix.x.shape[1], max_components))
    if rank and np.ptp(matrix.y):
        with warnings.catch_warnings(action="ignore"):  # it warns when fewer components explain the whole target
            pls = PLSRegression(min(max_components, int(rank)), scale=False).fit(matrix.x, matrix.y)
        by_component[:, : pls.n_components] = pls.x_rotations_ * pls.y_loadings_
    weights = by_component.cumsum(axis=1)
    return weights, matrix.y.mean() - matrix.x.mean(axis=0) @ weights


FAMILY = Family(tune=tune, fit=fit, settings=tuple(SPACE))
