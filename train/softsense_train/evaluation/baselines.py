"""What an engineer would use instead."""

import warnings

import numpy as np

from softsense.arrays import Floats
from softsense_train.evaluation.metrics import rmse
from softsense_train.problem import Problem

MOST_COMPONENTS = 10
MOST_TUNING_ROWS = 10_000


def pls_estimates(problem: Problem, features: Floats) -> Floats:
    """Partial least squares, with its number of components chosen on forward folds."""
    from sklearn.cross_decomposition import PLSRegression

    def path(x: Floats, y: Floats, new: Floats) -> Floats:
        """(rows, components): the components are nested, so one fit gives the estimates of every smaller model."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it says so when the target is used up before the last component
            fitted = PLSRegression(min(MOST_COMPONENTS, *x.shape), scale=False).fit(x, y)
        estimates: Floats = np.cumsum(fitted.transform(new) * fitted.y_loadings_, axis=1) + y.mean()
        return estimates

    small = problem.thinned(MOST_TUNING_ROWS)
    errors = [
        [
            rmse(estimate - small.y[fold])
            for estimate in path(small.x[: fold.start], small.y[: fold.start], small.x[fold]).T
        ]
        for fold in small.folds
    ]
    best = int(np.argmin(np.mean([fold[: len(errors[0])] for fold in errors], axis=0)))
    scaled = np.nan_to_num((features - problem.x_scaling[0]) / problem.x_scaling[1])
    estimates: Floats = path(problem.x, problem.y, scaled)[:, best] * problem.y_scaling[1] + problem.y_scaling[0]
    return estimates
