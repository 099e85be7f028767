"""The split of a history into training rows and test rows. Everything is chosen and fitted on the training rows."""

from dataclasses import dataclass

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense_train.dataset.dataset import MIN_TARGET_ROWS, Dataset
from softsense_train.numerics.splits import SCORED_SHARE


@dataclass(frozen=True)
class Split:
    dataset: Dataset  # every row, without the targets from stops and from the analyser's faults
    training: Dataset  # the training rows, cleaned by what they alone show
    first_training_row: int  # places in `dataset`
    first_test_row: int

    def training_and_test(self) -> Dataset:
        return self.dataset[self.first_training_row :].without_target_outliers()


def split_in_time(dataset: Dataset) -> Split:
    """Keep the last 20% of the rows that have a target for testing. Their values do not move the split."""
    training_rows, first_test_row = _split_rows(dataset)
    # The training rows are cleaned by themselves, so that the test rows have no say in what is learned.
    training_targets = dataset.target[training_rows]
    training = _cleaned(dataset[training_rows], training_targets).without_target_outliers()
    return Split(_cleaned(dataset, training_targets), training, training_rows.start, first_test_row)


def _cleaned(dataset: Dataset, training_targets: Floats) -> Dataset:
    return dataset.without_decimal_slips(training_targets).without_stops().without_analyser_faults()


def _split_rows(dataset: Dataset) -> tuple[slice, int]:
    """Give the rows to learn from, and the place of the first row to score."""
    recipe = dataset.recipe
    labelled = np.flatnonzero(np.isfinite(dataset.target))
    needed = int(np.ceil((MIN_TARGET_ROWS + 1) / (1 - SCORED_SHARE) / recipe.history_share))
    if len(labelled) < needed:
        raise InputError(f"{recipe.target!r} has a value in {len(labelled)} rows; training needs at least {needed}.")

    training_count = round(len(labelled) * (1 - SCORED_SHARE))
    first_test_row = int(labelled[training_count])
    first_row = 0
    if recipe.history_share < 1:
        first_row = int(labelled[int(training_count * (1 - recipe.history_share))])
    # A forecast's target lies ahead of its row, and must not lie among the test rows either.
    times = dataset.rows.time
    training_rows = slice(first_row, int(times.searchsorted(times[first_test_row] - dataset.horizon)))

    targets = dataset[training_rows].without_target_outliers().target
    if len(np.unique(targets[np.isfinite(targets)])) < 2:
        raise InputError(f"{recipe.target!r} does not move in the first four fifths of the data; give more history.")
    return training_rows, first_test_row
