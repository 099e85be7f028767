"""What an engineer would build by hand: PLS, lagged lasso and lagged boosted trees. It needs `lightgbm`."""

import warnings

import numpy as np
from lightgbm import LGBMRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

LAGS = [0, 1, 2, 3, 5, 7, 9, 12, 16]
GAINS = [0.1, 0.3, 0.5, 0.7, 1.0]
MEAN = 0  # places among the peers
PLS = 1


def filled(x):
    """Fill each gap in (rows, tags) with the value before it, or at the start with the first one."""
    newest_known = np.maximum.accumulate(np.isfinite(x) * np.arange(len(x))[:, None])
    return np.take_along_axis(x, np.maximum(newest_known, np.isfinite(x).argmax(axis=0)), axis=0)


def standardised(x, training_rows):
    x = filled(x)
    x = x[:, x[:training_rows].std(axis=0) > 0]
    return ((x - x[:training_rows].mean(axis=0)) / x[:training_rows].std(axis=0)).clip(-5, 5)


def earlier(x, rows):
    """Give what `x` was that many rows before."""
    return x[(np.arange(len(x)) - rows).clip(0)]


def lagged(x):
    return np.hstack([earlier(x, lag) for lag in LAGS])


def peer_estimates(present, past, y, fitted_rows):
    """Give (peers, rows): the mean, then PLS on the `present` row, then lasso and trees on the lagged `past`."""
    folds = {"cv": TimeSeriesSplit(4), "scoring": "neg_mean_squared_error"}
    components = {"n_components": range(1, min(present.shape[1], 10) + 1)}
    leaf_rows = int(np.clip(len(fitted_rows) // 30, 5, 20))
    trees = LGBMRegressor(
        n_estimators=300, learning_rate=0.05, colsample_bytree=0.3, min_child_samples=leaf_rows, n_jobs=1, verbose=-1
    )
    peers = [
        (GridSearchCV(PLSRegression(scale=False), components, **folds), present),
        (GridSearchCV(Lasso(max_iter=300, precompute=True), {"alpha": [0.001, 0.01, 0.03, 0.1]}, **folds), past),
        (trees, past),
    ]
    centre = y[fitted_rows].mean()
    spread = y[fitted_rows].std()
    scaled = [np.zeros(len(y))]
    for model, features in peers:
        with warnings.catch_warnings(action="ignore"):
            model.fit(features[fitted_rows], (y[fitted_rows] - centre) / spread)
        scaled.append(model.predict(features).ravel())
    return centre + spread * np.array(scaled)


def peer_forecasts(x, y, fitted_rows, lead):
    """The peers learn the target's change over `lead` rows, from its past too. The first repeats the last value."""
    last = earlier(filled(y[:, None])[:, 0], lead)
    changes = [last - earlier(last, lag) for lag in LAGS[1:]]
    own_past = np.column_stack((last - y[fitted_rows].mean(), *changes)) / y[fitted_rows].std()
    present = np.hstack((earlier(x, lead), own_past))
    past = np.hstack((earlier(lagged(x), lead), own_past))
    forecast_changes = peer_estimates(present, past, y - last, fitted_rows)
    forecast_changes[MEAN] = 0
    return last + forecast_changes


def bias_updated(estimates, y, lab_rows, late, gain):
    steps = np.zeros(estimates.shape)
    bias = 0
    for row in lab_rows:
        step = gain * (y[row] - estimates[:, row] - bias)
        steps[:, row + late] = step
        bias = bias + step
    return estimates + steps.cumsum(axis=1)
