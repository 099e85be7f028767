"""Searching a model's settings, by laying their ranges over the unit box."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.spec import Settings
from softsense_train.search import Method, minimise

TrialErrors = Callable[[list[Settings]], Sequence[float] | Floats]  # gives the validation error of each trial


@dataclass(frozen=True)
class Range:
    """The values of one setting, which are searched on a log scale. They are whole numbers if `low` is an int."""

    low: float
    high: float

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int)

    def at(self, shares: Floats) -> list[int | float]:
        """Give the values that lie these shares, from 0 to 1, of the way along the range."""
        values = self.low * (self.high / self.low) ** shares
        numbers: list[int | float] = (values.round().astype(int) if self.is_integer else values).tolist()
        return numbers


@dataclass(frozen=True)
class Tuning:
    """The best settings that tuning found, and how it got there."""

    settings: Settings
    error: float  # RMSE on forward folds, in the scaled target's units
    progress: Sequence[tuple[int, float]] = ()  # evaluations or iterations so far, and the validation error then
    losses: Sequence[tuple[int, float]] = ()  # iterations so far, and the training loss then

    def with_settings(self, **more: int | float | str | bool) -> "Tuning":
        """Add settings that were not searched. One that is there already keeps its value."""
        return replace(self, settings={**more, **self.settings})


def search_space(
    space: Mapping[str, Range],
    errors: TrialErrors,
    fixed: Settings,
    *,
    method: Method,
    budget: int,
    seed: int,
    patience: int,
) -> Tuning:
    """Find the settings with the least error. Those in `fixed` are part of every trial, and are not searched."""
    free = {name: span for name, span in space.items() if name not in fixed}
    if not free:
        return Tuning(fixed, float(errors([fixed])[0]))

    def trials_at(points: Floats) -> list[Settings]:
        columns = [span.at(shares) for span, shares in zip(free.values(), points.T, strict=True)]
        return [fixed | dict(zip(free, values, strict=True)) for values in zip(*columns, strict=True)]

    def objective(points: Floats) -> Floats:
        return np.asarray(errors(trials_at(points)), np.float64)

    minimum = minimise(method, objective, len(free), budget, seed, patience)
    return Tuning(settings=trials_at(minimum.point[None])[0], error=minimum.cost, progress=minimum.progress)
