"""The regularised extreme learning machine: a random hidden layer H, and output weights (H'H + I/C)^-1 H'y.

Two things are added to the textbook machine. A linear path runs beside the hidden layer, which then need only
learn what is not linear. And each hidden unit looks along a few directions that a linear fit found to matter,
since a wholly random direction through a hundred windows sees almost nothing.
"""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.sensor.spec import Settings
from softsense_train.analysis.drift import recent_level, without_drift
from softsense_train.problem import Problem
from softsense_train.recipe import Recipe
from softsense_train.ridge import FoldedRidge, moments, solve

FILTERS_DRIFT = True
SIZES = (0, 16, 32, 64, 128)
GAINS = (0.5, 1.2)  # the spread of a hidden unit's input: small is nearly linear
PENALTIES = np.logspace(-7, 1, 17)  # 1 / (C x rows)
MOST_TUNING_ROWS = 20_000
DIRECTIONS_A_UNIT = 3
GUIDE_PENALTY = 1e-2
HIDDEN_SHARE = 0.3  # scales H down, so that a straight line is preferred where both would do


def tune(problem: Problem, recipe: Recipe) -> Settings:
    small, trials = problem.thinned(MOST_TUNING_ROWS), []
    for gain in GAINS:
        layer = _hidden_layer(small.before(small.folds[0].start), max(SIZES), gain, recipe.seed)
        columns = without_drift(_columns(small.x, *layer), small.drift)
        ridge = FoldedRidge(columns, without_drift(small.y, small.drift), small.folds)
        for size in SIZES:
            errors = ridge.errors(np.arange(len(problem.features) + size), PENALTIES).mean(axis=0)
            trials.append((errors.min(), size, gain, PENALTIES[errors.argmin()]))
    _, size, gain, penalty = min(trials)
    return {"activation": "sigmoid", "hidden": size, "gain": gain, "C": float(1 / (penalty * len(problem.y)))}


def fit(problem: Problem, settings: Settings, recipe: Recipe) -> Arrays:
    weights, biases = _hidden_layer(problem, int(settings["hidden"]), float(settings["gain"]), recipe.seed)
    columns = _columns(problem.x, weights, biases)
    solved = _ridge(columns, problem, 1 / float(settings["C"]))
    direct, output = np.split(solved, [len(problem.features)])
    intercept = np.array(recent_level(problem.y - columns @ solved))
    return {
        "weights": weights,
        "biases": biases,
        "direct": direct,
        "output": HIDDEN_SHARE * output,
        "intercept": intercept,
    }


def _columns(x: Floats, weights: Floats, biases: Floats) -> Floats:
    return np.hstack((x, HIDDEN_SHARE * np.tanh(x @ weights + biases)))


def _ridge(columns: Floats, problem: Problem, penalty: float) -> Floats:
    gram = moments(without_drift(columns, problem.drift), without_drift(problem.y, problem.drift))
    return solve(gram, np.array([penalty]))[:-1, 0]


def _hidden_layer(problem: Problem, size: int, gain: float, seed: int) -> tuple[Floats, Floats]:
    """A smaller layer is the first units of a larger one, so one Gram matrix serves every size."""
    rng, directions = np.random.default_rng(seed), _directions(problem)
    mix = rng.normal(size=(max(SIZES), len(directions)))
    mix *= rng.random(mix.shape).argsort(axis=1) < DIRECTIONS_A_UNIT
    mix *= gain / np.linalg.norm(mix, axis=1, keepdims=True)
    return (mix[:size] @ directions).T.copy(), gain * rng.normal(size=max(SIZES))[:size]


def _directions(problem: Problem) -> Floats:
    """(directions, features), of unit spread: each tag's level where it acts, each tag's effect, and their sum."""
    linear = _ridge(problem.x, problem, GUIDE_PENALTY * len(problem.y))
    tags = [feature.tag for feature in problem.features]
    owned = np.array([[own == tag for own in tags] for tag in dict.fromkeys(tags)])
    directions = np.vstack((owned * linear**2, owned * linear, linear))
    spread = (problem.x @ directions.T).std(axis=0)
    scaled: Floats = directions / np.where(spread > 0, spread, 1)[:, None]
    return scaled
