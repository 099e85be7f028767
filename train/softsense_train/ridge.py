"""Ridge regression on forward folds, from sums taken once. Any subset of columns, at any penalty, is then cheap."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh

from softsense.arrays import Floats, Ints


def moments(columns: Floats, y: Floats) -> Floats:
    """The Gram matrix of [columns, y, 1]. Those of separate rows add up."""
    joined = np.column_stack((columns, y, np.ones(len(y))))
    gram: Floats = joined.T @ joined
    return gram


def solve(gram: Floats, penalties: Floats) -> Floats:
    """(columns + 1, penalties): weights and then the intercept, which is not penalised."""
    means = gram[-1, :-1] / gram[-1, -1]
    centred = gram[:-1, :-1] - np.outer(means, gram[-1, :-1])
    spectrum, directions = eigh(centred[:-1, :-1], driver="evd", check_finite=False)
    weights = directions @ ((directions.T @ centred[:-1, -1])[:, None] / (np.maximum(spectrum, 0)[:, None] + penalties))
    return np.vstack((weights, means[-1] - means[:-1] @ weights))


class FoldedRidge:
    def __init__(self, columns: Floats, y: Floats, folds: Sequence[slice]) -> None:
        first = folds[0].start
        self._validating = [moments(columns[fold], y[fold]) for fold in folds]
        self._learning = np.cumsum([moments(columns[:first], y[:first]), *self._validating[:-1]], axis=0)

    def errors(self, columns: Ints, penalties: Floats) -> Floats:
        """(folds, penalties): validation RMSE. A penalty is per row learned from, so it means the same in each fold."""
        kept = np.ix_(*[np.concatenate((columns, [-2, -1]))] * 2)
        errors = []
        for learning, validating in zip(self._learning, self._validating, strict=True):
            residual = np.insert(solve(learning[kept], penalties * learning[-1, -1]), -1, -1.0, axis=0)
            errors.append(((validating[kept] @ residual) * residual).sum(axis=0) / validating[-1, -1])
        rmse: Floats = np.sqrt(np.maximum(errors, 0))
        return rmse
