"""Searching a model's settings: ranges laid over the unit box."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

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
    progress: Sequence[tuple[int, float]] = ()  # evaluations or iterations so far, and the validation error then
    losses: Sequence[tuple[int, float]] = ()  # iterations so far, and the training loss then

    def with_settings(self, **more: int | float | str | bool) -> "Tuning":
        return replace(self, settings={**more, **self.settings})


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


def checked_number(name: str, value: object, low: float, high: float) -> int | float:
    """A setting from a recipe. It must be whole if the bounds are."""
    whole = isinstance(low, int)
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float) or not low <= value <= high:
        raise InputError(f"settings.{name} is {value!r}; give a {'whole ' * whole}number from {low:g} to {high:g}.")
    return value


def _checked(name: str, value: object, own: Range) -> int | float:
    if isinstance(own.low, int):
        return checked_number(name, value, 1, int(own.high) * 8)
    return checked_number(name, value, own.low / WIDEST, own.high * WIDEST)
