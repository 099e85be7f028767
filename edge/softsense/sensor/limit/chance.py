"""The chance that a limit is passed at any point of a forecast.

The errors of a forecast's leads are alike, so their chances cannot just be added or multiplied. They are taken to be a
random walk that starts with the error for now, and some noise that is new at each lead. The chance is the share of a
fixed set of such walks that pass the limit, so the same forecast always gives the same chance.
"""

from functools import cache

import numpy as np

from softsense.arrays import Floats

WALKS = 200  # in mirrored pairs; the chance comes in steps of half a per cent
CERTAIN = 4.0  # standard errors; further than this from the limit, no walk would say otherwise
PIECE_ROWS = 64  # so that the (rows, walks, leads) errors stay in the processor's cache


def chance_of_passing(margins: Floats, variances: Floats, noise: float) -> Floats:
    """Give the (rows,) chance that an error is larger than its margin, from (rows, leads) margins and variances.

    `noise` is the part of each variance that is new at each lead. A row with NaN in it gives NaN.
    """
    nearest = (margins / np.sqrt(np.maximum(variances, 1e-300))).min(axis=1)
    chance = np.where(np.isnan(nearest), np.nan, nearest < 0)
    steps, noises = _draws(margins.shape[1])
    in_doubt = np.flatnonzero(np.abs(nearest) < CERTAIN)
    for start in range(0, len(in_doubt), PIECE_ROWS):
        rows = in_doubt[start : start + PIECE_ROWS]
        new = np.minimum(noise, variances[rows, :1])
        walked = np.maximum.accumulate(variances[rows] - new, axis=1)
        step_sizes = np.sqrt(np.diff(walked, axis=1, prepend=0))
        errors = (step_sizes[:, None] * steps).cumsum(axis=2) + np.sqrt(new)[:, None] * noises
        chance[rows] = (errors > margins[rows, None]).any(axis=2).mean(axis=1)
    return chance


@cache
def _draws(leads: int) -> Floats:
    """Give (2, walks, leads) standard normal numbers: the walks' steps, and their noise."""
    half = np.random.default_rng(0).normal(size=(2, WALKS // 2, leads))
    half /= np.sqrt(np.mean(half**2, axis=1, keepdims=True))
    return np.concatenate((half, -half), axis=1)
