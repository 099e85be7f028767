"""Support vector regression with a Gaussian kernel, fitted by scikit-learn."""

import numpy as np
from sklearn.svm import SVR

from softsense.arrays import Arrays
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.interface import Family
from softsense_train.models.tuning import tune_by_fitting
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

SPACE = {"C": Range(0.3, 100.0), "narrowness": Range(0.003, 1.0)}
EVALUATIONS = 16  # a grid of 4 by 4
TUBE = 0.05  # epsilon, as a share of the target's standard deviation; errors inside it cost nothing
MAX_TUNING_ROWS = 1_500  # the time for a fit grows with the square of the rows
MAX_FITTED_ROWS = 3_000  # the gateway's work grows with the rows that become support vectors
MIN_VARIANCE = 1e-12  # keeps gamma finite where no feature moves


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    return tune_by_fitting("svr", fit, SPACE, matrix.thinned(MAX_TUNING_ROWS), recipe, EVALUATIONS)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    sample = matrix.thinned(MAX_FITTED_ROWS)
    gamma = kernel_gamma(sample, settings)
    machine = SVR(C=settings["C"], gamma=gamma, epsilon=TUBE * sample.y.std()).fit(sample.x, sample.y)
    return {
        "centres": machine.support_vectors_,
        "weights": machine.dual_coef_[0],
        "gamma": np.array(gamma),
        "intercept": machine.intercept_[0],
    }


def kernel_gamma(matrix: DesignMatrix, settings: Settings) -> float:
    """`narrowness` is gamma times the features' total variance, so that one range suits any number of features."""
    return float(settings["narrowness"]) / max(float(matrix.x.var(axis=0).sum()), MIN_VARIANCE)


FAMILY = Family(tune=tune, fit=fit, settings=tuple(SPACE))
