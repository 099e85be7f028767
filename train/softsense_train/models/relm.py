"""The regularised extreme learning machine: a random hidden layer H, and output weights (H'H + I/C)^-1 H'y."""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models.network import ACTIVATIONS
from softsense.sensor.spec import Settings
from softsense_train.problem import Problem
from softsense_train.progress import track
from softsense_train.ridge import FoldedRidge, moments, solve

SIZES = (0, 16, 32, 64, 128, 256)
GAINS = (0.3, 0.6, 1.2)  # the spread of a hidden unit's input: small is nearly linear
PENALTIES = np.logspace(-7, 1, 17)  # 1 / (C x rows)
MOST_TUNING_ROWS = 20_000
PIECE_ROWS = 8_192
FAN_IN = 4


def tune(problem: Problem, seed: int) -> Settings:
    small, trials = problem.thinned(MOST_TUNING_ROWS), []
    features = len(problem.features)
    for gain in track(GAINS, "Tuning RELM"):
        weights, biases = _hidden_layer(features, max(SIZES), gain, seed)
        columns = np.hstack((small.x, ACTIVATIONS["sigmoid"](small.x @ weights + biases)))
        ridge = FoldedRidge(columns, small.y, small.folds)
        for size in SIZES:
            errors = ridge.errors(np.arange(features + size), PENALTIES).mean(axis=0)
            trials.append((errors.min(), size, gain, PENALTIES[errors.argmin()]))
    _, size, gain, penalty = min(trials)
    return {"activation": "sigmoid", "hidden": size, "gain": gain, "C": float(1 / (penalty * len(problem.y)))}


def fit(problem: Problem, settings: Settings, seed: int) -> Arrays:
    features = len(problem.features)
    weights, biases = _hidden_layer(features, int(settings["hidden"]), float(settings["gain"]), seed)
    activation = ACTIVATIONS[str(settings["activation"])]
    pieces = [slice(start, start + PIECE_ROWS) for start in range(0, len(problem.y), PIECE_ROWS)]
    gram = np.sum(
        [moments(np.hstack((problem.x[p], activation(problem.x[p] @ weights + biases))), problem.y[p]) for p in pieces],
        axis=0,
    )
    solved = solve(gram, np.array([1 / float(settings["C"])]))[:, 0]
    return {
        "weights": weights,
        "biases": biases,
        "direct": solved[:features],
        "output": solved[features:-1],
        "intercept": solved[-1],
    }


def _hidden_layer(features: int, size: int, gain: float, seed: int) -> tuple[Floats, Floats]:
    """A smaller layer is the first units of a larger one, so one Gram matrix serves every size."""
    rng, most = np.random.default_rng(seed), max(size, *SIZES)
    weights = rng.normal(size=(most, features))
    weights *= rng.random((most, features)).argsort(axis=1) < FAN_IN
    weights *= gain / np.linalg.norm(weights, axis=1, keepdims=True)
    return weights[:size].T.copy(), rng.normal(size=most)[:size] * max(gain, 0.5)
