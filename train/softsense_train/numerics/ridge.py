"""Ridge regression on forward folds, from sums taken once. Any subset of columns, at any penalty, is then cheap."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Floats, Ints


def moments(columns: Floats, y: Floats) -> Floats:
    """The Gram matrix of [columns, y, 1]. Those of separate rows add up."""
    joined = np.column_stack((columns, y, np.ones(len(y))))
    gram: Floats = joined.T @ joined
    return gram


def about(gram: Floats, means: Floats) -> Floats:
    """Turn (..., moments) into the Gram matrices of [columns, y] less `means`."""
    sums, rows = gram[..., -1, :-1], gram[..., -1, -1, None]
    cross = means[..., :, None] * (sums - rows * means / 2)[..., None, :]
    centred: Floats = gram[..., :-1, :-1] - cross - cross.swapaxes(-1, -2)
    return centred


def means_of(gram: Floats) -> Floats:
    means: Floats = gram[..., -1, :-1] / gram[..., -1, -1, None]
    return means


def solve(gram: Floats, penalty: float) -> Floats:
    """The weights that minimise squared error plus `penalty` times their squares, and then the intercept."""
    means = means_of(gram)
    weights = _Spectrum(about(gram, means)).weights(np.array([penalty]))[:, 0]
    return np.append(weights, means[-1] - means[:-1] @ weights)


class _Spectrum:
    """Centred Gram matrices, decomposed so that each further penalty costs a product rather than a solve."""

    def __init__(self, centred: Floats) -> None:
        values, self._directions = np.linalg.eigh(centred[..., :-1, :-1])
        self._values = np.maximum(values, 0)[..., None]
        self._projected = self._directions.swapaxes(-1, -2) @ centred[..., :-1, -1:]

    def weights(self, penalties: Floats) -> Floats:
        weights: Floats = self._directions @ (self._projected / (self._values + penalties))
        return weights


class RidgePath:
    """One set of columns, on every fold. Both matrices are centred on the rows learned from, and per row."""

    def __init__(self, learning: Floats, validating: Floats) -> None:
        self._spectrum = _Spectrum(learning)
        self._xx, self._xy, self._yy = validating[:, :-1, :-1], 2 * validating[:, :-1, -1:], validating[:, -1, -1:]

    def errors(self, penalties: Floats) -> Floats:
        """(folds, penalties): validation RMSE. A penalty is per row, so it means the same in each fold."""
        weights = self._spectrum.weights(penalties)
        errors: Floats = np.sqrt(np.maximum(self._yy + (weights * (self._xx @ weights - self._xy)).sum(axis=1), 0))
        return errors


class FoldedRidge:
    def __init__(self, columns: Floats, y: Floats, folds: Sequence[slice]) -> None:
        blocks = np.array([moments(columns[rows], y[rows]) for rows in (slice(folds[0].start), *folds)])
        self._learning, self._validating = fold_moments(blocks)

    def path(self, columns: Ints) -> RidgePath:
        kept = np.append(columns, -1)
        return RidgePath(*(own.take(kept, axis=1).take(kept, axis=2) for own in (self._learning, self._validating)))


def fold_moments(blocks: Floats) -> tuple[Floats, Floats]:
    """From the (blocks, ..., moments) of consecutive rows: what each later block learns from, and the block itself."""
    learning, validating = blocks[:-1].cumsum(axis=0), blocks[1:]
    means = means_of(learning)
    return about(learning, means) / learning[..., -1:, -1:], about(validating, means) / validating[..., -1:, -1:]
