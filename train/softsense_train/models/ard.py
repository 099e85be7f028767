"""A RELM whose penalties are learned: one for each tag and window of its linear path, and two for its hidden layer.

The hidden units look at what a first, linear fit made of each tag. With `root`, it learns the square root of the
target's height above its floor, which suits a concentration: effects multiply, and peaks do not rule the fit.
"""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models.network import tanh
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.change import network_of_level, or_of_change
from softsense_train.models.interface import Family
from softsense_train.models.pruning import pruned
from softsense_train.models.tuning import option, tune_by_fitting
from softsense_train.numerics.ard import TINY, Relevance, fit_high_passed
from softsense_train.numerics.detrend import recent_level
from softsense_train.numerics.random_layer import mixed_weights, tag_masks
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

HIDDEN = 256  # many units do little harm, because the evidence sets their penalty
SPACE = {"hidden": Range(HIDDEN // 4, HIDDEN)}
EVALUATIONS = 2  # the two ends of that range
GAINS = (0.4, 1.2)  # the spread of a unit's input in the layer's two halves: nearly linear, and plainly bent
MIN_BIAS_SD = 0.5  # so that the nearly linear units do not all bend at the same place
FLOOR_MARGIN = 0.1  # of the way from the least value to the median; it keeps clear of the root's steep start
MIN_IMPORTANCE_SHARE = 0.02  # of the most important tag's; the hidden units do not look at a tag with less
MAX_FITTED_ROWS = 40_000  # spread evenly; this bounds the time and the memory for the hidden layer


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    """The evidence sets the penalties, which leaves only the size to search."""
    given: Settings = {"activation": "sigmoid", "root": option(recipe, "root", True, False)}
    return tune_by_fitting("ard", fit, SPACE, matrix, recipe, EVALUATIONS, given)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    """Fit the linear path alone, draw a hidden layer along what it found, and then fit both together.

    Members that differ in the setting `draw` get different hidden layers from one seed.
    """
    matrix = matrix.thinned(MAX_FITTED_ROWS)
    y = _root_of_height(matrix.y) if settings["root"] else matrix.y
    linear_fit = fit_high_passed(matrix.x, y, matrix.features, matrix.high_pass_rows)
    rng = np.random.default_rng([recipe.seed, int(settings.get("draw", 0))])
    weights, biases = _hidden_layer(relevant_directions(matrix, linear_fit), int(settings["hidden"]), rng)
    columns = np.hstack((matrix.x, tanh(matrix.x @ weights + biases)))
    full_fit = fit_high_passed(columns, y, matrix.features, matrix.high_pass_rows, linear_fit.independent_rows)
    direct, output = np.split(full_fit.weights, [len(matrix.features)])
    used = output != 0
    fitted = columns @ full_fit.weights
    intercept = recent_level(y - fitted)
    arrays = {
        "weights": weights[:, used],
        "biases": biases[used],
        "direct": direct,
        "output": output[used],
        "intercept": np.array(intercept),
    }
    if settings["root"]:
        # The mean of a square is more than the square of its root's mean, so the floor is fitted afresh.
        heights = np.maximum(fitted + intercept, 0) ** 2
        arrays["floor"] = np.array(recent_level(matrix.y - heights))
    return arrays


def relevant_directions(matrix: DesignMatrix, linear_fit: Relevance) -> Floats:
    """Give (directions, features) for the tags that matter, scaled so that a more important tag spreads more.

    They are each tag's level in the windows where it acts, each tag's linear effect, and the sum of all effects.
    """

    def spread_along(directions: Floats) -> Floats:
        spread: Floats = np.maximum((matrix.x @ directions.T).std(axis=0), TINY)
        return spread

    masks = tag_masks(matrix.features, matrix.tags)
    importance = masks @ np.sqrt(linear_fit.variances)
    live = importance >= MIN_IMPORTANCE_SHARE * importance.max()

    levels = masks[live] * linear_fit.variances
    level_spreads = np.sqrt(importance[live] / max(importance[live].mean(), TINY))
    levels *= (level_spreads / spread_along(levels))[:, None]
    effects = masks[live] * linear_fit.weights
    typical_effect = max(np.sqrt(np.mean(spread_along(effects) ** 2)), TINY)
    total = linear_fit.weights[None]
    return np.vstack((levels, effects / typical_effect, total / spread_along(total)))


def _root_of_height(y: Floats) -> Floats:
    floor = float(y.min() - FLOOR_MARGIN * (np.median(y) - y.min()))
    return np.sqrt(y - floor)


def _hidden_layer(directions: Floats, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Give (features, size) weights and (size,) biases."""
    gains = np.array(GAINS)[np.arange(size) * 2 // size]
    weights = mixed_weights(directions, gains, share_rng=rng, choice_rng=rng)
    return weights, np.maximum(gains, MIN_BIAS_SD) * rng.normal(size=size)


FAMILY = Family(tune=tune, fit=or_of_change(fit, network_of_level), settings=("hidden", "root"), slimmed=pruned)
