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

from softsense import Quality, Reference
from softsense.bundle import archive
from softsense.text.table import format_table
from softsense_train import Recipe, predict, train

LAB_EVERY = 8  # rows
LAB_LATE = 4
LAB_LEAD_IN = 200  # The lab results begin this many rows before the scored ones.
LAGS = [0, 1, 2, 3, 5, 7, 9, 12, 16]
GAINS = [0.1, 0.3, 0.5, 0.7, 1.0]
PLS = 1  # its place among the peers


def standardised(x, training_rows):
    """Fill each gap with the value before it, drop the constant tags, and scale the rest."""
    newest_known = np.maximum.accumulate(np.isfinite(x) * np.arange(len(x))[:, None])
    x = np.take_along_axis(x, np.maximum(newest_known, np.isfinite(x).argmax(axis=0)), axis=0)
    x = x[:, x[:training_rows].std(axis=0) > 0]
    return ((x - x[:training_rows].mean(axis=0)) / x[:training_rows].std(axis=0)).clip(-5, 5)


def peer_estimates(x, y, training_rows):
    """Give (peers, rows): the mean, then PLS on the present row, then lasso and trees on lagged rows."""
    x = standardised(x, training_rows)
    lagged = x[(np.arange(len(x))[:, None] - LAGS).clip(0)].reshape(len(x), -1)
    folds = {"cv": TimeSeriesSplit(4), "scoring": "neg_mean_squared_error"}
    peers = [
        (GridSearchCV(PLSRegression(scale=False), {"n_components": range(1, min(x.shape[1], 10) + 1)}, **folds), x),
        (GridSearchCV(Lasso(max_iter=300, precompute=True), {"alpha": [0.001, 0.01, 0.03, 0.1]}, **folds), lagged),
        (LGBMRegressor(n_estimators=300, learning_rate=0.05, colsample_bytree=0.3, verbose=-1), lagged),
    ]
    rows = np.flatnonzero(np.isfinite(y[:training_rows]))
    centre = y[rows].mean()
    spread = y[rows].std()
    scaled = [np.zeros(len(y))]
    for model, features in peers:
        with warnings.catch_warnings(action="ignore"):
            scaled.append(model.fit(features[rows], (y[rows] - centre) / spread).predict(features).ravel())
    return centre + spread * np.array(scaled)


def bias_updated(estimates, y, lab_rows, gain):
    steps = np.zeros(estimates.shape)
    bias = 0
    for row in lab_rows:
        step = gain * (y[row] - estimates[:, row] - bias)
        steps[:, row + LAB_LATE] = step
        bias = bias + step
    return estimates + steps.cumsum(axis=1)


def score(table, target, training_rows):
    y = table.columns([target])[:, 0]
    sampled = range(max(training_rows - LAB_LEAD_IN, 0), len(y) - LAB_LATE)
    every = LAB_EVERY if np.isfinite(y).mean() > 1 / LAB_EVERY else 1  # A sparse target gives all of its values.
    lab_rows = [row for row in sampled if not row % every and np.isfinite(y[row])]
    scored = np.isfinite(y) & (np.arange(len(y)) >= training_rows)

    def errors(values):
        """A row with no estimate counts as the training mean."""
        return (np.where(np.isnan(values), np.nanmean(y[:training_rows]), values) - y)[..., scored]

    def rmse(values):
        return np.sqrt(np.mean(errors(values) ** 2, axis=-1))

    def holding_row(estimates):
        """Where stamps are irregular, a sample's estimate is that of the row that holds it."""
        return estimates.time.searchsorted(table.times)

    def beside(estimates, peer_rmse):
        rows = holding_row(estimates)
        inside = (estimates.low[rows] <= y) & (y <= estimates.high[rows])
        good = scored & (estimates.quality[rows] == Quality.GOOD)
        inside_if_good = inside[good].mean() if good.any() else np.nan
        error = rmse(estimates.value[rows])
        ratios = [error / peer_rmse[PLS], error / peer_rmse.min()]
        return [float(figure) for figure in (error, *ratios, good.sum() / scored.sum(), inside_if_good)]

    began = time.perf_counter()
    bundle = train(table[:training_rows], Recipe(target=target)).bundle
    cost = [time.perf_counter() - began, len(bundle.spec.selected), len(archive.pack(bundle.entries)) // 1000]

    references = [Reference(int(table.times[row]), y[row], int(table.times[row + LAB_LATE])) for row in lab_rows]
    alone = predict(bundle, table)
    corrected = predict(bundle, table, references)
    peers = peer_estimates(table.columns([tag for tag in table.tags if tag != target]), y, training_rows)
    corrected_peers_rmse = np.min([rmse(bias_updated(peers, y, lab_rows, gain)) for gain in GAINS], axis=0)
    mae_alone = float(np.abs(errors(alone.value[holding_row(alone)])).mean())
    return [*beside(alone, rmse(peers)), *beside(corrected, corrected_peers_rmse), mae_alone, *cost]


def main():
    lines = [[name, *score(*case)] for name, *case in cases()]
    columns = np.array([line[1:] for line in lines])
    means = []
    for job_columns in (columns[:, :5], columns[:, 5:10]):
        means += [None, *gmean(job_columns[:, 1:3]), *np.nanmean(job_columns[:, 3:], axis=0)]
    heads = ["Case"]
    for job in ("Alone:", "Corrected:"):
        heads += [f"{job} {figure}" for figure in ("RMSE", "/ PLS", "/ best", "good", "inside")]
    print(format_table([*heads, "MAE alone", "Training s", "Tags", "kB"], [*lines, ["mean", *means, *[None] * 4]]))


if __name__ == "__main__":
    main()
