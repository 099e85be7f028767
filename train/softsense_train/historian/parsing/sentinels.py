"""Numbers that a logger writes for "no value", such as -9999."""

import numpy as np

from softsense.arrays import Bools, Floats

_NINES = [10**digits - 1 for digits in range(4, 16)]
_SIGNED = [*_NINES, 999.9, 999.99, 9_999.9, 9_999.99, 99_999.9, 99_999.99, 6_999, 7_999, 3_276.7, 32_767, 2**31 - 1]
USUAL_SENTINELS = np.array(
    [*_SIGNED, *(-value for value in _SIGNED), -999, -999.25, -3_276.8, -32_768, 65_535, 2**32 - 1]
)
SENTINEL_TOLERANCE = 2e-7  # relative; a sentinel may have passed through single precision
MIN_CLEARANCE = 0.5  # from the other values, as a share of their span; a nearer number may be a true reading
MIN_SURE_SENTINEL = 9_999_999  # A tag that reads nothing but a sentinel this large is dead.


def sentinels_in(values: Floats, low: float, high: float) -> list[float]:
    """Give the numbers that stand for "no value" or "over range" in a column whose extremes are `low` and `high`.

    A usual sentinel counts only if it lies well clear of all the other values.
    """
    if not _is_usual(np.array([low, high])).any():
        return []
    distinct = np.unique(values[np.isfinite(values)])
    is_usual = _is_usual(distinct)
    candidates = distinct[is_usual]
    others = distinct[~is_usual]
    if len(others):
        clearance = MIN_CLEARANCE * np.ptp(others)
        is_clear = (candidates < others[0] - clearance) | (candidates > others[-1] + clearance)
    else:
        is_clear = np.abs(candidates) >= MIN_SURE_SENTINEL
    sentinels: list[float] = candidates[is_clear].tolist()
    return sentinels


def _is_usual(values: Floats) -> Bools:
    is_usual = np.zeros(len(values), bool)
    for sentinel in USUAL_SENTINELS:
        is_usual |= np.abs(values - sentinel) <= SENTINEL_TOLERANCE * abs(sentinel)
    return is_usual
