"""The score that is reported: the exported model, replayed on rows that nothing was chosen by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from softsense.arrays import Bools, Floats
from softsense.bundle import Bundle
from softsense.manifest import Score
from softsense.sensor.estimates import Estimates, Quality
from softsense.sensor.spec import Feature
from softsense_train.evaluation.baselines import MOST_ROWS, pls_estimates
from softsense_train.evaluation.metrics import score
from softsense_train.historian.table import Table
from softsense_train.replay import predict
from softsense_train.study import Study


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
    bundle: Bundle, table: Table, study: Study, early: Study, first: int, tags: Sequence[str]
) -> Holdout:
    """Score from row `first` of the study on. PLS gets the newest row that it may of every one of `tags`."""
    period, target = study.grid.period, study.recipe.target
    newest = [Feature(tag, study.earliest_lag(tag) * period, period) for tag in tags]
    features = study.feature_values(early.inputs(tags), newest, np.arange(first, len(study.rows)))
    pls = pls_estimates(early.rough_problem(tags, newest, MOST_ROWS), features)
    baselines = {"pls": pls, "mean": np.full(len(pls), np.nanmean(early.target))}
    if target in study.own_past:
        past = study.column(target)
        last_known = np.maximum.accumulate(np.where(np.isfinite(past), np.arange(len(past)), 0))
        baselines["last value"] = past[last_known[np.arange(first, len(past)) - study.earliest_lag(target)]]
    return Holdout(predict(bundle, table)[first:], study.target[first:], baselines)
