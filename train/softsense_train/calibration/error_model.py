"""How a model's error wanders, and along which directions references may move its weights."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from softsense.arrays import Arrays, Bools, Floats, Ints
from softsense.sensor.spec import Drift, Wander
from softsense.times import LONGEST

LAGS, MEMORY_RATIO, MAX_MEMORIES = 24, 4, 8
# A few folds show the slow parts of an error poorly. So this share of its variance is spread evenly over the time
# scales, as it is in most plants' noise.
EVEN_SHARE = 0.4
MIN_NOISE = 0.01
WALK_HISTORIES = 2  # the lasting bias is taken to gain the error's whole variance in this many lengths of the history
MIN_WEIGHTS_MEMORY = 1_000  # rows
# In variances of the error: how much of it each kind of term is expected to be able to explain.
MEMBERS_SHARE, INPUTS_SHARE = 0.4, 0.8
GAIN_TERM = 0.3
MAX_DIRECTIONS = 12


def fit_error_model(by_fold: Sequence[tuple[Ints, Floats]], period: int, span: int) -> Drift:
    """Fit the variogram of each fold's (times, errors) with parts of fixed memories."""
    variance = max(float(np.mean(np.concatenate([errors for _, errors in by_fold]) ** 2)), 1e-24)
    memories = period * MEMORY_RATIO ** np.arange(1, 20)
    memories = memories[: max(memories.searchsorted(span), 1)]
    memories = memories[np.unique(np.linspace(0, len(memories) - 1, MAX_MEMORIES).round().astype(int))]
    lags, gammas = _variogram(by_fold)
    shapes = np.column_stack((np.ones(len(lags)), 1 - np.exp(-lags[:, None] / memories)))
    # Each lag counts by its relative error, and the last equation asks that the parts add up to the whole.
    system = np.vstack((shapes / np.maximum(gammas / variance, 1e-9)[:, None], np.full(shapes.shape[1], 2)))
    noise, *shares = nnls(system, np.append(np.ones(len(lags)), 2), maxiter=1_000)[0].tolist()
    return Drift(
        max(noise, MIN_NOISE) * variance,
        Wander(variance, min(WALK_HISTORIES * span, LONGEST)),
        tuple(
            Wander(((1 - EVEN_SHARE) * share + EVEN_SHARE / len(shares)) * variance, memory)
            for share, memory in zip(shares, memories.tolist(), strict=True)
        ),
        min(max(MIN_WEIGHTS_MEMORY * period, span // 10), LONGEST),
    )


def _variogram(by_fold: Sequence[tuple[Ints, Floats]]) -> tuple[Floats, Floats]:
    """Half the mean squared difference of errors some rows apart, and the usual time between such rows."""
    longest, points = max(len(times) for times, _ in by_fold), []
    for rows in np.unique(np.geomspace(1, max(longest / 2, 1), LAGS).astype(int)):
        lags, changes = (np.concatenate([own[i][rows:] - own[i][:-rows] for own in by_fold]) for i in (0, 1))
        points.append((np.median(lags), np.mean(changes**2) / 2))
    lags, gammas = np.array(points).T
    return lags, gammas


def adaptation(features: Floats, members: Floats, free_features: Bools, weights: Floats, drift: Drift) -> Arrays:
    """The terms of `softsense.models.ensemble`: the features' main directions, each member against the blend, and the
    blend itself. Features that are not free, and members whose `weights` are zero here, keep their effect.
    """
    spread = np.where(free_features & (features.std(axis=0) > 0), features.std(axis=0), np.inf)
    sizes, directions = np.linalg.eigh(np.atleast_2d(np.cov((features / spread).T)))
    main = np.flatnonzero(sizes > 1e-9)[-MAX_DIRECTIONS:]
    # Halfway to whitened: weak directions are the ones that training fixed least well, but they move least.
    of_inputs = directions[:, main] / spread[:, None] / sizes[main] ** 0.25
    of_inputs *= np.sqrt(INPUTS_SHARE / max(np.sqrt(sizes[main]).sum(), 1e-12))
    free, blend = np.flatnonzero(weights), weights[:, None] / weights.sum()
    against = (np.eye(len(weights)) - blend)[:, free if len(free) > 1 else []]
    of_members = np.hstack((against, GAIN_TERM * blend)) * np.sqrt(MEMBERS_SHARE / drift.lasting.variance)
    joined = np.block(
        [
            [of_inputs, np.zeros((len(of_inputs), of_members.shape[1]))],
            [np.zeros((len(weights), len(main))), of_members],
        ]
    )
    return {"weights": joined, "offsets": -np.append(features.mean(axis=0), members.mean(axis=0)) @ joined}
