"""The `textbook-relm` family: uniform random hidden weights, no linear path, and two stages of search.

The first stage tunes the size and C. The second, if the recipe pays for it, tunes the hidden weights themselves.
"""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models.network import ACTIVATIONS
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.interface import Family
from softsense_train.models.textbook_relm.hidden_weights import tune_weights
from softsense_train.models.tuning import SizeAndCErrors, max_setting, option, search_settings
from softsense_train.numerics.ridge import moments, solve
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

SPACE = {"hidden": Range(2, 64), "C": Range(1e-2, 1e6)}
EVALUATIONS = 2_500  # a grid of 50 by 50; a trial is cheap
MAX_TUNING_ROWS = 20_000  # spread evenly; this bounds the time for the Gram matrices
# Random weights and biases lie within this of zero. It is half of the usual 1, because tanh(z) has the shape of the
# logistic sigmoid of 2z.
WEIGHT_BOUND = 0.5
MAX_UNSHRUNK_FEATURES = 10  # with more, the weights shrink, or every unit would saturate
SEARCH_WIDENING = 2  # the second stage may move a weight this many times as far from zero


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    """Run the first stage, with random hidden weights."""
    sample = matrix.thinned(MAX_TUNING_ROWS)
    activation = str(option(recipe, "activation", *ACTIVATIONS))
    layer = _random_layer(len(matrix.features), max_setting(SPACE, "hidden", recipe), recipe.seed)
    hidden = _hidden_outputs(sample.x, layer, activation)
    errors = SizeAndCErrors(hidden, sample.y, sample.folds, fitted_rows=len(matrix))
    return search_settings(SPACE, errors, recipe, EVALUATIONS).with_settings(activation=activation)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    """Run the second stage if the recipe asks for it, and then solve for the output weights."""
    feature_count = len(matrix.features)
    activation = str(settings["activation"])
    penalty = 1 / float(settings["C"])
    layer = _random_layer(feature_count, int(settings["hidden"]), recipe.seed)
    # The weights are tuned here, on the rows being fitted alone, so that no fold validates rows that the search saw.
    if recipe.weight_evaluations:
        bound = SEARCH_WIDENING * _weight_bound(feature_count)
        layer = tune_weights(matrix, layer, bound, activation, penalty / len(matrix), recipe)
    coefficients = solve(moments(_hidden_outputs(matrix.x, layer, activation), matrix.y), penalty)
    return {
        "weights": layer[:, :-1].T.copy(),
        "biases": layer[:, -1],
        "direct": np.zeros(feature_count),
        "output": coefficients[:-1],
        "intercept": coefficients[-1],
    }


def _hidden_outputs(x: Floats, layer: Floats, activation: str) -> Floats:
    """Give H, the (rows, hidden) outputs of the layer for (rows, features) `x`."""
    return ACTIVATIONS[activation](x @ layer[:, :-1].T + layer[:, -1])


def _random_layer(feature_count: int, size: int, seed: int) -> Floats:
    """Draw a (size, features + 1) layer. Each row holds one unit's weights, and then its bias."""
    bound = _weight_bound(feature_count)
    return np.random.default_rng(seed).uniform(-bound, bound, (size, feature_count + 1))


def _weight_bound(feature_count: int) -> float:
    return WEIGHT_BOUND * min(float(np.sqrt(MAX_UNSHRUNK_FEATURES / feature_count)), 1.0)


FAMILY = Family(tune=tune, fit=fit, settings=("hidden", "C", "activation"))
