"""The default model beside PLS, lagged lasso and lagged boosted trees, all fitted here. It needs `lightgbm`.

    python benchmarks/accuracy.py [FOLDER [CASE...]]

Each learns from a case's first rows and is scored on the rest: alone, and corrected by every eighth row of the target,
four rows late. The peers are corrected by a plain bias update, with whichever gain turns out best for them.
"""

import time
import warnings

import numpy as np
from cases import cases
from lightgbm import LGBMRegressor
from scipy.stats import gmean
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from softsense import Reference
from softsense.bundle import archive
from softsense.text.table import format_table
from softsense_train import Recipe, predict, train

EVERY, LATE, LEAD_IN = 8, 4, 200
LAGS = [0, 1, 2, 3, 5, 7, 9, 12, 16]
GAINS = [0.1, 0.3, 0.5, 0.7, 1.0]


def peer_estimates(x, y, first):
    """The mean, then PLS on the present row, then lasso and trees on lagged rows."""
    newest = np.maximum.accumulate(np.isfinite(x) * np.arange(len(x))[:, None])
    x = np.take_along_axis(x, np.maximum(newest, np.isfinite(x).argmax(axis=0)), axis=0)
    x = x[:, x[:first].std(axis=0) > 0]
    x = ((x - x[:first].mean(axis=0)) / x[:first].std(axis=0)).clip(-5, 5)
    lagged = x[(np.arange(len(x))[:, None] - LAGS).clip(0)].reshape(len(x), -1)
    rows = np.flatnonzero(np.isfinite(y[:first]))
    folds = {"cv": TimeSeriesSplit(4), "scoring": "neg_mean_squared_error"}
    fits = [
        (GridSearchCV(PLSRegression(scale=False), {"n_components": range(1, min(x.shape[1], 10) + 1)}, **folds), x),
        (GridSearchCV(Lasso(max_iter=300, precompute=True), {"alpha": [0.001, 0.01, 0.03, 0.1]}, **folds), lagged),
        (LGBMRegressor(n_estimators=300, learning_rate=0.05, colsample_bytree=0.3, verbose=-1), lagged),
    ]
    centre, spread = y[rows].mean(), y[rows].std()
    with warnings.catch_warnings(action="ignore"):
        scaled = [model.fit(own[rows], (y[rows] - centre) / spread).predict(own).ravel() for model, own in fits]
    return centre + spread * np.array([np.zeros(len(y)), *scaled])


def bias_updated(estimates, y, sampled, gain):
    steps, bias = np.zeros(estimates.shape), 0
    for row in sampled:
        steps[:, row + LATE] = step = gain * (y[row] - estimates[:, row] - bias)
        bias = bias + step
    return estimates + steps.cumsum(axis=1)


def score(table, target, first):
    y = table.columns([target])[:, 0]
    sampled = [row for row in range(max(first - LEAD_IN, 0), len(y) - LATE) if not row % EVERY and np.isfinite(y[row])]
    scored = np.isfinite(y) & (np.arange(len(y)) >= first)

    def errors(values):
        """A row with no estimate counts as the training mean."""
        return (np.where(np.isnan(values), np.nanmean(y[:first]), values) - y)[..., scored]

    def rmse(values):
        return np.sqrt(np.mean(errors(values) ** 2, axis=-1))

    began, bundle = time.perf_counter(), train(table[:first], Recipe(target=target)).bundle
    cost = [time.perf_counter() - began, len(bundle.spec.selected), len(archive.pack(bundle.entries)) // 1000]
    peers = peer_estimates(table.columns([tag for tag in table.tags if tag != target]), y, first)
    theirs = rmse(peers), np.min([rmse(bias_updated(peers, y, sampled, gain)) for gain in GAINS], axis=0)
    references = [Reference(int(table.times[row]), y[row], int(table.times[row + LATE])) for row in sampled]
    figures = []
    for own, peer in zip((predict(bundle, table), predict(bundle, table, references)), theirs, strict=True):
        inside = np.mean(((own.low <= y) & (y <= own.high))[scored])
        figures += [rmse(own.value), rmse(own.value) / peer[1], rmse(own.value) / peer.min(), inside]
    return [*map(float, figures), float(np.abs(errors(predict(bundle, table).value)).mean()), *cost]


def main():
    lines = [[name, *score(*case)] for name, *case in cases()]
    columns = np.array([line[1:] for line in lines])
    means = [None, *gmean(columns[:, 1:3]), columns[:, 3].mean(), None, *gmean(columns[:, 5:7]), columns[:, 7].mean()]
    heads = [
        "Case",
        *(f"{mode} {own}" for mode in ("Alone:", "Corrected:") for own in ("RMSE", "/ PLS", "/ best", "inside")),
    ]
    print(format_table([*heads, "MAE alone", "Training s", "Tags", "kB"], [*lines, ["mean", *means, *[None] * 4]]))


if __name__ == "__main__":
    main()
