"""A RELM whose penalties are learned: one for each tag and window of its linear path, and two for its hidden layer.

The hidden units look at what a first, linear fit made of each tag. With `root`, it learns the square root of the
target's height above its floor, which suits a concentration: effects multiply, and peaks do not rule the fit.
"""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.sensor.spec import Settings
from softsense_train.analysis.drift import recent_level, without_drift
from softsense_train.models import Family
from softsense_train.models.trials import estimate, option, tune_by_fitting
from softsense_train.problem import Problem
from softsense_train.recipe import Recipe
from softsense_train.relevance import Relevance, fit_relevance
from softsense_train.search.space import Range, Tuning

HIDDEN = 256
GAINS = (0.4, 1.2)  # of the layer's two halves: nearly linear, and plainly bent
DIRECTIONS_A_UNIT = 3
FLOOR_MARGIN = 0.1  # of the way from the least value to the median
LIVE_SHARE = 0.02
MOST_ROWS = 40_000


def tune(problem: Problem, recipe: Recipe) -> Tuning:
    """The evidence sets the penalties, which leaves little to search."""
    fixed: Settings = {"activation": "sigmoid", "root": option(recipe, "root", True, False)}
    return tune_by_fitting("ard", fit, {"hidden": Range(HIDDEN // 4, HIDDEN)}, problem, recipe, 2, fixed)


def steady_fit(problem: Problem, columns: Floats, y: Floats, rows: float | None = None) -> Relevance:
    columns, y = without_drift(columns, problem.drift), without_drift(y, problem.drift)
    return fit_relevance(columns, y, problem.features, rows)


def fit(problem: Problem, settings: Settings, recipe: Recipe) -> Arrays:
    problem = problem.thinned(MOST_ROWS)
    floor = float(problem.y.min() - FLOOR_MARGIN * (np.median(problem.y) - problem.y.min()))
    y = np.sqrt(problem.y - floor) if settings["root"] else problem.y
    linear = steady_fit(problem, problem.x, y)
    rng = np.random.default_rng([recipe.seed, int(settings.get("draw", 0))])
    weights, biases = _hidden_layer(directions(problem, linear), int(settings["hidden"]), rng)
    columns = np.hstack((problem.x, np.tanh(problem.x @ weights + biases)))
    solved = steady_fit(problem, columns, y, linear.rows).weights
    direct, output = np.split(solved, [len(problem.features)])
    used = output != 0
    arrays = {
        "weights": weights[:, used],
        "biases": biases[used],
        "direct": direct,
        "output": output[used],
        "intercept": np.array(recent_level(y - columns @ solved)),
    }
    if settings["root"]:  # a square's mean is more than its root's mean, squared
        plain = estimate("ard", settings, arrays | {"floor": np.array(0.0)}, problem.x)
        arrays["floor"] = np.array(recent_level(problem.y - plain))
    return arrays


def directions(problem: Problem, linear: Relevance) -> Floats:
    """(directions, features): each live tag's level where it acts and its effect, by their importance; and the sum."""
    owned = np.array([[feature.tag == tag for feature in problem.features] for tag in problem.tags])
    importance = owned @ np.sqrt(linear.variances)
    live = importance >= LIVE_SHARE * importance.max()
    levels, effects, total = owned[live] * linear.variances, owned[live] * linear.weights, linear.weights[None]
    spreads = [np.maximum((problem.x @ own.T).std(axis=0), 1e-300) for own in (levels, effects, total)]
    levels *= (np.sqrt(importance[live] / max(importance[live].mean(), 1e-300)) / spreads[0])[:, None]
    return np.vstack((levels, effects / max(np.sqrt(np.mean(spreads[1] ** 2)), 1e-300), total / spreads[2]))


def _hidden_layer(along: Floats, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    gains = np.array(GAINS)[np.arange(size) * 2 // size]
    mix = rng.normal(size=(size, len(along)))
    mix *= rng.random(mix.shape).argsort(axis=1) < DIRECTIONS_A_UNIT
    mix *= (gains / np.linalg.norm(mix, axis=1))[:, None]
    return (mix @ along).T.copy(), np.maximum(gains, 0.5) * rng.normal(size=size)


FAMILY = Family(tune, fit, ("hidden", "root"))
