"""Learning what a model needs to forecast: for each lead, the trend that the inputs add, and how sure that is.

The lesson is the model's own later estimate, and not the target. So every row teaches, even with few lab results, and
the model's drift is left to the correction. It is the "rectify" strategy of Ben Taieb and Hyndman (2012).
"""

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.errors import InputError
from softsense.models.ensemble import Ensemble
from softsense.sensor.forecast.model import slid
from softsense.sensor.spec import Feature, Forecasting, Lead, Spec
from softsense.times import DAY, format_duration
from softsense_train.dataset.dataset import MIN_TARGET_ROWS, Dataset
from softsense_train.numerics.ridge import FoldedRidge, moments, solve
from softsense_train.numerics.splits import forward_folds
from softsense_train.progress import track
from softsense_train.selection.own_past import own_past_features
from softsense_train.selection.windows import MAX_REACH_DIVISOR, widening

MAX_LEARNED_LEADS = 16  # The trend and its spread change slowly from one lead to the next.
NEWEST_ROWS = 20_000  # The plant as it now is matters most.
MAX_FITTED_ROWS = 6_000  # spread evenly; this bounds the time for each lead's forward pass
MIN_REACH = 8  # rows that the trend looks back over, however few the model does
MAX_DAY_ROWS = 50  # Where a day is no more rows than this, it looks back over one, to see a daily cycle.
PENALTIES = 10.0 ** np.arange(-4, 3.5, 0.5)  # per row; the largest leaves no trend
LEVEL_SCALE = 0.5  # A level predicts by its return to the mean, which drift easily spoils, so it is penalised more.
COVERAGE = 0.95


def fit_forecast(spec: Spec, model: Ensemble, dataset: Dataset) -> Forecasting:
    """Learn the leads up to the recipe's `ahead`."""
    recent = dataset[-NEWEST_ROWS:]
    trend_features = _trend_features(spec, recent)
    values = recent.feature_values(spec.used, (*spec.features, *trend_features))
    values[recent.stopped] = np.nan
    features, trend_values = np.split(values, [len(spec.features)], axis=1)
    is_complete = np.isfinite(values).all(axis=1)

    # A dose answers the plant, so its next move is no trend to count on. It is held, in the lesson too.
    manipulated = dataset.recipe.manipulated
    is_held = np.array([feature.tag in manipulated for feature in spec.features])
    to_columns = _differences(trend_features, trend_values[is_complete])
    to_columns[[feature.tag in manipulated for feature in trend_features]] = 0

    leads = []
    for lead in track(_learned_leads(int(dataset.recipe.ahead or 0), spec.grid.period), "Learning to forecast"):
        rows, later_rows = _pairs(recent.rows.time, np.flatnonzero(is_complete), lead)
        held = recent.feature_values(spec.used, slid(spec.features, lead), rows)
        held_estimates = model.estimate(held)
        lesson = model.estimate(np.where(is_held, held, features[later_rows])) - held_estimates
        weights, intercept, errors = _fit_trend(trend_values[rows] @ to_columns, lesson)
        if is_held.any():  # The interval must still allow for the dose's moves.
            errors += (model.estimate(features[later_rows]) - held_estimates - lesson)[-len(errors) :]
        spread = float(np.quantile(np.abs(errors), COVERAGE))
        leads.append(Lead(lead, spread, intercept, tuple((to_columns @ weights).tolist())))
    return Forecasting(trend_features, tuple(leads))


def _learned_leads(ahead: int, period: int) -> list[int]:
    """Give every lead, or some that lie closer together where they are short."""
    rows = ahead // period
    if rows <= MAX_LEARNED_LEADS:
        return [row * period for row in range(1, rows + 1)]
    spread_out = np.linspace(1, np.sqrt(rows), MAX_LEARNED_LEADS) ** 2
    return [row * period for row in np.unique(spread_out.round().astype(int)).tolist()]


def _trend_features(spec: Spec, dataset: Dataset) -> tuple[Feature, ...]:
    """Give each input's windows from its newest row back, which also hold every row that a forecast reads."""
    period = spec.grid.period
    day_rows = DAY // period + 1
    least_reach = max(MIN_REACH, day_rows) if day_rows <= MAX_DAY_ROWS else MIN_REACH
    features = []
    for entry in spec.selected:
        look_back = max(feature.delay + feature.width for feature in spec.features if feature.tag == entry.tag)
        reach = max(look_back // period, min(least_reach, len(dataset.rows) // MAX_REACH_DIVISOR))
        features += [Feature(entry.tag, delay * period, width * period) for delay, width in widening(0, reach)]
    if dataset.recipe.target in dataset.own_past:
        features += own_past_features(dataset)
    return tuple(dict.fromkeys(features))


def _differences(features: tuple[Feature, ...], values: Floats) -> Floats:
    """Give the matrix from the features to scaled columns: each tag's newest row, and its other windows less that."""
    newest_of = {feature.tag: column for column, feature in reversed(list(enumerate(features)))}
    to_columns = np.eye(len(features))
    for column, feature in enumerate(features):
        if column != newest_of[feature.tag]:
            to_columns[newest_of[feature.tag], column] = -1
    spreads = (values @ to_columns).std(axis=0) if len(values) else np.ones(len(features))
    to_columns /= np.where(spreads > 1e-9 * np.abs(values).max(axis=0, initial=0), spreads, np.inf)
    to_columns[:, list(newest_of.values())] *= LEVEL_SCALE
    return to_columns


def _pairs(times: Ints, complete_rows: Ints, lead: int) -> tuple[Ints, Ints]:
    """Give the places of complete rows, and of the complete rows that come a lead after them."""
    complete_times = times[complete_rows]
    _, earlier, later = np.intersect1d(complete_times + lead, complete_times, assume_unique=True, return_indices=True)
    if len(earlier) < MIN_TARGET_ROWS:
        raise InputError(
            f"only {len(earlier)} rows have all inputs both then and {format_duration(lead)} later; "
            "give more history, or a shorter --ahead."
        )
    stride = len(earlier) // MAX_FITTED_ROWS + 1
    return complete_rows[earlier[::stride]], complete_rows[later[::stride]]


def _fit_trend(columns: Floats, lesson: Floats) -> tuple[Floats, float, Floats]:
    """Fit a ridge regression with its penalty cross-validated. Give its weights, intercept and folds' errors."""
    means = columns.mean(axis=0)
    centred = columns - means
    folds = forward_folds(len(lesson))
    by_fold = FoldedRidge(centred, lesson, folds).path(np.arange(len(means))).errors(PENALTIES)
    penalty = float(PENALTIES[by_fold.mean(axis=0).argmin()])

    errors = []
    for fold in folds:
        fitted = solve(moments(centred[: fold.start], lesson[: fold.start]), penalty * fold.start)
        errors.append(lesson[fold] - centred[fold] @ fitted[:-1] - fitted[-1])
    fitted = solve(moments(centred, lesson), penalty * len(lesson))
    return fitted[:-1], float(fitted[-1] - means @ fitted[:-1]), np.concatenate(errors)
