"""A model's errors on rows that it had not seen: a validation fold, or the test rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from softsense.arrays import Floats, Ints
from softsense_train.dataset.dataset import Dataset
from softsense_train.numerics.detrend import recent_level


@dataclass(frozen=True)
class UnseenRows:
    """Each array has one entry a row, in the target's units."""

    rows: Ints  # places in the dataset
    times: Ints
    measured: Floats
    errors: Floats  # the raw estimate less the measurement
    baselines: Mapping[str, Floats]  # what could be said of these rows with no model

    def __len__(self) -> int:
        return len(self.rows)


def unseen_rows(dataset: Dataset, rows: Ints, errors: Floats, learned_targets: Floats) -> UnseenRows:
    """`learned_targets` are those that the model had been fitted on."""
    return UnseenRows(
        rows=rows,
        times=dataset.rows.time[rows],
        measured=dataset.target[rows],
        errors=errors,
        baselines=plain_baselines(dataset, rows, learned_targets),
    )


def plain_baselines(dataset: Dataset, rows: Ints, learned_targets: Floats) -> dict[str, Floats]:
    """Give the estimates that need no input. A model is given the recent level too, and may be given the last value."""
    known = learned_targets[np.isfinite(learned_targets)]
    baselines = {"mean": np.full(len(rows), known.mean()), "recent level": np.full(len(rows), recent_level(known))}
    target = dataset.recipe.target
    if target in dataset.own_past:
        measured = dataset.column(target)
        newest_known = np.maximum.accumulate(np.where(np.isfinite(measured), np.arange(len(measured)), 0))
        last_values = measured[newest_known[np.maximum(rows - dataset.earliest_lag(target), 0)]]
        baselines["last value"] = np.where(np.isnan(last_values), known.mean(), last_values)
    return baselines
