"""Bayesian regression that learns how much each tag, and each distance from a dead time, matters.

Every weight has a prior variance, set by maximising the evidence (MacKay's updates). Here the variances are shared:
mostly by tag, then by window across the tags, and a little by the weight itself. A useless tag so fades as a whole.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from softsense.arrays import Floats, Ints
from softsense.sensor.spec import Feature
from softsense_train.numerics.ridge import about, means_of, moments

ROUNDS = 12
SCEPTICISM = 1.05  # a tag must do this much better than chance to keep its variance
BY_WINDOW, BY_WEIGHT = 0.7, 0.5  # the powers to which those shares of an update are taken
FADED = 1e-4  # of the noise
MAX_LAGS = 200


class Relevance(NamedTuple):
    weights: Floats
    variances: Floats  # of their priors
    posterior: Floats  # (columns, columns): their covariance
    rows: float  # how many independent ones the data is worth


def fit_relevance(columns: Floats, y: Floats, features: Sequence[Feature], rows: float | None = None) -> Relevance:
    """Any columns after the features' are hidden units, in two halves that each share one variance.

    Errors that resemble each other from row to row say less than their number; `rows` is worked out unless given.
    """
    gram = moments(columns, y)
    per_row = about(gram, means_of(gram)) / len(y)
    dead_times = {feature.tag: feature.delay for feature in features[::-1]}
    tags = np.unique([feature.tag for feature in features], return_inverse=True)[1]
    windows = np.unique([feature.delay - dead_times[feature.tag] for feature in features], return_inverse=True)[1]
    if rows is None:
        rows = independent_rows(y - columns @ _learn(per_row, len(y) / 4, tags, windows).weights)
    return _learn(per_row, rows, tags, windows)


def independent_rows(errors: Floats) -> float:
    errors = errors - errors.mean()
    spectrum = np.abs(np.fft.rfft(errors, 2 * len(errors))) ** 2
    alike = np.fft.irfft(spectrum)[: min(MAX_LAGS, len(errors) // 5)] / max(errors @ errors, 1e-300)
    alike = alike[: np.argmax(np.append(alike, -1) < 0)]
    return len(errors) / max(2 * float((alike**1.5).sum()) - 1, 1)


def _learn(per_row: Floats, rows: float, tags: Ints, windows: Ints) -> Relevance:
    xx, xy, yy = per_row[:-1, :-1] * rows, per_row[:-1, -1] * rows, max(float(per_row[-1, -1]) * rows, 1e-300)
    variances, noise, count = np.full(len(xy), yy / max(float(np.trace(xx)), 1e-300)), yy / rows / 2, len(tags)
    layers = np.arange(len(xy) - count) * 2 // max(len(xy) - count, 1)
    for _ in range(ROUNDS):
        live = np.flatnonzero(variances * xx.diagonal() > FADED * noise)
        root, weights, known = np.sqrt(variances[live]), np.zeros(len(xy)), np.zeros(len(xy))
        inverse = _inverse(np.eye(len(live)) + root[:, None] * xx[np.ix_(live, live)] * root / noise)
        weights[live], known[live] = root * (inverse @ (root * xy[live])) / noise, 1 - inverse.diagonal()
        noise = max(yy - float(weights @ (2 * xy - xx @ weights)), 1e-9 * yy) / max(rows - float(known.sum()), 1)
        # Each variance is scaled by how large its weights came out, over how well the data determined them.
        sizes, change = weights**2 / np.maximum(variances, 1e-300), np.empty(len(xy))
        by_tag = _ratio(tags, sizes[:count], SCEPTICISM * known[:count], 1e-9, 1e-6)
        by_window = _ratio(windows, sizes[:count], known[:count], 0.1, 0.1)
        by_weight = (sizes[:count] / np.maximum(by_tag, 1e-9) + 0.3) / (known[:count] + 0.3)
        change[:count] = by_tag * by_window**BY_WINDOW * by_weight**BY_WEIGHT
        change[count:] = _ratio(layers, sizes[count:], known[count:], 1e-9, 1e-6)
        variances = variances * change
    posterior = np.zeros(xx.shape)
    posterior[np.ix_(live, live)] = root[:, None] * inverse * root
    return Relevance(weights, variances, posterior, rows)


def _ratio(groups: Ints, above: Floats, below: Floats, least_above: float, least_below: float) -> Floats:
    ratios: Floats = ((np.bincount(groups, above) + least_above) / (np.bincount(groups, below) + least_below))[groups]
    return ratios


def _inverse(matrix: Floats) -> Floats:
    """Of one that is positive definite, in a third of the general time."""
    if not len(matrix):
        return matrix
    factor, failed = lapack.dpotrf(matrix)
    if failed:
        return np.asarray(np.linalg.pinv(matrix, hermitian=True), np.float64)
    upper = lapack.dpotri(factor)[0]
    inverse: Floats = upper + np.triu(upper, 1).T
    return inverse
