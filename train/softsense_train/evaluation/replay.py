"""A replay set against what was measured. The rows that the model learned from are always scored apart."""

from dataclasses import dataclass

import numpy as np

from softsense.arrays import Bools, Floats
from softsense.sensor.estimates import Estimates
from softsense.sensor.spec import Spec
from softsense_train.evaluation.holdout import Holdout


@dataclass(frozen=True)
class ScoredReplay:
    """Each part has consecutive rows. A part that has no row is None."""

    new: Holdout | None  # Any training rows between its own have no measurement here.
    trained_on: Holdout | None


def score_replay(spec: Spec, estimates: Estimates, measured: Floats) -> ScoredReplay:
    """Part the rows by whether they lie in the time of the history that the model was fitted on."""
    is_learned = np.zeros(len(estimates), bool)
    if spec.history:
        first, last = spec.history
        # On a grid of another phase, a row that ends later may still hold some of the last training row.
        is_learned = (first <= estimates.time) & (estimates.time < last + spec.grid.period)
    return ScoredReplay(new=_part(estimates, measured, ~is_learned), trained_on=_part(estimates, measured, is_learned))


def _part(estimates: Estimates, measured: Floats, belongs: Bools) -> Holdout | None:
    rows = np.flatnonzero(belongs)
    if not len(rows):
        return None
    stretch = slice(rows[0], rows[-1] + 1)
    return Holdout(estimates[stretch], np.where(belongs, measured, np.nan)[stretch], baselines={})
