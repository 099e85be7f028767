"""The score that is reported: the exported model, replayed on rows that nothing was chosen by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from softsense.arrays import Bools, Floats
from softsense.bundle import Bundle
from softsense.bundle.manifest import Score
from softsense.sensor.estimates import Estimates, Quality
from softsense.sensor.spec import Feature
from softsense_train.dataset.dataset import Dataset
from softsense_train.evaluation.baselines import MAX_PLS_ROWS, pls_estimates
from softsense_train.historian.table import Table
from softsense_train.numerics.metrics import score
from softsense_train.predict import predict


@dataclass(frozen=True)
class Holdout:
    estimates: Estimates
    measured: Floats
    baselines: Mapping[str, Floats]

    @property
    def scored(self) -> Bools:
        """The rows with both an estimate and a measurement. The baselines are scored on the same ones."""
        both: Bools = np.isfinite(self.estimates.value) & np.isfinite(self.measured)
        return both

    def scores(self) -> dict[str, Score]:
        rivals = {"model": self.estimates.value, **self.baselines}
        return {name: score(values[self.scored], self.measured[self.scored]) for name, values in rivals.items()}

    def covered(self) -> float | None:
        inside = (self.estimates.low <= self.measured) & (self.measured <= self.estimates.high)
        return float(inside[self.scored].mean()) if self.scored.any() else None

    def good(self) -> float:
        return float(np.mean(self.estimates.quality == Quality.GOOD))


def replay_holdout(
    bundle: Bundle, table: Table, dataset: Dataset, early: Dataset, first: int, tags: Sequence[str]
) -> Holdout:
    """Score from row `first` of the study on. PLS gets the newest row that it may of every one of `tags`."""
    period, target = dataset.grid.period, dataset.recipe.target
    newest = [Feature(tag, dataset.earliest_lag(tag) * period, period) for tag in tags]
    features = dataset.feature_values(early.inputs(tags), newest, np.arange(first, len(dataset.rows)))
    pls = pls_estimates(early.rough_matrix(tags, newest, MAX_PLS_ROWS), features)
    baselines = {"pls": pls, "mean": np.full(len(pls), np.nanmean(early.target))}
    if target in dataset.own_past:
        past = dataset.column(target)
        last_known = np.maximum.accumulate(np.where(np.isfinite(past), np.arange(len(past)), 0))
        baselines["last value"] = past[last_known[np.arange(first, len(past)) - dataset.earliest_lag(target)]]
    return Holdout(predict(bundle, table)[first:], dataset.target[first:], baselines)
