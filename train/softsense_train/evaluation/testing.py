"""The score that is reported: the exported model, replayed on the test rows, which nothing was chosen by."""

from collections.abc import Sequence

import numpy as np

from softsense.bundle import Bundle
from softsense_train.dataset.split import Split
from softsense_train.evaluation.baselines import baseline_estimates
from softsense_train.evaluation.holdout import Holdout
from softsense_train.evaluation.unseen import UnseenRows, unseen_rows
from softsense_train.historian.table import Table
from softsense_train.numerics.ranges import within
from softsense_train.replaying import predict


def replay_holdout(bundle: Bundle, table: Table, split: Split, candidates: Sequence[str]) -> Holdout:
    """Replay the whole history, so that the sensor is warm, and keep the test rows."""
    test_rows = split.test_rows
    return Holdout(
        estimates=predict(bundle, table)[test_rows],
        measured=split.dataset.target[test_rows],
        baselines=baseline_estimates(split, candidates),
    )


def unseen_test_rows(holdout: Holdout, split: Split) -> UnseenRows:
    """Give the model's errors on the test rows, without the targets that the training rows show to be outliers."""
    is_plausible = np.isfinite(within(holdout.measured, split.training.target_limits))
    places = np.flatnonzero(holdout.scored & is_plausible)
    errors = (holdout.estimates.raw - holdout.measured)[places]
    return unseen_rows(split.dataset, split.test_rows.start + places, errors, split.training.target)
