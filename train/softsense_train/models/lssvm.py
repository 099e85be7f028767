"""The least-squares support vector machine (Suykens): [0 1'; 1 K + I/C] [b; a] = [0; y], with a Gaussian kernel."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from softsense.arrays import Arrays
from softsense.models.kernel import gaussian_kernel
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import Family
from softsense_train.models.svr import kernel_gamma
from softsense_train.models.tuning import tune_by_fitting
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

SPACE = {"C": Range(0.3, 3_000.0), "narrowness": Range(0.003, 1.0)}
EVALUATIONS = 49
# Fitting grows with the cube of the rows, and the gateway keeps every one.
MAX_TUNING_ROWS, MAX_ROWS = 1_000, 2_000


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    return tune_by_fitting("lssvm", fit, SPACE, matrix.thinned(MAX_TUNING_ROWS), recipe, EVALUATIONS)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    small = matrix.thinned(MAX_ROWS)
    gamma = kernel_gamma(small, settings)
    system = gaussian_kernel(small.x, small.x, gamma) + np.eye(len(small.y)) / float(settings["C"])
    for_y, for_ones = cho_solve(cho_factor(system), np.column_stack((small.y, np.ones(len(small.y))))).T
    intercept = for_y.sum() / for_ones.sum()
    return {
        "centres": small.x,
        "weights": for_y - intercept * for_ones,
        "gamma": np.array(gamma),
        "intercept": intercept,
    }


FAMILY = Family(tune, fit, tuple(SPACE))
