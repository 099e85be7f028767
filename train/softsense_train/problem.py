"""A regression problem: scaled features and target, in time order."""

from dataclasses import dataclass, replace

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.sensor.spec import Feature
from softsense_train.evaluation.splits import forward_folds


@dataclass(frozen=True)
class Problem:
    features: tuple[Feature, ...]
    x: Floats  # (rows, features)
    y: Floats  # (rows,)
    rows: Ints  # each row's place in the study
    x_scaling: Floats  # (2, features): scaled = (engineering units - offset) / scale
    y_scaling: Floats  # (2,)
    drift: int = 0  # rows in the trailing mean that a fit should take off, if its family can

    @property
    def folds(self) -> list[slice]:
        return forward_folds(len(self.y))

    def thinned(self, most_rows: int) -> "Problem":
        every = -(-len(self.y) // most_rows)
        return replace(self, x=self.x[::every], y=self.y[::every], rows=self.rows[::every])

    def before(self, row: int) -> "Problem":
        return replace(self, x=self.x[:row], y=self.y[:row], rows=self.rows[:row])


def scaled_problem(features: tuple[Feature, ...], x: Floats, y: Floats, rows: Ints) -> Problem:
    """Standardise. A missing feature takes its column's mean."""
    x_scaling, y_scaling = _scaling(x), _scaling(y)
    scaled = np.nan_to_num((x - x_scaling[0]) / x_scaling[1], copy=False)
    return Problem(features, scaled, (y - y_scaling[0]) / y_scaling[1], rows, x_scaling, y_scaling)


def _scaling(values: Floats) -> Floats:
    offset, scale = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    return np.array([offset, np.where(scale > 1e-12 * np.abs(offset), scale, 1.0)])
