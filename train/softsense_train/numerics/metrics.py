"""How far estimates are from what was measured."""

import numpy as np

from softsense.arrays import Floats
from softsense.bundle.manifest import Score


def rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def score(estimate: Floats, measured: Floats) -> Score:
    """Compare two (rows,) series over the rows that have both. A figure that is undefined there is None."""
    both = np.isfinite(estimate) & np.isfinite(measured)
    if not both.any():
        return Score(rmse=None, mae=None, bias=None, r2=None, r=None, mape=None)
    estimate = estimate[both]
    measured = measured[both]
    errors = estimate - measured
    target_moves = np.ptp(measured) > 0
    nonzero = measured != 0
    return Score(
        rmse=rmse(errors),
        mae=float(np.abs(errors).mean()),
        bias=float(errors.mean()),
        r2=1 - rmse(errors) ** 2 / float(measured.var()) if target_moves else None,
        r=float(np.corrcoef(estimate, measured)[0, 1]) if target_moves and np.ptp(estimate) > 0 else None,
        mape=float(100 * np.abs(errors[nonzero] / measured[nonzero]).mean()) if nonzero.any() else None,
    )
