"""MA-RELM's second stage: a search over the hidden weights themselves."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Floats
from softsense.models.network import ACTIVATIONS
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.numerics.ridge import fold_moments
from softsense_train.recipe import Recipe
from softsense_train.search import minimise

MAX_ROWS = 3_000
PATIENCE = 3_000  # evaluations
MIN_PENALTY = 1e-6  # per row; below it, single precision would decide the solution


def tune_weights(
    matrix: DesignMatrix, layer: Floats, bound: float, activation: str, penalty: float, recipe: Recipe
) -> Floats:
    """Search from `layer`, (hidden, features + 1), within `bound` of zero.

    Hundreds of free weights can fit any validation rows. So the search sees all folds but the last, and the last
    decides when it stops and which of its finds is kept, if any.
    """
    small = matrix.thinned(MAX_ROWS)
    errors = LayerErrors(small.x, small.y, small.folds, activation, penalty)

    def layers(points: Floats) -> Floats:
        return (2 * points.reshape(-1, *layer.shape) - 1) * bound

    found = minimise(
        "mayfly" if recipe.search == "grid" else recipe.search,
        lambda points: errors(layers(points))[:-1].mean(axis=0),
        layer.size,
        recipe.weight_evaluations,
        recipe.seed,
        recipe.patience or PATIENCE,
        start=(layer.ravel() / bound + 1) / 2,
        judge=lambda point: float(errors(layers(point))[-1, 0]),
    )
    tuned: Floats = layers(found.point)[0]
    return tuned


class LayerErrors:
    """Maps (layers, hidden, features + 1) weights to (folds, layers) RMSE. The hidden layer runs in float32."""

    def __init__(self, x: Floats, y: Floats, folds: Sequence[slice], activation: str, penalty: float) -> None:
        self._x = np.vstack((x.T, np.ones(len(y)))).astype(np.float32)
        self._y, self._blocks = y, (slice(folds[0].start), *folds)
        self._activation, self._penalty = ACTIVATIONS[activation], max(penalty, MIN_PENALTY)

    def __call__(self, layers: Floats) -> Floats:
        size = layers.shape[1]
        joined = np.ones((size + 2, len(self._y)), np.float32)  # [H, y, 1], transposed
        joined[-2] = self._y
        blocks = np.empty((len(self._blocks), len(layers), size + 2, size + 2), np.float32)
        for i, layer in enumerate(layers.astype(np.float32)):  # one at a time, H stays in the processor's cache
            joined[:size] = self._activation(layer @ self._x)
            for block, rows in zip(blocks, self._blocks, strict=True):
                np.matmul(joined[:, rows], joined[:, rows].T, out=block[i])
        learning, validating = fold_moments(blocks.astype(np.float64))
        weights = np.linalg.solve(learning[..., :-1, :-1] + self._penalty * np.eye(size), learning[..., :-1, -1:])
        residual = np.concatenate((weights, np.full_like(weights[..., :1, :], -1)), axis=-2)
        errors: Floats = np.sqrt(np.maximum((residual * (validating @ residual)).sum(axis=(-2, -1)), 0))
        return errors
