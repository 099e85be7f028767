"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), fitted by scikit-learn.

They average many rough trees, so they are hard to overfit on few rows, and never go beyond the targets that they saw.
"""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from softsense.arrays import Arrays
from softsense.models.trees import summarised
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.ard import relevant_directions
from softsense_train.models.change import or_of_change, trees_of_level
from softsense_train.models.interface import Family
from softsense_train.models.trees import complete_trees, nodes_of
from softsense_train.models.tuning import tune_by_fitting
from softsense_train.numerics.ard import fit_high_passed
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

TREES = 50
SPACE = {"depth": Range(4, 7)}
EVALUATIONS = 2  # the two ends of that range
MAX_DEPTH = 10  # trees are stored complete, so their size doubles with each level
MIN_LEAF_ROWS = 3
FEATURE_SHARE = 0.4  # offered to each split
MAX_FITTED_ROWS = 5_000  # spread evenly; trees this shallow learn no more from further rows


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    return tune_by_fitting("extra-trees", fit, SPACE, matrix, recipe, EVALUATIONS)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    """The trees split on the features, and on each tag's level and effect as a linear fit finds them."""
    matrix = matrix.thinned(MAX_FITTED_ROWS)
    linear_fit = fit_high_passed(matrix.x, matrix.y, matrix.features, matrix.high_pass_rows)
    summary = np.hstack((relevant_directions(matrix, linear_fit).T, np.eye(len(matrix.features))))
    depth = min(int(settings["depth"]), MAX_DEPTH)
    forest = ExtraTreesRegressor(
        TREES, max_depth=depth, min_samples_leaf=MIN_LEAF_ROWS, max_features=FEATURE_SHARE, random_state=recipe.seed
    ).fit(summarised(matrix.x, summary), matrix.y)
    return {**complete_trees([nodes_of(tree, 1 / TREES) for tree in forest.estimators_], depth), "summary": summary}


FAMILY = Family(tune=tune, fit=or_of_change(fit, trees_of_level), settings=tuple(SPACE))
