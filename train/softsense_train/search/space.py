"""Searching a model's settings: ranges laid over the unit box."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.spec import Settings
from softsense_train.recipe import Recipe
from softsense_train.search import minimise

PATIENCE = 1_500  # evaluations; only a cheap objective is ever given this many
WIDEST = 100  # a setting that a recipe fixes may lie this many times outside its searched range


@dataclass(frozen=True)
class Range:
    """Searched on a log scale; as whole numbers if the ends are."""

    low: float
    high: float

    def at(self, shares: Floats) -> list[int | float]:
        values = self.low * (self.high / self.low) ** shares
        found: list[int | float] = (values.round().astype(int) if isinstance(self.low, int) else values).tolist()
        return found


@dataclass(frozen=True)
class Tuning:
    settings: Settings
    error: float  # RMSE on forward folds, in the scaled target's units
    progress: Sequence[tuple[int, float]] = field(default=())  # evaluations made, and the best error by then

    def with_settings(self, **more: int | float | str | bool) -> "Tuning":
        return Tuning({**more, **self.settings}, self.error, self.progress)


def search_settings(
    space: Mapping[str, Range],
    errors: Callable[[list[Settings]], Sequence[float] | Floats],
    recipe: Recipe,
    budget: int,
) -> Tuning:
    """Search by the recipe's method. A setting that the recipe fixes is not searched."""
    fixed: Settings = {
        name: _checked(name, recipe.settings[name], own) for name, own in space.items() if name in recipe.settings
    }
    free = {name: own for name, own in space.items() if name not in fixed}
    if not free:
        return Tuning(fixed, float(errors([fixed])[0]))

    def decode(points: Floats) -> list[Settings]:
        columns = [own.at(shares) for own, shares in zip(free.values(), points.T, strict=True)]
        return [{**fixed, **dict(zip(free, values, strict=True))} for values in zip(*columns, strict=True)]

    def objective(points: Floats) -> Floats:
        return np.asarray(errors(decode(points)), np.float64)

    found = minimise(
        recipe.search, objective, len(free), recipe.evaluations or budget, recipe.seed, recipe.patience or PATIENCE
    )
    return Tuning(decode(found.point[None])[0], found.cost, found.progress)


def largest(space: Mapping[str, Range], name: str, recipe: Recipe) -> int:
    """The most that a whole-number setting can come to."""
    return int(_checked(name, recipe.settings.get(name, space[name].high), space[name]))


def _checked(name: str, value: object, own: Range) -> int | float:
    whole = isinstance(own.low, int)
    low, high = (1, int(own.high) * 8) if whole else (own.low / WIDEST, own.high * WIDEST)
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float) or not low <= value <= high:
        raise InputError(f"settings.{name} is {value!r}; give a {'whole ' * whole}number from {low:g} to {high:g}.")
    return value
