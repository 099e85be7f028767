"""The `lstm` and `rnn` families: early stopping in tuning, then a fit of that length, then export."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, cast

import numpy as np

from softsense.arrays import Arrays
from softsense.errors import InputError
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import Family
from softsense_train.models.recurrent.export import LEVELS, export
from softsense_train.models.recurrent.flatbuffer import Quantisation
from softsense_train.models.recurrent.network import Network, Shape
from softsense_train.models.recurrent.weights import Cell
from softsense_train.models.tuning import option
from softsense_train.numerics.metrics import rmse
from softsense_train.progress import track
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning, checked_number

# Each numeric setting: its default, least and most.
NUMBERS: dict[str, tuple[int | float, int | float, int | float]] = {
    "hidden": (64, 1, 1_024),
    "layers": (1, 1, 4),
    "batch": (32, 1, 1_024),
    "iterations": (4_000, 1, 1_000_000),  # at most
    "learning_rate": (0.003, 1e-6, 1.0),
    "weight_decay": (0.1, 0.0, 10.0),
    "budget": (0.01, 0.0, 1.0),  # for export to move the estimates, as a share of the target's spread
}
HIDDEN = {"lstm": 64, "rnn": 128}  # about as many weights each
ROUND = 50  # iterations between looks at the validation rows
PATIENCE = 10  # rounds
MIN_ROUNDS = 4
AVERAGING = 0.7  # the share of the running average of the weights that each round keeps
MAX_CHECKED_ROWS = 2_000
# How far runtimes and processors may differ, as a share of the target's spread. With dynamic quantisation each
# rounds the activations in its own way.
TOLERANCES = {"float": 1e-4, "int8": 1e-4, "dynamic": 0.05}


def tune(name: str, matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    """Learn from the rows before the last two folds, and stop once the error on those has stopped falling."""
    given = {"hidden": HIDDEN[name], **recipe.settings}
    settings: Settings = {key: checked_number(key, given.get(key, own[0]), *own[1:]) for key, own in NUMBERS.items()}
    settings["cell"] = "peephole" if option(recipe, "peephole", False, True) else name
    settings["quantisation"] = option(recipe, "quantisation", "int8", "dynamic", "float")
    known, new = matrix[: matrix.folds[-2].start], matrix[matrix.folds[-2].start :].thinned(MAX_CHECKED_ROWS)
    windows, errors, losses = new.sequences(), list[float](), []
    for network, loss in _rounds(known, settings, recipe.seed):
        errors.append(float(np.nan_to_num(rmse(network.predict(windows) - new.y), nan=np.inf)))
        losses.append(loss)
        if len(errors) - 1 - np.argmin(errors) >= PATIENCE:
            break
    rounds = max(int(np.argmin(errors)) + 1, min(MIN_ROUNDS, len(errors)))
    iterations = [ROUND * (i + 1) for i in range(len(errors))]
    progress, training = (tuple(zip(iterations, own, strict=True)) for own in (errors, losses))
    return Tuning(settings | {"iterations": rounds * ROUND}, min(errors), progress, training)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    *_, (network, _) = _rounds(matrix, settings, recipe.seed)
    checked = matrix[matrix.folds[-1].start :][-MAX_CHECKED_ROWS:]
    expected, level = network.predict(checked.sequences()), cast(Quantisation, settings["quantisation"])
    if not np.isfinite(expected).all():
        raise InputError("training diverged; lower settings.learning_rate.")
    return export(
        network.weights(), level, checked.windows(), expected, float(matrix.y.std()), float(settings["budget"])
    )


def findings(arrays: Arrays) -> Settings:
    level, loss, most = arrays["export"].tolist()
    return {
        "quantisation": LEVELS[int(level)],
        "export_loss": loss,
        "export_loss_most": most,
        "tolerance": TOLERANCES[LEVELS[int(level)]],
    }


def _rounds(matrix: DesignMatrix, settings: Settings, seed: int) -> Iterator[tuple[Network, float]]:
    """After each round, yield the network holding its averaged weights, and the round's mean training loss."""
    inputs, batch = len(matrix.tags), int(settings["batch"])
    cell, hidden, layers = cast(Cell, settings["cell"]), int(settings["hidden"]), int(settings["layers"])
    shape = Shape(cell, hidden, layers, inputs, len(matrix.features) // inputs)
    network = Network(shape, float(settings["learning_rate"]), float(settings["weight_decay"]), seed)
    order, current = _shuffled(len(matrix.y), seed), network.parameters
    average: list[Any] = current
    for number in track(range(-(-int(settings["iterations"]) // ROUND)), f"Training the {cell}"):
        rows = np.fromiter(islice(order, ROUND * batch), np.int64).reshape(ROUND, batch)
        network.parameters = current
        loss = network.train(matrix.sequences(rows), matrix.y[rows])
        current, kept = network.parameters, min(AVERAGING, number / (number + 2))
        network.parameters = average = [
            kept * old + (1 - kept) * new for old, new in zip(average, current, strict=True)
        ]
        yield network, loss


def _shuffled(rows: int, seed: int) -> Iterator[int]:
    rng = np.random.default_rng(seed)
    while True:
        yield from rng.permutation(rows).tolist()


def _family(name: str, *more: str) -> Family:
    libraries = ("tensorflow", "keras", "ai-edge-litert")
    return Family(
        partial(tune, name),
        fit,
        (*NUMBERS, "quantisation", *more),
        sequential=True,
        recurrent=True,
        findings=findings,
        libraries=libraries,
    )


LSTM, RNN = _family("lstm", "peephole"), _family("rnn")
