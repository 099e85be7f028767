"""Ranking tags by what they say about the target. Each takes (rows, tags) columns, aligned by their dead times."""

import numpy as np

from softsense.arrays import Floats
from softsense_train.analysis.information import bin_count, binned, mutual_information


def rank_by_mrmr(columns: Floats, target: Floats, most: int) -> list[int]:
    """Greedily maximise `I(f; y) - mean over chosen s of I(f; s)` (Peng, Long and Ding, 2005)."""
    bins = bin_count(len(target))
    codes = np.array([binned(column, bins) for column in columns.T])
    relevance = mutual_information(codes, binned(target, bins), bins)
    redundancy = np.zeros(len(codes))
    chosen: list[int] = []
    while len(chosen) < min(most, len(codes)):
        merit = relevance - redundancy / max(len(chosen), 1)
        merit[chosen] = -np.inf
        chosen.append(int(merit.argmax()))
        redundancy += mutual_information(codes, codes[chosen[-1]], bins)
    return chosen
