"""The `lstm` and `rnn` families: tuning stops early, the fit trains for as long, and the result is exported."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from softsense.arrays import Arrays
from softsense.errors import InputError
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.interface import Family
from softsense_train.models.recurrent.export import LEVELS, export
from softsense_train.models.recurrent.flatbuffer import Quantisation
from softsense_train.models.recurrent.network import Network, Shape
from softsense_train.models.recurrent.weights import Cell
from softsense_train.models.tuning import checked_number, early_stopping_split, option
from softsense_train.numerics.metrics import rmse
from softsense_train.progress import track
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning


class NumericSetting(NamedTuple):
    """A setting's default and its bounds. It takes whole numbers if they are ints."""

    default: int | float
    low: int | float
    high: int | float


NUMERIC_SETTINGS = {
    "hidden": NumericSetting(64, 1, 1_024),
    "layers": NumericSetting(1, 1, 4),
    "batch": NumericSetting(32, 1, 1_024),
    "iterations": NumericSetting(4_000, 1, 1_000_000),  # at most
    "learning_rate": NumericSetting(0.003, 1e-6, 1.0),
    "weight_decay": NumericSetting(0.1, 0.0, 10.0),
    "budget": NumericSetting(0.01, 0.0, 1.0),  # how far export may move the estimates, of the target's spread
}
DEFAULT_HIDDEN = {"lstm": 64, "rnn": 128}  # these have about as many weights
ROUND_ITERATIONS = 50  # between looks at the validation rows
PATIENCE_ROUNDS = 10  # without a new best validation error
MIN_ROUNDS = 4  # for the final fit, even if the best look came sooner
AVERAGING = 0.7  # the share of the running average of the weights that each round keeps
MAX_CHECKED_ROWS = 2_000  # this bounds the time for each look, and for the check of the export
# How far runtimes and processors may differ, as a share of the target's spread. With dynamic quantisation each
# rounds the activations in its own way.
TOLERANCES = {"float": 1e-4, "int8": 1e-4, "dynamic": 0.05}


def tune(name: str, matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    """Learn from the rows before the last two folds, and stop once the error on those has stopped falling."""
    settings = _read_settings(name, recipe)
    training, validation = early_stopping_split(matrix, MAX_CHECKED_ROWS)
    windows = validation.sequences()
    errors = []
    losses = []
    for network, loss in _train_in_rounds(training, settings, recipe.seed):
        errors.append(float(np.nan_to_num(rmse(network.predict(windows) - validation.y), nan=np.inf)))
        losses.append(loss)
        rounds_since_best = len(errors) - 1 - np.argmin(errors)
        if rounds_since_best >= PATIENCE_ROUNDS:
            break
    best_rounds = max(int(np.argmin(errors)) + 1, min(MIN_ROUNDS, len(errors)))
    iterations = [ROUND_ITERATIONS * (i + 1) for i in range(len(errors))]
    return Tuning(
        settings=settings | {"iterations": best_rounds * ROUND_ITERATIONS},
        error=min(errors),
        progress=tuple(zip(iterations, errors, strict=True)),
        losses=tuple(zip(iterations, losses, strict=True)),
    )


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    """Train for as long as tuning chose. Export the network, and check the export on the newest rows."""
    *_, (network, _) = _train_in_rounds(matrix, settings, recipe.seed)
    checked = matrix[matrix.folds[-1].start :][-MAX_CHECKED_ROWS:]
    expected = network.predict(checked.sequences())
    if not np.isfinite(expected).all():
        raise InputError("training diverged; lower settings.learning_rate.")
    return export(
        network.weights(),
        level=cast(Quantisation, settings["quantisation"]),
        x=checked.windows(),
        expected=expected,
        spread=float(matrix.y.std()),
        budget=float(settings["budget"]),
    )


def findings(arrays: Arrays) -> Settings:
    """Say which quantisation the export came to, and how far it moved the estimates."""
    level_number, loss, max_loss = arrays["export"].tolist()
    level = LEVELS[int(level_number)]
    return {"quantisation": level, "export_loss": loss, "export_loss_most": max_loss, "tolerance": TOLERANCES[level]}


def _read_settings(name: str, recipe: Recipe) -> Settings:
    """Give every setting, from the recipe or by default. Only the number of iterations is tuned."""
    given = {"hidden": DEFAULT_HIDDEN[name], **recipe.settings}
    settings: Settings = {
        key: checked_number(key, given.get(key, setting.default), setting.low, setting.high)
        for key, setting in NUMERIC_SETTINGS.items()
    }
    settings["cell"] = "peephole" if option(recipe, "peephole", False, True) else name
    settings["quantisation"] = option(recipe, "quantisation", "int8", "dynamic", "float")
    return settings


def _train_in_rounds(matrix: DesignMatrix, settings: Settings, seed: int) -> Iterator[tuple[Network, float]]:
    """After each round, yield the network holding its averaged weights, and the round's mean training loss.

    The average is only for estimates. The next round goes on from the weights that the optimiser had reached.
    """
    shape = Shape(
        cell=cast(Cell, settings["cell"]),
        hidden=int(settings["hidden"]),
        layers=int(settings["layers"]),
        inputs=len(matrix.tags),
        steps=len(matrix.features) // len(matrix.tags),
    )
    network = Network(shape, float(settings["learning_rate"]), float(settings["weight_decay"]), seed)
    batch = int(settings["batch"])
    rounds = math.ceil(int(settings["iterations"]) / ROUND_ITERATIONS)
    row_order = _endless_shuffles(len(matrix), seed)
    current = network.parameters
    average = current
    for number in track(range(rounds), f"Training the {shape.cell}"):
        rows = np.fromiter(islice(row_order, ROUND_ITERATIONS * batch), np.int64).reshape(ROUND_ITERATIONS, batch)
        network.parameters = current
        loss = network.train(matrix.sequences(rows), matrix.y[rows])
        current = network.parameters
        old_share = min(AVERAGING, number / (number + 2))  # less at first, so that the random start is forgotten
        average = [old_share * old + (1 - old_share) * new for old, new in zip(average, current, strict=True)]
        network.parameters = average
        yield network, loss


def _endless_shuffles(rows: int, seed: int) -> Iterator[int]:
    rng = np.random.default_rng(seed)
    while True:
        yield from rng.permutation(rows).tolist()


def _family(name: str, *more_settings: str) -> Family:
    return Family(
        tune=partial(tune, name),
        fit=fit,
        settings=(*NUMERIC_SETTINGS, "quantisation", *more_settings),
        sequential=True,
        recurrent=True,
        findings=findings,
        libraries=("tensorflow", "keras", "ai-edge-litert"),
    )


LSTM = _family("lstm", "peephole")
RNN = _family("rnn")
