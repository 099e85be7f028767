"""Ranking tags by what they say about the target, given (rows, tags) columns aligned by their dead times."""

import numpy as np

from softsense.arrays import Floats
from softsense_train.numerics.information import bin_count, binned, mutual_information
from softsense_train.recipe import Ranking

MIFS_BETA = 0.5  # the low end of what Battiti (1994) advises
GREY_RHO = 0.5  # the distinguishing coefficient, at its textbook value
TINY = 1e-12  # keeps the divisor above zero where every column equals the target


def rank(columns: Floats, target: Floats, method: Ranking, count: int) -> list[int]:
    """Give the numbers of the best `count` columns, best first.

    By information, each next column f maximises `I(f; y) - beta * sum over chosen s of I(f; s)`. Beta is 0 for plain
    mutual information, fixed for MIFS (Battiti, 1994), and one over the number chosen for mRMR (Peng, Long and Ding,
    2005).
    """
    if method == "grey":
        by_grade: list[int] = np.argsort(-grey_grades(columns, target), kind="stable")[:count].tolist()
        return by_grade
    bins = bin_count(len(target))
    codes = np.array([binned(column, bins) for column in columns.T])
    relevance = mutual_information(codes, binned(target, bins), bins)
    redundancy = np.zeros(len(codes))
    chosen: list[int] = []
    while len(chosen) < min(count, len(codes)):
        beta = {"mi": 0.0, "mifs": MIFS_BETA, "mrmr": 1 / max(len(chosen), 1)}[method]
        merit = relevance - beta * redundancy
        merit[chosen] = -np.inf
        chosen.append(int(merit.argmax()))
        redundancy += mutual_information(codes, codes[chosen[-1]], bins)
    return chosen


def grey_grades(columns: Floats, target: Floats) -> Floats:
    """Give Deng's grey relational grade of each column, from 0 to 1.

    It measures how close the column is to the target once both are scaled to [0, 1]. So it rates an inverse relation
    low by construction.
    """
    distance = np.abs(_unit_range(columns) - _unit_range(target)[:, None])
    min_distance = np.nanmin(distance)
    damping = max(GREY_RHO * np.nanmax(distance), TINY)
    grades: Floats = np.nanmean((min_distance + damping) / (distance + damping), axis=0)
    return grades


def _unit_range(values: Floats) -> Floats:
    low = np.nanmin(values, axis=0)
    high = np.nanmax(values, axis=0)
    scaled: Floats = (values - low) / np.where(high > low, high - low, 1)
    return scaled
