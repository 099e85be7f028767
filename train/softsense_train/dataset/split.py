"""The split of a history into training rows and test rows. Everything is chosen and fitted on the training rows."""

from dataclasses import dataclass

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.errors import InputError
from softsense.times import format_stamp
from softsense_train.dataset.dataset import MIN_TARGET_ROWS, Dataset
from softsense_train.historian.time_spans import parse_span
from softsense_train.numerics.splits import SCORED_SHARE


@dataclass(frozen=True)
class Split:
    dataset: Dataset  # every row, without the targets from stops and from the analyser's faults
    training: Dataset  # the training rows, cleaned by what they alone show
    first_training_row: int  # places in `dataset`
    test_rows: slice

    def training_and_test(self) -> Dataset:
        return self.dataset[self.first_training_row :].without_target_outliers()


def split_in_time(dataset: Dataset) -> Split:
    """Keep the recipe's test period for testing, or else the last 20% of the rows that have a target.

    The training rows are those before it. The test rows' values do not move the split.
    """
    training_rows, test_rows = _split_rows(dataset)
    # The training rows are cleaned by themselves, so that the test rows have no say in what is learned.
    training_targets = dataset.target[training_rows]
    training = _cleaned(dataset[training_rows], training_targets).without_target_outliers()
    return Split(_cleaned(dataset, training_targets), training, training_rows.start, test_rows)


def _cleaned(dataset: Dataset, training_targets: Floats) -> Dataset:
    return dataset.without_decimal_slips(training_targets).without_stops().without_analyser_faults()


def _split_rows(dataset: Dataset) -> tuple[slice, slice]:
    """Give the rows to learn from, and those to score."""
    recipe = dataset.recipe
    labelled = np.flatnonzero(np.isfinite(dataset.target))
    test_rows = (
        _given_period(dataset, recipe.test_period, labelled) if recipe.test_period else _last_fifth(dataset, labelled)
    )
    training_count = int(labelled.searchsorted(test_rows.start))
    first_row = 0
    if recipe.history_share < 1:
        first_row = int(labelled[int(training_count * (1 - recipe.history_share))])
    # A forecast's target lies ahead of its row, and must not lie among the test rows either.
    times = dataset.rows.time
    training_rows = slice(first_row, int(times.searchsorted(times[test_rows.start] - dataset.horizon)))

    targets = dataset[training_rows].without_target_outliers().target
    if len(np.unique(targets[np.isfinite(targets)])) < 2:
        raise InputError(f"{recipe.target!r} does not move before the test data; give more history.")
    return training_rows, test_rows


def _last_fifth(dataset: Dataset, labelled: Ints) -> slice:
    recipe = dataset.recipe
    needed = int(np.ceil((MIN_TARGET_ROWS + 1) / (1 - SCORED_SHARE) / recipe.history_share))
    if len(labelled) < needed:
        raise InputError(f"{recipe.target!r} has a value in {len(labelled)} rows; training needs at least {needed}.")
    return slice(int(labelled[round(len(labelled) * (1 - SCORED_SHARE))]), len(dataset.rows))


def _given_period(dataset: Dataset, span: str, labelled: Ints) -> slice:
    recipe = dataset.recipe
    times = dataset.rows.time
    first, last = parse_span(span, recipe.reading)
    test_rows = slice(int(times.searchsorted(first)), int(times.searchsorted(last, side="right")))
    if not np.isfinite(dataset.target[test_rows]).any():
        raise InputError(
            f"{recipe.target!r} has no value in the test period {span}; the data is from "
            f"{format_stamp(int(times[0]))} to {format_stamp(int(times[-1]))}."
        )
    earlier = int(labelled.searchsorted(test_rows.start))
    needed = int(np.ceil((MIN_TARGET_ROWS + 1) / recipe.history_share))
    if earlier < needed:
        raise InputError(
            f"{recipe.target!r} has a value in {earlier} rows before the test period, and training needs at least "
            f"{needed}; give a later --test-period."
        )
    return test_rows
