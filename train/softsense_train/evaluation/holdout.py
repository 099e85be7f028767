"""Estimates beside what was measured, and the scores that follow from that."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from softsense.arrays import Bools, Floats
from softsense.bundle.manifest import Exceedances, Score
from softsense.sensor.estimates import Estimates, Quality
from softsense_train.numerics.metrics import score


@dataclass(frozen=True)
class Holdout:
    """Each field has one entry for each test row."""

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
        """Give the share of the scored rows whose measurement lay inside the interval."""
        inside = (self.estimates.low <= self.measured) & (self.measured <= self.estimates.high)
        return float(inside[self.scored].mean()) if self.scored.any() else None

    def good(self) -> float:
        """Give the share of the rows that read good."""
        return float(np.mean(self.estimates.quality == Quality.GOOD))

    def exceedances(self, limit: float) -> Exceedances:
        """Count the rows over an emission limit. A row without an estimate misses its exceedance."""
        known = np.isfinite(self.measured)
        over = self.measured > limit
        alarmed = self.estimates.value > limit
        return Exceedances(
            limit=limit,
            caught=int((over & alarmed).sum()),
            missed=int((over & ~alarmed).sum()),
            false_alarms=int((known & ~over & alarmed).sum()),
            highest_tested=float(self.measured[known].max()) if known.any() else None,
        )
