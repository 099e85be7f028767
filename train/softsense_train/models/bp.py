"""A back-propagation network with one hidden layer, fitted by scikit-learn."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from softsense.arrays import Arrays
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.interface import Family
from softsense_train.models.tuning import tune_by_fitting
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

SPACE = {"hidden": Range(4, 32), "alpha": Range(0.1, 100.0)}
EVALUATIONS = 9  # a grid of 3 by 3
ITERATIONS = 200  # of L-BFGS, which is stopped there whether or not it has converged
MAX_TUNING_ROWS = 3_000  # every trial is a full fit on every fold
MAX_FITTED_ROWS = 20_000  # every iteration goes over all of them


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    given: Settings = {"activation": "sigmoid"}  # the forward pass's name for tanh
    return tune_by_fitting("bp", fit, SPACE, matrix.thinned(MAX_TUNING_ROWS), recipe, EVALUATIONS, given)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    network = MLPRegressor(
        hidden_layer_sizes=[settings["hidden"]],
        activation="tanh",
        solver="lbfgs",
        alpha=settings["alpha"],
        max_iter=ITERATIONS,
        random_state=recipe.seed,
    )
    sample = matrix.thinned(MAX_FITTED_ROWS)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # stopping early is intended
        network.fit(sample.x, sample.y)
    return {
        "weights": network.coefs_[0],
        "biases": network.intercepts_[0],
        "direct": np.zeros(len(matrix.features)),
        "output": network.coefs_[1][:, 0],
        "intercept": network.intercepts_[1][0],
    }


FAMILY = Family(tune=tune, fit=fit, settings=tuple(SPACE))
