"""The extreme learning machine: the textbook RELM with only as much regularisation as arithmetic needs."""

from msgspec.structs import replace

from softsense_train.models import Family, textbook_relm
from softsense_train.problem import Problem
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning

C = 1e8


def tune(problem: Problem, recipe: Recipe) -> Tuning:
    return textbook_relm.tune(problem, replace(recipe, settings={**recipe.settings, "C": C}))


FAMILY = Family(tune, textbook_relm.fit, ("hidden", "activation"))
