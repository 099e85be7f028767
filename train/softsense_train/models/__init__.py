"""Fitting, one module a family. Its forward pass has the same name in `softsense.models.FAMILIES`."""

from importlib import import_module
from typing import Protocol, cast

from softsense.arrays import Arrays
from softsense.errors import InputError, choose_from
from softsense.sensor.spec import Settings
from softsense_train.problem import Problem
from softsense_train.recipe import Recipe

FAMILIES = {
    "relm": "softsense_train.models.relm",
}


class Family(Protocol):
    FILTERS_DRIFT: bool  # whether it heeds `Problem.drift`

    def tune(self, problem: Problem, recipe: Recipe) -> Settings:
        """Choose settings on the problem's forward folds."""

    def fit(self, problem: Problem, settings: Settings, recipe: Recipe) -> Arrays:
        """Fit on all of the problem's rows, and give the arrays that the forward pass loads."""


def family(name: str) -> Family:
    if name not in FAMILIES:
        raise InputError(f"there is no model {name!r}; {choose_from(['auto', *FAMILIES])}.")
    return cast(Family, import_module(FAMILIES[name]))
