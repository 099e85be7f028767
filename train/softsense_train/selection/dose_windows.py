"""The dead time of a manipulated input, and how long its effect takes to settle.

A scan for dead times finds where a dose is most like the target. In a closed loop that is the controller's answer, and
not the plant's. So a dose's windows come from its impulse response, by the prediction-error method.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.spec import Feature
from softsense_train.dataset.dataset import Dataset
from softsense_train.numerics.prediction_error import PredictionErrorFit, fit_prediction_error
from softsense_train.selection.dead_times import DeadTime
from softsense_train.selection.selector import MAX_JUDGED_ROWS, max_lag_of
from softsense_train.selection.windows import MAX_REACH_DIVISOR, REACHES, window_features

STARTED = 0.1  # of the settled response; less than this may be noise
MAX_SCANNED_LAGS = 64  # Beyond these, the impulse response is found in wider windows.
MIN_ROWS_A_WEIGHT = 5  # With fewer, the impulse response is mostly noise, and the scan's dead time stays.


def sign_numbers(features: Sequence[Feature], signs: Mapping[str, str]) -> Floats:
    """Give 1 or -1 for each feature whose tag has a declared sign, and else 0."""
    return np.array([{"+": 1.0, "-": -1.0}.get(signs.get(feature.tag, ""), 0.0) for feature in features])


def with_dose_windows(
    dataset: Dataset, chosen: Sequence[str], dead_times: Mapping[str, DeadTime], reach: int
) -> dict[str, DeadTime]:
    """Give the dead times again, with that of each manipulated input found anew, and with its own reach."""
    dead_times = dict(dead_times)
    for tag in dataset.recipe.manipulated if dataset.recipe.align else ():
        others = window_features(dataset, [other for other in chosen if other != tag], dead_times, reach)
        lag = _first_response(dataset, tag, others)
        if lag is None:
            continue
        reaches = [rows for rows in REACHES if rows <= max(len(dataset.rows) // MAX_REACH_DIVISOR, 1)]
        candidates = [replace(dead_times[tag], lag=lag, reach=rows) for rows in reaches]
        scores = [_schwarz(dataset, others, window_features(dataset, [tag], {tag: one}, reach)) for one in candidates]
        dead_times[tag] = candidates[int(np.argmin(scores))]
    return dead_times


def _first_response(dataset: Dataset, tag: str, others: Sequence[Feature]) -> int | None:
    """Give the rows after which the dose starts to act, if the history shows that."""
    period = dataset.grid.period
    earliest = dataset.earliest_lag(tag)
    latest = dataset.latest_lag(tag)
    last = max(max_lag_of(dataset), earliest, latest or 0)
    width = (last - earliest) // MAX_SCANNED_LAGS + 1
    lags = range(earliest, last + 1, width)
    if np.isfinite(dataset.target).sum() < MIN_ROWS_A_WEIGHT * (len(others) + len(lags)):
        return None
    fit = _fit(dataset, others, [Feature(tag, lag * period, width * period) for lag in lags])
    response = np.abs(fit.weights[len(others) :]).cumsum()
    if not response[-1]:
        return None
    # One window earlier also holds the slow start of the response.
    lag = lags[max(int(response.searchsorted(STARTED * response[-1])) - 1, 0)]
    return lag if latest is None else min(lag, latest)


def _schwarz(dataset: Dataset, others: Sequence[Feature], windows: Sequence[Feature]) -> float:
    """Give Schwarz's criterion for each row, which is the lower the better these windows are."""
    innovations = _fit(dataset, others, windows).innovations
    rows = len(innovations)
    return float(np.log(innovations.var() + 1e-300) + len(windows) * np.log(rows) / rows)


def _fit(dataset: Dataset, others: Sequence[Feature], windows: Sequence[Feature]) -> PredictionErrorFit:
    features = [*others, *windows]
    tags = list(dict.fromkeys(feature.tag for feature in features))
    matrix = dataset.rough_matrix(tags, features, MAX_JUDGED_ROWS)
    # A window that reaches before a start or into a gap was filled with its mean, which makes a false step.
    is_measured = (matrix.x != 0).all(axis=1)
    rows = is_measured if is_measured.mean() > 0.5 else slice(None)
    return fit_prediction_error(matrix.x[rows], matrix.y[rows], sign_numbers(features, dataset.recipe.signs))
