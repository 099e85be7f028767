"""Learning what the sensor's Kalman filter needs: how the error wanders, and which weights references may move."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from softsense.arrays import Arrays, Bools, Floats, Ints
from softsense.sensor.spec import ErrorModel, Wander
from softsense.times import MAX_DURATION

VARIOGRAM_LAGS = 24  # spread evenly on a log scale
MEMORY_RATIO = 4  # from one part's memory to the next; closer ones could not be told apart
MAX_MEMORIES = 8  # Each is one more state in the gateway's filter.
SUM_WEIGHT = 2  # of the equation that the parts add up to the whole variance, against that of one lag
# A few folds show the slow parts of an error poorly. So this share of its variance is spread evenly over the time
# scales, as it is in most plants' noise.
EVEN_SHARE = 0.4
MIN_NOISE_SHARE = 0.01  # No reference is taken to be exact.
WALK_HISTORIES = 2  # The lasting bias is taken to gain the error's whole variance in this many lengths of the history.
WEIGHTS_MEMORY_SHARE = 10  # Changes to the weights fade over the history's length divided by this,
MIN_WEIGHTS_MEMORY_ROWS = 1_000  # or over this many rows if that is longer.

# These two are in variances of the error: how much of it each kind of term is expected to be able to explain.
# Larger shares fit the references' noise, and then correction loses to a plain update of the bias.
MEMBERS_SHARE = 0.1
INPUTS_SHARE = 0.2
GAIN_TERM = 0.3  # The estimate itself varies far more than the members differ, so its term is scaled down.
MAX_DIRECTIONS = 12  # Each is one more state in the gateway's filter.


def fit_error_model(by_fold: Sequence[tuple[Ints, Floats]], period: int, span: int) -> ErrorModel:
    """Split the errors into noise and parts with fixed memories. `by_fold` has each fold's times and errors.

    A part with variance v and memory m has the variogram v (1 - exp(-lag / m)). So the variances are found by
    non-negative least squares on the errors' own variogram. `span` is the length of the history.
    """
    variance = max(float(np.mean(np.concatenate([errors for _, errors in by_fold]) ** 2)), 1e-24)
    memories = _memories(period, span)
    lags, semivariances = _variogram(by_fold)
    shapes = np.column_stack((np.ones(len(lags)), 1 - np.exp(-lags[:, None] / memories)))
    relative_shapes = shapes / np.maximum(semivariances / variance, 1e-9)[:, None]  # Each lag counts by relative error.
    equations = np.vstack((relative_shapes, np.full(shapes.shape[1], SUM_WEIGHT)))
    solution, _ = nnls(equations, np.append(np.ones(len(lags)), SUM_WEIGHT), maxiter=1_000)
    noise_share, *shares = solution.tolist()

    passing = []
    for share, memory in zip(shares, memories.tolist(), strict=True):
        evened_share = (1 - EVEN_SHARE) * share + EVEN_SHARE / len(shares)
        passing.append(Wander(evened_share * variance, memory))
    return ErrorModel(
        noise=max(noise_share, MIN_NOISE_SHARE) * variance,
        lasting=Wander(variance, min(WALK_HISTORIES * span, MAX_DURATION)),
        passing=tuple(passing),
        weights_memory=min(max(MIN_WEIGHTS_MEMORY_ROWS * period, span // WEIGHTS_MEMORY_SHARE), MAX_DURATION),
    )


def adaptable_terms(
    features: Floats, member_estimates: Floats, is_free_feature: Bools, free_weights: Floats, drift: ErrorModel
) -> Arrays:
    """Give the `adaptation` arrays of `softsense.models.ensemble.Ensemble`, from a sample of rows.

    The terms are the features' principal directions, each member against the ensemble, and the ensemble itself.
    Features that are not free, and members whose `free_weights` are zero, have no part in any, and keep their effect.
    """
    of_features = _principal_directions(features, is_free_feature)
    free_members = np.flatnonzero(free_weights)
    ensemble = free_weights[:, None] / free_weights.sum()
    against_ensemble = (np.eye(len(free_weights)) - ensemble)[:, free_members if len(free_members) > 1 else []]
    of_members = np.hstack((against_ensemble, GAIN_TERM * ensemble)) * np.sqrt(MEMBERS_SHARE / drift.lasting.variance)
    weights = np.block(
        [
            [of_features, np.zeros((len(of_features), of_members.shape[1]))],
            [np.zeros((len(of_members), of_features.shape[1])), of_members],
        ]
    )
    means = np.append(features.mean(axis=0), member_estimates.mean(axis=0))
    return {"weights": weights, "offsets": -means @ weights}


def _memories(period: int, span: int) -> Ints:
    """Give time scales from a few rows up to the length of the history."""
    memories = period * MEMORY_RATIO ** np.arange(1, 20)
    memories = memories[: max(memories.searchsorted(span), 1)]
    spread_out: Ints = memories[np.unique(np.linspace(0, len(memories) - 1, MAX_MEMORIES).round().astype(int))]
    return spread_out


def _variogram(by_fold: Sequence[tuple[Ints, Floats]]) -> tuple[Floats, Floats]:
    """Give, for errors some rows apart, the usual time between them and half their mean squared difference."""
    longest_fold = max(len(times) for times, _ in by_fold)
    lags = []
    semivariances = []
    for rows in np.unique(np.geomspace(1, max(longest_fold / 2, 1), VARIOGRAM_LAGS).astype(int)):
        time_apart = np.concatenate([times[rows:] - times[:-rows] for times, _ in by_fold])
        differences = np.concatenate([errors[rows:] - errors[:-rows] for _, errors in by_fold])
        lags.append(np.median(time_apart))
        semivariances.append(np.mean(differences**2) / 2)
    return np.array(lags), np.array(semivariances)


def _principal_directions(features: Floats, is_free: Bools) -> Floats:
    """Give (features, directions) weights that project unscaled features on their main principal components."""
    spread = np.where(is_free & (features.std(axis=0) > 0), features.std(axis=0), np.inf)
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov((features / spread).T)))
    main = np.flatnonzero(variances > 1e-9)[-MAX_DIRECTIONS:]
    # They are taken halfway to whitened: weak directions are the ones that training fixed least well, but move least.
    weights: Floats = directions[:, main] / spread[:, None] / variances[main] ** 0.25
    weights *= np.sqrt(INPUTS_SHARE / max(np.sqrt(variances[main]).sum(), 1e-12))
    return weights
