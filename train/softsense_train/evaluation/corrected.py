"""The score as deployed: the test rows again, with references correcting the sensor, beside holding the last one."""

from dataclasses import dataclass

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.bundle import Bundle
from softsense.bundle.manifest import WithReferences
from softsense.sensor.correction.references import Reference
from softsense_train.dataset.split import Split
from softsense_train.evaluation.holdout import Holdout
from softsense_train.historian.lab_results import read_references
from softsense_train.historian.table import Table
from softsense_train.replaying import after_their_rows, predict

REFERENCE_EVERY = 10  # rows; the references are taken to come this far apart, or as the history's own did if further
MAX_REFERENCES = 2_000  # They come further apart in a longer test, which bounds the time for its replay.


@dataclass(frozen=True)
class CorrectedHoldout:
    holdout: Holdout  # its one baseline holds the last reference
    references: int

    def record(self) -> WithReferences:
        holdout = self.holdout
        return WithReferences(self.references, holdout.scores(), covered=holdout.covered(), good=holdout.good())


def replay_with_references(bundle: Bundle, table: Table, split: Split) -> CorrectedHoldout | None:
    """Replay the tested model with the references of the test rows. No row is corrected by its own measurement."""
    dataset = split.dataset
    times = dataset.rows.time[split.test_rows]
    all_references = _lab_results(split) if dataset.recipe.reference else _from_target(split)
    references = [
        reference for reference in all_references if times[0] - dataset.grid.period < reference.time <= times[-1]
    ]
    if not references:
        return None
    holdout = Holdout(
        estimates=predict(bundle, table, references)[split.test_rows],
        measured=dataset.target[split.test_rows],
        baselines={"last reference": _last_known(all_references, times, float(np.nanmean(split.training.target)))},
    )
    return CorrectedHoldout(holdout, len(references))


def _lab_results(split: Split) -> list[Reference]:
    """Give the recipe's lab results, each known from the time at which it was reported."""
    recipe = split.dataset.recipe
    references, _ = read_references(str(recipe.reference), recipe.reading, recipe.target)
    return after_their_rows(references, split.dataset.grid)


def _from_target(split: Split) -> list[Reference]:
    """Take the first value of the target in each stretch of rows, known from the row after."""
    dataset = split.dataset
    first_test_row = split.test_rows.start
    every = max(REFERENCE_EVERY, (split.test_rows.stop - first_test_row) // MAX_REFERENCES)
    rows = np.flatnonzero(np.isfinite(dataset.present_target))
    _, firsts = np.unique((rows - first_test_row) // every, return_index=True)
    samples = zip(dataset.rows.time[rows[firsts]].tolist(), dataset.present_target[rows[firsts]].tolist(), strict=True)
    return after_their_rows([Reference(time, value, time) for time, value in samples], dataset.grid)


def _last_known(references: list[Reference], times: Ints, before_any: float) -> Floats:
    """Give, at each time, the value of the newest sample whose result had been reported."""
    reported = []
    values = [before_any]
    newest_sample = -np.inf
    for reference in sorted(references, key=lambda reference: reference.reported):
        if reference.time >= newest_sample:
            newest_sample = reference.time
            reported.append(reference.reported)
            values.append(reference.value)
    return np.array(values)[np.searchsorted(reported, times, side="right")]
