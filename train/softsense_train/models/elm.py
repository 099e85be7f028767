"""The extreme learning machine: the textbook RELM with only as much regularisation as arithmetic needs."""

from msgspec.structs import replace

from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import Family, textbook_relm
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning

C = 1e8


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    return textbook_relm.tune(matrix, replace(recipe, settings={**recipe.settings, "C": C}))


FAMILY = Family(tune, textbook_relm.fit, ("hidden", "activation"))
