"""The least-squares support vector machine (Suykens and Vandewalle, 1999), with a Gaussian kernel."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from softsense.arrays import Arrays
from softsense.models.kernel import gaussian_kernel
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.interface import Family
from softsense_train.models.svr import kernel_gamma
from softsense_train.models.tuning import tune_by_fitting
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

SPACE = {"C": Range(0.3, 3_000.0), "narrowness": Range(0.003, 1.0)}
EVALUATIONS = 49  # a grid of 7 by 7
MAX_TUNING_ROWS = 1_000  # the time for a fit grows with the cube of the rows
MAX_FITTED_ROWS = 2_000  # the gateway keeps every one of them


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    return tune_by_fitting("lssvm", fit, SPACE, matrix.thinned(MAX_TUNING_ROWS), recipe, EVALUATIONS)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    """Solve `[0 1'; 1 K + I/C] [b; a] = [0; y]` for the intercept b and the weights a.

    Only the block `K + I/C` is positive definite. So it is solved for y and for ones, and b follows from the two.
    """
    sample = matrix.thinned(MAX_FITTED_ROWS)
    gamma = kernel_gamma(sample, settings)
    system = gaussian_kernel(sample.x, sample.x, gamma) + np.eye(len(sample)) / float(settings["C"])
    for_y, for_ones = cho_solve(cho_factor(system), np.column_stack((sample.y, np.ones(len(sample))))).T
    intercept = for_y.sum() / for_ones.sum()
    return {
        "centres": sample.x,
        "weights": for_y - intercept * for_ones,
        "gamma": np.array(gamma),
        "intercept": intercept,
    }


FAMILY = Family(tune=tune, fit=fit, settings=tuple(SPACE))
