"""Splits that follow time: a model is always judged on rows later than those it learned from."""

from itertools import pairwise

import numpy as np

FOLDS = 4
# The first fold learns from this share of the rows. Any less, and it would favour models that suit scarce data.
FIRST_FOLD_SHARE = 0.4
SCORED_SHARE = 0.2  # the newest rows are the test data, on which nothing is chosen or fitted


def forward_folds(rows: int) -> list[slice]:
    """Give the blocks of rows to validate on. Each fold learns from every row before its block."""
    edges = np.linspace(FIRST_FOLD_SHARE * rows, rows, FOLDS + 1).round().astype(int).tolist()
    return [slice(start, stop) for start, stop in pairwise(edges)]
