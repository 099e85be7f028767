"""A linear fit that stays right when a controller moves an input in answer to the target.

Ordinary least squares is biased there, since the input then carries the disturbance's past. Fitting an autoregressive
model of the disturbance along with the weights leaves only its newest part, which no controller can have seen. This is
the direct prediction-error method (Forssell and Ljung, 1999), solved by Cochrane and Orcutt's iteration.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import lsq_linear
from scipy.signal import lfilter

from softsense.arrays import Floats

NOISE_ORDER = 10  # enough for a slow disturbance that is seen through an analyser's lag and noise
ROWS_A_NOISE_WEIGHT = 50  # A short history gets a lower order.
ITERATIONS = 6  # The weights hardly move after these.
PENALTY = 1e-4  # of each whitened feature's variance, just enough to steady the weights of neighbouring windows


class PredictionErrorFit(NamedTuple):
    weights: Floats  # (features,)
    whitened: Floats  # (rows, features + 1) the features and then the target, through the inverse noise model

    @property
    def innovations(self) -> Floats:
        errors: Floats = self.whitened[:, -1] - self.whitened[:, :-1] @ self.weights
        return errors


def fit_prediction_error(x: Floats, y: Floats, signs: Floats) -> PredictionErrorFit:
    """Fit (rows, features) to (rows,). Each of the (features,) `signs` is 1, -1, or 0 for a free weight."""
    columns = np.column_stack((x, y))
    order = int(np.clip(len(y) // ROWS_A_NOISE_WEIGHT, 1, NOISE_ORDER))
    noise_filter = np.array([1.0, -1.0])  # A random walk is the first guess, since it has no slow part to be misled by.
    for _ in range(ITERATIONS):
        whitened = lfilter(noise_filter, [1], columns, axis=0)[order:]
        whitened -= whitened.mean(axis=0)
        weights = whitened_weights(whitened.T @ whitened, signs)
        residuals = y - x @ weights
        recent = sliding_window_view(residuals - residuals.mean(), order + 1)[:, ::-1]
        noise_filter = np.append(1, -np.linalg.lstsq(recent[:, 1:], recent[:, 0], rcond=None)[0])
    return PredictionErrorFit(weights, whitened)


def whitened_weights(gram: Floats, signs: Floats) -> Floats:
    """Give the weights from the products of some whitened rows."""
    return bounded_ridge(gram, PENALTY * np.diag(gram)[:-1] + 1e-12, signs)


def bounded_ridge(covariance: Floats, penalties: Floats, signs: Floats) -> Floats:
    """Solve a ridge regression of the last column on the others, with each signed weight bounded at zero.

    With L L' the penalised covariance of the features and c their covariance with the target, that is the small
    least-squares problem |L' w - inverse(L) c|, which bounded-variable least squares solves exactly.
    """
    cholesky = np.linalg.cholesky(covariance[:-1, :-1] + np.diag(penalties))
    bounds = (np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
    weights: Floats = lsq_linear(cholesky.T, np.linalg.solve(cholesky, covariance[:-1, -1]), bounds, method="bvls").x
    return weights
