"""Support vector regression with a Gaussian kernel, fitted by scikit-learn."""

import numpy as np
from sklearn.svm import SVR

from softsense.arrays import Arrays
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import Family
from softsense_train.models.tuning import tune_by_fitting
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

SPACE = {"C": Range(0.3, 100.0), "narrowness": Range(0.003, 1.0)}
EVALUATIONS = 16
TUBE = 0.05  # of the target's spread; errors inside it cost nothing
# Fitting grows with the square of the rows, and the gateway's work with the rows kept.
MAX_TUNING_ROWS, MAX_ROWS = 1_500, 3_000


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    return tune_by_fitting("svr", fit, SPACE, matrix.thinned(MAX_TUNING_ROWS), recipe, EVALUATIONS)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    small = matrix.thinned(MAX_ROWS)
    gamma = kernel_gamma(small, settings)
    machine = SVR(C=settings["C"], gamma=gamma, epsilon=TUBE * small.y.std()).fit(small.x, small.y)
    centres, weights, intercept = machine.support_vectors_, machine.dual_coef_[0], machine.intercept_[0]
    return {"centres": centres, "weights": weights, "gamma": np.array(gamma), "intercept": intercept}


def kernel_gamma(matrix: DesignMatrix, settings: Settings) -> float:
    """`narrowness` is gamma relative to the spread of the features, so one range suits any number of them."""
    return float(settings["narrowness"]) / max(float(matrix.x.var(axis=0).sum()), 1e-12)


FAMILY = Family(tune, fit, tuple(SPACE))
