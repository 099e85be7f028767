"""RELM as the MA-RELM paper has it: uniform random hidden weights, no linear path, and two stages of search.

The first stage tunes the size and C. The second, if the recipe pays for it, tunes the hidden weights themselves.
"""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models.network import ACTIVATIONS
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import Family
from softsense_train.models.hidden_weights import tune_weights
from softsense_train.models.sizes import SizeAndC
from softsense_train.models.tuning import option
from softsense_train.numerics.ridge import moments, solve
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning, largest, search_settings

SPACE = {"hidden": Range(2, 64), "C": Range(1e-2, 1e6)}
EVALUATIONS = 2_500
MAX_TUNING_ROWS = 20_000
# Weights and biases lie within this of zero. Half of the usual 1, as tanh(z) is the logistic sigmoid of 2z.
BOUND = 0.5
UNSHRUNK_FEATURES = 10  # with more, the weights shrink, or every unit would saturate


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    small, activation = matrix.thinned(MAX_TUNING_ROWS), str(option(recipe, "activation", *ACTIVATIONS))
    layer = _random_layer(len(matrix.features), largest(SPACE, "hidden", recipe), recipe.seed)
    errors = SizeAndC(hidden_outputs(small.x, layer, activation), small.y, small.folds, len(matrix.y))
    return search_settings(SPACE, errors, recipe, EVALUATIONS).with_settings(activation=activation)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    features, activation, penalty = len(matrix.features), str(settings["activation"]), 1 / float(settings["C"])
    layer = _random_layer(features, int(settings["hidden"]), recipe.seed)
    # Tuned here, on the rows being fitted alone, so that validating a fit never rewards rows that the search saw.
    if recipe.weight_evaluations:
        layer = tune_weights(matrix, layer, 2 * _bound(features), activation, penalty / len(matrix.y), recipe)
    solved = solve(moments(hidden_outputs(matrix.x, layer, activation), matrix.y), penalty)
    return {
        "weights": layer[:, :-1].T.copy(),
        "biases": layer[:, -1],
        "direct": np.zeros(features),
        "output": solved[:-1],
        "intercept": solved[-1],
    }


def hidden_outputs(x: Floats, layer: Floats, activation: str) -> Floats:
    return ACTIVATIONS[activation](x @ layer[:, :-1].T + layer[:, -1])


def _random_layer(features: int, size: int, seed: int) -> Floats:
    """(size, features + 1): each unit's weights, then its bias."""
    return np.random.default_rng(seed).uniform(-_bound(features), _bound(features), (size, features + 1))


def _bound(features: int) -> float:
    return BOUND * min(float(np.sqrt(UNSHRUNK_FEATURES / features)), 1.0)


FAMILY = Family(tune, fit, ("hidden", "C", "activation"))
