"""How far estimates are from what was measured."""

import numpy as np

from softsense.arrays import Floats
from softsense.manifest import Score


def rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def score(estimate: Floats, measured: Floats) -> Score:
    """Over the rows that have both. R2 is the true one, which bias lowers, not the squared correlation."""
    both = np.isfinite(estimate) & np.isfinite(measured)
    if not both.any():
        return Score(None, None, None, None)
    errors, variance = (estimate - measured)[both], float(measured[both].var())
    r2 = 1 - rmse(errors) ** 2 / variance if variance else None
    return Score(rmse(errors), float(np.abs(errors).mean()), float(errors.mean()), r2)
