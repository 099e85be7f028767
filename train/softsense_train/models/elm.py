"""The extreme learning machine (Huang, Zhu and Siew, 2006): the textbook RELM with next to no regularisation."""

from msgspec.structs import replace

from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.interface import Family
from softsense_train.models.textbook_relm import family as textbook_relm
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning

C = 1e8  # the penalty is 1 / C, which is just enough to solve for units that repeat each other


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    return textbook_relm.tune(matrix, replace(recipe, settings={**recipe.settings, "C": C}))


FAMILY = Family(tune=tune, fit=textbook_relm.fit, settings=("hidden", "activation"))
