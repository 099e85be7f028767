"""MA-RELM's second stage: a search over the hidden weights themselves."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Floats
from softsense.models.network import ACTIVATIONS
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.numerics.ridge import fold_moments
from softsense_train.recipe import Recipe
from softsense_train.search import minimise

MAX_SEARCHED_ROWS = 3_000  # spread evenly; every evaluation runs the hidden layer on all of them
PATIENCE = 3_000  # evaluations without a gain on the last fold
MIN_PENALTY = 1e-6  # per row; below it, single precision would decide the solution


def tune_weights(
    matrix: DesignMatrix, layer: Floats, bound: float, activation: str, penalty: float, recipe: Recipe
) -> Floats:
    """Search for a better (hidden, features + 1) `layer`, with weights within `bound` of zero.

    `penalty` is that of the output weights, per row. Hundreds of free weights can fit any validation rows. So the
    search sees all folds but the last. The last decides when it stops, and which layer is kept, if not the first.
    """
    sample = matrix.thinned(MAX_SEARCHED_ROWS)
    errors = LayerErrors(sample.x, sample.y, sample.folds, activation, penalty)

    def layers_at(points: Floats) -> Floats:
        return (2 * points.reshape(-1, *layer.shape) - 1) * bound

    def errors_on_early_folds(points: Floats) -> Floats:
        mean: Floats = errors(layers_at(points))[:-1].mean(axis=0)
        return mean

    def error_on_last_fold(point: Floats) -> float:
        return float(errors(layers_at(point))[-1, 0])

    minimum = minimise(
        method="mayfly" if recipe.search == "grid" else recipe.search,  # no grid can span so many dimensions
        objective=errors_on_early_folds,
        dimensions=layer.size,
        budget=recipe.weight_evaluations,
        seed=recipe.seed,
        patience=recipe.patience or PATIENCE,
        start=(layer.ravel() / bound + 1) / 2,
        judge=error_on_last_fold,
    )
    tuned: Floats = layers_at(minimum.point)[0]
    return tuned


class LayerErrors:
    """Cross-validates many hidden layers on (rows, features) `x` and (rows,) `y`. For speed they run in float32."""

    def __init__(self, x: Floats, y: Floats, folds: Sequence[slice], activation: str, penalty: float) -> None:
        self._inputs = np.vstack((x.T, np.ones(len(y)))).astype(np.float32)  # the ones carry the biases
        self._y = y
        self._blocks = (slice(folds[0].start), *folds)
        self._activation = ACTIVATIONS[activation]
        self._penalty = max(penalty, MIN_PENALTY)

    def __call__(self, layers: Floats) -> Floats:
        """Give the (folds, layers) RMSE of (layers, hidden, features + 1) weights, each with its ridge output layer."""
        training, validation = fold_moments(self._block_moments(layers))
        ridge = self._penalty * np.eye(layers.shape[1])
        weights = np.linalg.solve(training[..., :-1, :-1] + ridge, training[..., :-1, -1:])
        # These coefficients turn a row of [H, y] into its error.
        coefficients = np.concatenate((weights, np.full_like(weights[..., :1, :], -1)), axis=-2)
        mean_squares = (coefficients * (validation @ coefficients)).sum(axis=(-2, -1))
        errors: Floats = np.sqrt(np.maximum(mean_squares, 0))
        return errors

    def _block_moments(self, layers: Floats) -> Floats:
        """Give the Gram matrices of [H, y, 1], as (blocks, layers, hidden + 2, hidden + 2)."""
        size = layers.shape[1]
        joined = np.ones((size + 2, len(self._y)), np.float32)  # [H, y, 1], transposed
        joined[-2] = self._y
        grams = np.empty((len(self._blocks), len(layers), size + 2, size + 2), np.float32)
        for i, layer in enumerate(layers.astype(np.float32)):  # one at a time, H stays in the processor's cache
            joined[:size] = self._activation(layer @ self._inputs)
            for block_grams, rows in zip(grams, self._blocks, strict=True):
                np.matmul(joined[:, rows], joined[:, rows].T, out=block_grams[i])
        return grams.astype(np.float64)
