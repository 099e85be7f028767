"""A RELM whose penalties are learned: one for each tag and window of its linear path, and two for its hidden layer.

The hidden units look at what a first, linear fit made of each tag. With `root`, it learns the square root of the
target's height above its floor, which suits a concentration: effects multiply, and peaks do not rule the fit.
"""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import Family
from softsense_train.models.tuning import estimate, option, tune_by_fitting
from softsense_train.numerics.ard import Relevance, fit_relevance
from softsense_train.numerics.detrend import high_pass, recent_level
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

HIDDEN = 256
GAINS = (0.4, 1.2)  # of the layer's two halves: nearly linear, and plainly bent
DIRECTIONS_A_UNIT = 3
FLOOR_MARGIN = 0.1  # of the way from the least value to the median
LIVE_SHARE = 0.02
MAX_ROWS = 40_000


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    """The evidence sets the penalties, which leaves little to search."""
    fixed: Settings = {"activation": "sigmoid", "root": option(recipe, "root", True, False)}
    return tune_by_fitting("ard", fit, {"hidden": Range(HIDDEN // 4, HIDDEN)}, matrix, recipe, 2, fixed)


def steady_fit(matrix: DesignMatrix, columns: Floats, y: Floats, rows: float | None = None) -> Relevance:
    columns, y = high_pass(columns, matrix.high_pass_rows), high_pass(y, matrix.high_pass_rows)
    return fit_relevance(columns, y, matrix.features, rows)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    matrix = matrix.thinned(MAX_ROWS)
    floor = float(matrix.y.min() - FLOOR_MARGIN * (np.median(matrix.y) - matrix.y.min()))
    y = np.sqrt(matrix.y - floor) if settings["root"] else matrix.y
    linear = steady_fit(matrix, matrix.x, y)
    rng = np.random.default_rng([recipe.seed, int(settings.get("draw", 0))])
    weights, biases = _hidden_layer(directions(matrix, linear), int(settings["hidden"]), rng)
    columns = np.hstack((matrix.x, np.tanh(matrix.x @ weights + biases)))
    solved = steady_fit(matrix, columns, y, linear.rows).weights
    direct, output = np.split(solved, [len(matrix.features)])
    used = output != 0
    arrays = {
        "weights": weights[:, used],
        "biases": biases[used],
        "direct": direct,
        "output": output[used],
        "intercept": np.array(recent_level(y - columns @ solved)),
    }
    if settings["root"]:  # a square's mean is more than its root's mean, squared
        plain = estimate("ard", settings, arrays | {"floor": np.array(0.0)}, matrix.x)
        arrays["floor"] = np.array(recent_level(matrix.y - plain))
    return arrays


def directions(matrix: DesignMatrix, linear: Relevance) -> Floats:
    """(directions, features): each live tag's level where it acts and its effect, by their importance; and the sum."""
    owned = np.array([[feature.tag == tag for feature in matrix.features] for tag in matrix.tags])
    importance = owned @ np.sqrt(linear.variances)
    live = importance >= LIVE_SHARE * importance.max()
    levels, effects, total = owned[live] * linear.variances, owned[live] * linear.weights, linear.weights[None]
    spreads = [np.maximum((matrix.x @ own.T).std(axis=0), 1e-300) for own in (levels, effects, total)]
    levels *= (np.sqrt(importance[live] / max(importance[live].mean(), 1e-300)) / spreads[0])[:, None]
    return np.vstack((levels, effects / max(np.sqrt(np.mean(spreads[1] ** 2)), 1e-300), total / spreads[2]))


def _hidden_layer(along: Floats, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    gains = np.array(GAINS)[np.arange(size) * 2 // size]
    mix = rng.normal(size=(size, len(along)))
    mix *= rng.random(mix.shape).argsort(axis=1) < DIRECTIONS_A_UNIT
    mix *= (gains / np.linalg.norm(mix, axis=1))[:, None]
    return (mix @ along).T.copy(), np.maximum(gains, 0.5) * rng.normal(size=size)


FAMILY = Family(tune, fit, ("hidden", "root"))
