"""Automatic relevance determination (ARD): Bayesian regression that learns how much each column matters.

Every weight has a prior variance, which is set by maximising the evidence (MacKay, 1992). Here the weights share
their variances: mostly by tag, then by window across the tags, and only a little by the weight itself. A useless tag
therefore fades as a whole.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from softsense.arrays import Floats, Ints
from softsense.sensor.spec import Feature
from softsense_train.numerics.detrend import high_pass
from softsense_train.numerics.ridge import centred_gram, means_of, moments

ROUNDS = 12  # of MacKay's updates; the count is fixed, so the time is too
SCEPTICISM = 1.05  # a tag must do this much better than chance to keep its variance
WINDOW_POWER = 0.7  # a window's own update counts to this power, and so for less than its tag's
WEIGHT_POWER = 0.5  # a single weight's update counts for less again
FADED_SHARE = 1e-4  # a column whose prior can explain less than this share of the noise is left out
MIN_NOISE_SHARE = 1e-9  # of the target's sum of squares, so that a perfect fit does not divide by zero
TINY = 1e-300  # keeps a divisor above zero

# An update is a ratio, and these are added to its top and bottom. Equal terms pull the update towards 1.
GROUP_DAMPING = (1e-9, 1e-6)  # next to none, and a tag or half layer without any evidence goes on fading
WINDOW_DAMPING = (0.1, 0.1)
WEIGHT_DAMPING = 0.3
MIN_TAG_UPDATE = 1e-9  # a weight's update is divided by its tag's

FIRST_GUESS_ROWS_PER_INDEPENDENT = 4  # for the first fit, whose errors then give the real figure
MAX_AUTOCORRELATION_LAGS = 200
MIN_ROWS_PER_LAG = 5  # the autocorrelation at longer lags rests on too few rows
AUTOCORRELATION_POWER = 1.5  # between 1, which suits the errors' mean, and 2, which suits their variance


class Relevance(NamedTuple):
    """The result of an ARD fit."""

    weights: Floats  # (columns,) the posterior mean; exactly 0 for a column that has faded
    variances: Floats  # (columns,) the prior variance of each weight
    covariance: Floats  # (columns, columns) the posterior covariance of the weights
    independent_rows: float  # how many independent rows the data is worth


class _Groups(NamedTuple):
    """For each column, the number of each group with which it shares its variance."""

    tags: Ints  # (features,)
    windows: Ints  # (features,) windows at the same distance from their tags' dead times form one group
    layer_halves: Ints  # (hidden units,) 0 or 1


def fit_relevance(columns: Floats, y: Floats, features: Sequence[Feature], rows: float | None = None) -> Relevance:
    """Fit (rows,) `y` on (rows, columns) `columns`, of which the first are the `features`.

    Any further columns are hidden units, in two halves that each share one variance. Errors that resemble each other
    from row to row say less than their number suggests. So the data counts as only `rows` independent rows, and a
    first fit works that figure out if it is not given.
    """
    gram = moments(columns, y)
    gram_per_row = centred_gram(gram, means_of(gram)) / len(y)
    groups = _group_columns(features, columns.shape[1])
    if rows is None:
        first_fit = _maximise_evidence(gram_per_row, len(y) / FIRST_GUESS_ROWS_PER_INDEPENDENT, groups)
        rows = independent_rows(y - columns @ first_fit.weights)
    return _maximise_evidence(gram_per_row, rows, groups)


def fit_high_passed(
    columns: Floats, y: Floats, features: Sequence[Feature], trailing_rows: int, rows: float | None = None
) -> Relevance:
    """Fit as `fit_relevance` does, after taking slow drift out of both sides with `high_pass`."""
    return fit_relevance(high_pass(columns, trailing_rows), high_pass(y, trailing_rows), features, rows)


def independent_rows(errors: Floats) -> float:
    """Give the effective sample size of a (rows,) series, from its autocorrelation up to the first negative value."""
    errors = errors - errors.mean()
    spectrum = np.abs(np.fft.rfft(errors, 2 * len(errors))) ** 2
    lags = min(MAX_AUTOCORRELATION_LAGS, len(errors) // MIN_ROWS_PER_LAG)
    autocorrelation = np.fft.irfft(spectrum)[:lags] / max(errors @ errors, TINY)
    first_negative = np.argmax(np.append(autocorrelation, -1) < 0)
    correlation_time = 2 * float((autocorrelation[:first_negative] ** AUTOCORRELATION_POWER).sum()) - 1
    return len(errors) / max(correlation_time, 1)


def _group_columns(features: Sequence[Feature], column_count: int) -> _Groups:
    # A tag's first feature lies at its dead time.
    dead_times = {feature.tag: feature.delay for feature in reversed(features)}
    distances = [feature.delay - dead_times[feature.tag] for feature in features]
    hidden_units = column_count - len(features)
    return _Groups(
        tags=np.unique([feature.tag for feature in features], return_inverse=True)[1],
        windows=np.unique(distances, return_inverse=True)[1],
        layer_halves=np.arange(hidden_units) * 2 // max(hidden_units, 1),
    )


def _maximise_evidence(gram_per_row: Floats, rows: float, groups: _Groups) -> Relevance:
    """Alternate between the posterior of the weights and new values for the variances and the noise."""
    xx = gram_per_row[:-1, :-1] * rows
    xy = gram_per_row[:-1, -1] * rows
    yy = max(float(gram_per_row[-1, -1]) * rows, TINY)
    variances = np.full(len(xy), yy / max(float(np.trace(xx)), TINY))
    noise = yy / rows / 2
    for _ in range(ROUNDS):
        live = np.flatnonzero(variances * xx.diagonal() > FADED_SHARE * noise)
        prior_sd = np.sqrt(variances[live])
        # The posterior covariance in units of the prior, which stays well conditioned as variances fade.
        scaled_covariance = _invert(np.eye(len(live)) + prior_sd[:, None] * xx[np.ix_(live, live)] * prior_sd / noise)
        weights = np.zeros(len(xy))
        weights[live] = prior_sd * (scaled_covariance @ (prior_sd * xy[live])) / noise
        gamma = np.zeros(len(xy))  # MacKay's measure, from 0 to 1, of how well the data determines each weight
        gamma[live] = 1 - scaled_covariance.diagonal()

        squared_error = yy - float(weights @ (2 * xy - xx @ weights))
        noise = max(squared_error, MIN_NOISE_SHARE * yy) / max(rows - float(gamma.sum()), 1)
        variances = variances * _variance_factors(weights**2 / np.maximum(variances, TINY), gamma, groups)
    covariance = np.zeros(xx.shape)
    covariance[np.ix_(live, live)] = prior_sd[:, None] * scaled_covariance * prior_sd
    return Relevance(weights=weights, variances=variances, covariance=covariance, independent_rows=rows)


def _variance_factors(sizes: Floats, gamma: Floats, groups: _Groups) -> Floats:
    """Give the factor for each variance: how large its weights came out, over how well the data determined them.

    `sizes` holds each squared weight over its prior variance. Both arrays and the result are (columns,).
    """
    feature_sizes, hidden_sizes = np.split(sizes, [len(groups.tags)])
    feature_gamma, hidden_gamma = np.split(gamma, [len(groups.tags)])
    by_tag = _group_ratio(groups.tags, feature_sizes, SCEPTICISM * feature_gamma, GROUP_DAMPING)
    by_window = _group_ratio(groups.windows, feature_sizes, feature_gamma, WINDOW_DAMPING)
    by_weight = (feature_sizes / np.maximum(by_tag, MIN_TAG_UPDATE) + WEIGHT_DAMPING) / (feature_gamma + WEIGHT_DAMPING)
    by_layer_half = _group_ratio(groups.layer_halves, hidden_sizes, hidden_gamma, GROUP_DAMPING)
    return np.concatenate((by_tag * by_window**WINDOW_POWER * by_weight**WEIGHT_POWER, by_layer_half))


def _group_ratio(groups: Ints, above: Floats, below: Floats, damping: tuple[float, float]) -> Floats:
    """For each column, divide the sum of `above` over its group by the sum of `below`."""
    added_above, added_below = damping
    ratios: Floats = (np.bincount(groups, above) + added_above) / (np.bincount(groups, below) + added_below)
    return ratios[groups]


def _invert(matrix: Floats) -> Floats:
    """Invert a positive definite matrix through its Cholesky factor, in a third of the time of a general inverse."""
    if not len(matrix):
        return matrix
    factor, failed = lapack.dpotrf(matrix)
    if failed:
        return np.asarray(np.linalg.pinv(matrix, hermitian=True), np.float64)
    upper = lapack.dpotri(factor)[0]
    inverse: Floats = upper + np.triu(upper, 1).T
    return inverse
