"""Dropping the hidden units that a fitted network does not need.

A wide random layer fits well, but its units are much alike. A few of them, with new output weights, give the same
estimates at a fraction of the cost. They are chosen by orthogonal least squares (Chen, Cowan and Grant, 1991).
"""

import numpy as np

from softsense.arrays import Arrays, Floats, Ints
from softsense.models.network import tanh
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.tuning import estimate
from softsense_train.numerics.detrend import TRAILING_ROWS, high_pass
from softsense_train.numerics.metrics import rmse
from softsense_train.numerics.random_layer import tag_masks
from softsense_train.numerics.ridge import centred_gram, means_of, moments, solve

TOLERANCE = 0.05  # of the network's own error on its rows; this adds about a thousandth to that error
SAMPLED_ROWS = 3_000
MADE_UP_ROWS = 1_000  # Each has every tag from a different row, so that the network also stays the same on new states.
STRETCH = 1.2  # Those rows reach this much further from the mean.
JITTER = 0.1  # Each of their windows also moves by itself, as after a step.
PENALTY = 1e-9  # per row; just enough to solve for columns that repeat each other


def pruned(arrays: Arrays, matrix: DesignMatrix) -> Arrays:
    """Give the arrays of a sigmoid network that has fewer units, and nearly the same estimates."""
    sample = matrix.thinned(SAMPLED_ROWS)
    x = np.vstack((sample.x, _made_up_rows(sample)))
    hidden = tanh(x @ arrays["weights"] + arrays["biases"])
    hidden_part = hidden @ arrays["output"]

    errors = estimate("relm", {"activation": "sigmoid"}, arrays, sample.x) - sample.y
    allowed = TOLERANCE * rmse(high_pass(errors, TRAILING_ROWS[-1]))
    if "floor" in arrays and not np.isnan(arrays["floor"]):  # A root's error is squared on its way to the estimate.
        allowed /= 2 * np.sqrt(np.mean(np.abs(sample.y - arrays["floor"])))

    features = x.shape[1]
    gram = moments(np.hstack((x, hidden)), hidden_part)
    units = _needed_units(centred_gram(gram, means_of(gram)) / len(x), features, allowed)
    columns = np.concatenate((np.arange(features), features + units, [-2, -1]))
    fitted = solve(gram[np.ix_(columns, columns)], PENALTY * len(x))
    return {
        **arrays,
        "weights": arrays["weights"][:, units],
        "biases": arrays["biases"][units],
        "direct": arrays["direct"] + fitted[:features],
        "output": fitted[features:-1],
        "intercept": arrays["intercept"] + fitted[-1],
    }


def _made_up_rows(sample: DesignMatrix) -> Floats:
    rng = np.random.default_rng(0)
    masks = tag_masks(sample.features, sample.tags)
    mixed = sum(mask * sample.x[rng.integers(len(sample), size=MADE_UP_ROWS)] for mask in masks)
    middle = sample.x.mean(axis=0)
    stretched: Floats = middle + STRETCH * (mixed - middle) + rng.normal(0, JITTER, (MADE_UP_ROWS, len(middle)))
    return stretched


def _needed_units(covariance: Floats, features: int, allowed: float) -> Ints:
    """From the covariance of [features, units, their sum], choose units until the sum's error is `allowed`."""
    linear = covariance[:features, :features] + PENALTY * np.eye(features)
    with_linear = covariance[:features, features:]
    left = covariance[features:, features:] - with_linear.T @ np.linalg.solve(linear, with_linear)
    units: list[int] = []
    while left[-1, -1] > allowed**2 and len(units) < len(left) - 1:
        gains = left[-1, :-1] ** 2 / (left.diagonal()[:-1] + PENALTY)
        gains[units] = -1
        best = int(gains.argmax())
        left -= np.outer(left[best], left[best]) / (left[best, best] + PENALTY)
        units.append(best)
    return np.array(sorted(units), np.int64)
