"""Tuning a random hidden layer's size and C. A smaller layer is the first units of the largest one, so a single
Gram matrix serves every size, and one decomposition of it every C.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.spec import Settings
from softsense_train.numerics.ridge import FoldedRidge


class SizeAndC:
    """The error on forward folds of many settings at once. The first `always` columns are in every model."""

    def __init__(self, columns: Floats, y: Floats, folds: Sequence[slice], rows: int, always: int = 0) -> None:
        ridge = FoldedRidge(columns, y, folds)
        self._path, self._rows = cache(lambda size: ridge.path(np.arange(always + size))), rows

    def __call__(self, trials: Sequence[Settings]) -> Floats:
        by_size = defaultdict(list)
        for i, trial in enumerate(trials):
            by_size[trial["hidden"]].append(i)
        penalties, errors = 1 / (self._rows * np.array([trial["C"] for trial in trials])), np.empty(len(trials))
        for size, which in by_size.items():
            by_fold = self._path(size).errors(penalties[which])
            errors[which] = by_fold.sum(axis=0) / len(by_fold)
        return errors
