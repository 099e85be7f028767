"""Ridge regression on forward folds, from sums that are taken once.

After that, any subset of the columns at any penalty is cheap. Throughout, `gram` is what `moments` gives: a square
matrix whose last two rows and columns belong to the target and to a column of ones.
"""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Floats, Ints


def moments(columns: Floats, y: Floats) -> Floats:
    """Give the Gram matrix of [columns, y, 1], from (rows, columns) and (rows,). Those of separate rows add up."""
    ends = np.column_stack((y, np.ones(len(y))))  # Joined to the columns, these would cost a copy of them all.
    with_ends = columns.T @ ends
    return np.block([[columns.T @ columns, with_ends], [with_ends.T, ends.T @ ends]])


def centred_gram(gram: Floats, means: Floats) -> Floats:
    """Turn (..., n + 2, n + 2) moments into the Gram matrices of [columns, y] less the (..., n + 1) `means`."""
    sums = gram[..., -1, :-1]
    rows = gram[..., -1, -1, None]
    cross = means[..., :, None] * (sums - rows * means / 2)[..., None, :]
    centred: Floats = gram[..., :-1, :-1] - cross - cross.swapaxes(-1, -2)
    return centred


def means_of(gram: Floats) -> Floats:
    """Give the (..., n + 1) means of [columns, y] from (..., n + 2, n + 2) moments."""
    means: Floats = gram[..., -1, :-1] / gram[..., -1, -1, None]
    return means


def solve(gram: Floats, penalty: float) -> Floats:
    """Minimise the squared error plus `penalty` times the squared weights. Give the weights, then the intercept."""
    means = means_of(gram)
    weights = _Spectrum(centred_gram(gram, means)).weights(np.array([penalty]))[:, 0]
    return np.append(weights, means[-1] - means[:-1] @ weights)


def fold_moments(blocks: Floats) -> tuple[Floats, Floats]:
    """Give each fold's training and validation matrices, from the (blocks, ...) moments of consecutive rows.

    Each block but the first is a fold, and is trained on all blocks before it. Both matrices are centred on the means
    of the training rows, and are divided by their own number of rows.
    """
    training = blocks[:-1].cumsum(axis=0)
    validation = blocks[1:]
    means = means_of(training)
    training_per_row = centred_gram(training, means) / training[..., -1:, -1:]
    validation_per_row = centred_gram(validation, means) / validation[..., -1:, -1:]
    return training_per_row, validation_per_row


class _Spectrum:
    """The eigendecomposition of centred Gram matrices. With it, a further penalty costs a product and not a solve."""

    def __init__(self, centred: Floats) -> None:
        eigenvalues, self._eigenvectors = np.linalg.eigh(centred[..., :-1, :-1])
        self._eigenvalues = np.maximum(eigenvalues, 0)[..., None]  # rounding can make one negative
        self._projected_xy = self._eigenvectors.swapaxes(-1, -2) @ centred[..., :-1, -1:]

    def weights(self, penalties: Floats) -> Floats:
        """Give the (..., columns, penalties) ridge weights."""
        weights: Floats = self._eigenvectors @ (self._projected_xy / (self._eigenvalues + penalties))
        return weights


class RidgePath:
    """The ridge fits of one set of columns on every fold. It takes the two matrices that `fold_moments` gives."""

    def __init__(self, training: Floats, validation: Floats) -> None:
        self._spectrum = _Spectrum(training)
        self._xx = validation[:, :-1, :-1]
        self._twice_xy = 2 * validation[:, :-1, -1:]
        self._yy = validation[:, -1, -1:]

    def errors(self, penalties: Floats) -> Floats:
        """Give the (folds, penalties) validation RMSE. A penalty is per row, so it means the same in each fold."""
        weights = self._spectrum.weights(penalties)
        mean_squares = self._yy + (weights * (self._xx @ weights - self._twice_xy)).sum(axis=1)
        errors: Floats = np.sqrt(np.maximum(mean_squares, 0))
        return errors


class FoldedRidge:
    """The sums of (rows, columns) and a (rows,) target on every forward fold."""

    def __init__(self, columns: Floats, y: Floats, folds: Sequence[slice]) -> None:
        blocks = (slice(folds[0].start), *folds)
        self._training, self._validation = fold_moments(np.array([moments(columns[rows], y[rows]) for rows in blocks]))

    def path(self, columns: Ints) -> RidgePath:
        """Prepare the fits that use only the columns with these numbers."""
        with_target = np.append(columns, -1)
        return RidgePath(
            training=self._training.take(with_target, axis=1).take(with_target, axis=2),
            validation=self._validation.take(with_target, axis=1).take(with_target, axis=2),
        )
