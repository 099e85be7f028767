"""The regularised extreme learning machine (RELM): a random hidden layer H, and output weights (H'H + I/C)^-1 H'y.

Two things are added to the textbook machine. A linear path runs beside the hidden layer, which then need only
learn what is not linear. And each hidden unit looks along a few directions that a linear fit found to matter,
since a wholly random direction through a hundred windows sees almost nothing.
"""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models.network import tanh
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.interface import Family
from softsense_train.models.pruning import pruned
from softsense_train.models.tuning import SizeAndCErrors, max_setting, search_settings
from softsense_train.numerics.detrend import high_pass, recent_level
from softsense_train.numerics.random_layer import mixed_weights, tag_masks
from softsense_train.numerics.ridge import moments, solve
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

HIDDEN = Range(1, 128)
PENALTY = Range(1e-7, 10.0)  # per row, which is 1 / (C x rows)
GAINS = (0.5, 1.2)  # the spread of a hidden unit's input: the first is nearly linear, the second plainly bent
EVALUATIONS = 150  # for each gain; this pays for a grid of 12 by 12
MAX_TUNING_ROWS = 20_000  # spread evenly; this bounds the time for the Gram matrices
DIRECTION_PENALTY = 1e-2  # per row, for the linear fit that gives the directions
HIDDEN_SCALE = 0.3  # scales H down, so that a straight line is preferred where both would do


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    """Search the size and C for each gain, and keep the best."""
    sample = matrix.thinned(MAX_TUNING_ROWS)
    rows = len(matrix)
    space = {"hidden": HIDDEN, "C": Range(1 / (PENALTY.high * rows), 1 / (PENALTY.low * rows))}
    before_folds = sample[: sample.folds[0].start]  # the directions must not come from rows that validate them
    tunings = []
    for gain in GAINS:
        weights, biases = _hidden_layer(before_folds, max_setting(space, "hidden", recipe), gain, recipe.seed)
        errors = SizeAndCErrors(
            high_pass(_columns(sample.x, weights, biases), sample.high_pass_rows),
            high_pass(sample.y, sample.high_pass_rows),
            sample.folds,
            fitted_rows=rows,
            linear_columns=sample.x.shape[1],
        )
        tuning = search_settings(space, errors, recipe, EVALUATIONS)
        tunings.append(tuning.with_settings(activation="sigmoid", gain=gain))
    return min(tunings, key=lambda tuning: tuning.error)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    weights, biases = _hidden_layer(matrix, int(settings["hidden"]), float(settings["gain"]), recipe.seed)
    columns = _columns(matrix.x, weights, biases)
    coefficients = _high_passed_ridge(columns, matrix, 1 / float(settings["C"]))
    direct, output = np.split(coefficients, [len(matrix.features)])
    return {
        "weights": weights,
        "biases": biases,
        "direct": direct,
        "output": HIDDEN_SCALE * output,
        "intercept": np.array(recent_level(matrix.y - columns @ coefficients)),
    }


def _columns(x: Floats, weights: Floats, biases: Floats) -> Floats:
    """Give the (rows, features + hidden) inputs of the output layer: the linear path, and then H."""
    return np.hstack((x, HIDDEN_SCALE * tanh(x @ weights + biases)))


def _high_passed_ridge(columns: Floats, matrix: DesignMatrix, penalty: float) -> Floats:
    """Give the ridge weights of (rows, columns) for the matrix's target, with drift filtered out of both."""
    gram = moments(high_pass(columns, matrix.high_pass_rows), high_pass(matrix.y, matrix.high_pass_rows))
    return solve(gram, penalty)[:-1]


def _hidden_layer(matrix: DesignMatrix, size: int, gain: float, seed: int) -> tuple[Floats, Floats]:
    """Give (features, size) weights and (size,) biases."""
    # Each kind of number has its own generator, so that a smaller layer is the start of a larger one.
    share_rng, choice_rng, bias_rng = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(3))
    weights = mixed_weights(_directions(matrix), np.full(size, gain), share_rng, choice_rng)
    return weights, gain * bias_rng.normal(size=size)


def _directions(matrix: DesignMatrix) -> Floats:
    """Give (directions, features) along which the rows have a standard deviation of 1.

    They are each tag's level in the windows where it acts, each tag's linear effect, and the sum of those effects.
    """
    linear = _high_passed_ridge(matrix.x, matrix, DIRECTION_PENALTY * len(matrix))
    masks = tag_masks(matrix.features, matrix.tags)
    directions = np.vstack((masks * linear**2, masks * linear, linear))
    spread = (matrix.x @ directions.T).std(axis=0)
    scaled: Floats = directions / np.where(spread > 0, spread, 1)[:, None]
    return scaled


FAMILY = Family(tune=tune, fit=fit, settings=("hidden", "C"), filters_drift=True, slimmed=pruned)
