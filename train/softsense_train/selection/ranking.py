"""Ranking tags by what they say about the target, given (rows, tags) columns aligned by their dead times."""

import numpy as np

from softsense.arrays import Floats
from softsense_train.numerics.information import bin_count, binned, mutual_information
from softsense_train.recipe import Ranking

MIFS_BETA = 0.5  # the low end of what Battiti (1994) advises
GREY_RHO = 0.5


def rank(columns: Floats, target: Floats, method: Ranking, most: int) -> list[int]:
    """The best `most` columns, best first.

    By information, each next one maximises `I(f; y) - beta * sum over chosen s of I(f; s)`. Beta is 0 for plain
    mutual information, fixed for MIFS, and one over the number chosen for mRMR.
    """
    if method == "grey":
        by_grade: list[int] = np.argsort(-grey_grades(columns, target), kind="stable")[:most].tolist()
        return by_grade
    bins = bin_count(len(target))
    codes = np.array([binned(column, bins) for column in columns.T])
    relevance = mutual_information(codes, binned(target, bins), bins)
    redundancy = np.zeros(len(codes))
    chosen: list[int] = []
    while len(chosen) < min(most, len(codes)):
        beta = {"mi": 0.0, "mifs": MIFS_BETA, "mrmr": 1 / max(len(chosen), 1)}[method]
        merit = relevance - beta * redundancy
        merit[chosen] = -np.inf
        chosen.append(int(merit.argmax()))
        redundancy += mutual_information(codes, codes[chosen[-1]], bins)
    return chosen


def grey_grades(columns: Floats, target: Floats) -> Floats:
    """Deng's grey relational grade, on series scaled to [0, 1]. By construction it rates an inverse relation low."""
    distance = np.abs(_unit_range(columns) - _unit_range(target)[:, None])
    least, damping = np.nanmin(distance), max(GREY_RHO * np.nanmax(distance), 1e-12)
    grades: Floats = np.nanmean((least + damping) / (distance + damping), axis=0)
    return grades


def _unit_range(values: Floats) -> Floats:
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    scaled: Floats = (values - low) / np.where(high > low, high - low, 1)
    return scaled
