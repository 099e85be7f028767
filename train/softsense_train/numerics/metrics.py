"""How far estimates are from what was measured."""

import numpy as np

from softsense.arrays import Floats
from softsense.bundle.manifest import Score


def rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def score(estimate: Floats, measured: Floats) -> Score:
    """Over the rows that have both."""
    both = np.isfinite(estimate) & np.isfinite(measured)
    if not both.any():
        return Score(None, None, None, None, None, None)
    estimate, measured = estimate[both], measured[both]
    errors, moves, nonzero = estimate - measured, np.ptp(measured) > 0, measured != 0
    return Score(
        rmse=rmse(errors),
        mae=float(np.abs(errors).mean()),
        bias=float(errors.mean()),
        r2=1 - rmse(errors) ** 2 / float(measured.var()) if moves else None,
        r=float(np.corrcoef(estimate, measured)[0, 1]) if moves and np.ptp(estimate) > 0 else None,
        mape=float(100 * np.abs(errors[nonzero] / measured[nonzero]).mean()) if nonzero.any() else None,
    )
