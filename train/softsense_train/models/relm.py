"""The regularised extreme learning machine: a random hidden layer H, and output weights (H'H + I/C)^-1 H'y.

Two things are added to the textbook machine. A linear path runs beside the hidden layer, which then need only
learn what is not linear. And each hidden unit looks along a few directions that a linear fit found to matter,
since a wholly random direction through a hundred windows sees almost nothing.
"""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import Family
from softsense_train.models.sizes import SizeAndC
from softsense_train.numerics.detrend import high_pass, recent_level
from softsense_train.numerics.ridge import moments, solve
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning, largest, search_settings

HIDDEN = Range(1, 128)
PENALTY = Range(1e-7, 10.0)  # 1 / (C x rows)
GAINS = (0.5, 1.2)  # the spread of a hidden unit's input: small is nearly linear
EVALUATIONS = 150
MAX_TUNING_ROWS = 20_000
DIRECTIONS_A_UNIT = 3
GUIDE_PENALTY = 1e-2
HIDDEN_SHARE = 0.3  # scales H down, so that a straight line is preferred where both would do


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    small, rows, tunings = matrix.thinned(MAX_TUNING_ROWS), len(matrix.y), []
    space = {"hidden": HIDDEN, "C": Range(1 / (PENALTY.high * rows), 1 / (PENALTY.low * rows))}
    for gain in GAINS:
        layer = _hidden_layer(small[: small.folds[0].start], largest(space, "hidden", recipe), gain, recipe.seed)
        columns, y = (high_pass(own, small.high_pass_rows) for own in (_columns(small.x, *layer), small.y))
        found = search_settings(space, SizeAndC(columns, y, small.folds, rows, small.x.shape[1]), recipe, EVALUATIONS)
        tunings.append(found.with_settings(activation="sigmoid", gain=gain))
    return min(tunings, key=lambda tuning: tuning.error)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    weights, biases = _hidden_layer(matrix, int(settings["hidden"]), float(settings["gain"]), recipe.seed)
    columns = _columns(matrix.x, weights, biases)
    solved = _ridge(columns, matrix, 1 / float(settings["C"]))
    direct, output = np.split(solved, [len(matrix.features)])
    intercept = np.array(recent_level(matrix.y - columns @ solved))
    return {
        "weights": weights,
        "biases": biases,
        "direct": direct,
        "output": HIDDEN_SHARE * output,
        "intercept": intercept,
    }


def _columns(x: Floats, weights: Floats, biases: Floats) -> Floats:
    return np.hstack((x, HIDDEN_SHARE * np.tanh(x @ weights + biases)))


def _ridge(columns: Floats, matrix: DesignMatrix, penalty: float) -> Floats:
    gram = moments(high_pass(columns, matrix.high_pass_rows), high_pass(matrix.y, matrix.high_pass_rows))
    return solve(gram, penalty)[:-1]


def _hidden_layer(matrix: DesignMatrix, size: int, gain: float, seed: int) -> tuple[Floats, Floats]:
    directions = _directions(matrix)
    # One stream of numbers each, drawn unit by unit, so that a smaller layer is the start of a larger one.
    for_mix, for_choice, for_biases = np.random.default_rng(seed).spawn(3)
    mix = for_mix.normal(size=(size, len(directions)))
    mix *= for_choice.random(mix.shape).argsort(axis=1) < DIRECTIONS_A_UNIT
    mix *= gain / np.linalg.norm(mix, axis=1, keepdims=True)
    return (mix @ directions).T.copy(), gain * for_biases.normal(size=size)


def _directions(matrix: DesignMatrix) -> Floats:
    """(directions, features), of unit spread: each tag's level where it acts, each tag's effect, and their sum."""
    linear = _ridge(matrix.x, matrix, GUIDE_PENALTY * len(matrix.y))
    owned = np.array([[feature.tag == tag for feature in matrix.features] for tag in matrix.tags])
    directions = np.vstack((owned * linear**2, owned * linear, linear))
    spread = (matrix.x @ directions.T).std(axis=0)
    scaled: Floats = directions / np.where(spread > 0, spread, 1)[:, None]
    return scaled


FAMILY = Family(tune, fit, ("hidden", "C"), filters_drift=True)
