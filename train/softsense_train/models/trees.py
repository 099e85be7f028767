"""Gradient-boosted trees, fitted by scikit-learn."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import ThreadpoolController

from softsense.arrays import Arrays, Bools, Floats, Ints
from softsense.models.trees import summarised
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.ard import relevant_directions
from softsense_train.models.interface import Family
from softsense_train.models.tuning import estimate, max_setting, search_settings
from softsense_train.numerics.ard import fit_high_passed
from softsense_train.numerics.metrics import rmse
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

SPACE = {"trees": Range(30, 300), "depth": Range(3, 5)}
EVALUATIONS = 36  # a grid of 6 by 6, which costs only one fit for each depth and fold
MAX_DEPTH = 10  # trees are stored complete, so their size doubles with each level
LEARNING_RATE = 0.06  # fixed, because the number of trees is searched and does the same job
FEATURE_SHARE = 0.3  # offered to each split; neighbouring windows are alike, so this costs little and averages much
LEAF_ROWS_DIVISOR = 30  # a leaf holds at least a thirtieth of the rows, so that small data can still be split
LEAF_ROWS_LIMITS = (3, 20)  # that least size stays within these; 20 is scikit-learn's default
MAX_TUNING_ROWS = 5_000  # spread evenly; this bounds the time for the fit on each fold
MAX_FITTED_ROWS = 50_000  # the same for the final fit
MAX_CHECKED_ROWS = 100  # on which the exported trees must agree with scikit-learn
CHECK_TOLERANCE = 1e-9  # in scaled units; only the order of the sums differs
_OPENMP = ThreadpoolController().select(user_api="openmp")


class Nodes(NamedTuple):
    """One tree, with an entry for each node in every array. The root is node 0."""

    left: Ints
    right: Ints
    is_leaf: Bools
    feature: Ints
    threshold: Floats
    value: Floats


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    """Fit the largest model of each depth. A model with fewer trees is its start, so it needs no fit of its own."""
    sample = matrix.thinned(MAX_TUNING_ROWS)
    max_trees = max_setting(SPACE, "trees", recipe)

    @cache
    def rmse_by_tree_count(depth: int) -> Floats:
        def estimate_after_each_tree(training: DesignMatrix, validation: DesignMatrix) -> Floats:
            model = _boost(training, max_trees, depth, recipe.seed)
            return np.array(list(model.staged_predict(validation.x))).T

        by_fold = []
        for errors in sample.fold_errors(estimate_after_each_tree):
            by_fold.append([rmse(column) for column in errors.T])
        mean: Floats = np.mean(by_fold, axis=0)
        return mean

    def trial_errors(trials: list[Settings]) -> list[float]:
        return [rmse_by_tree_count(trial["depth"])[int(trial["trees"]) - 1] for trial in trials]

    return search_settings(SPACE, trial_errors, recipe, EVALUATIONS)


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    """Boost, and export the trees. With the setting `summarised`, they also see each tag's level and effect."""
    matrix = matrix.thinned(MAX_FITTED_ROWS)
    tree_inputs = matrix
    summary = {}
    if settings.get("summarised"):  # a split can then use a tag's whole effect, which no single window shows
        linear_fit = fit_high_passed(matrix.x, matrix.y, matrix.features, matrix.high_pass_rows)
        summary["summary"] = relevant_directions(matrix, linear_fit).T
        tree_inputs = replace(matrix, x=summarised(matrix.x, summary["summary"]))
    rate = float(settings.get("rate", LEARNING_RATE))
    model = _boost(tree_inputs, int(settings["trees"]), int(settings["depth"]), recipe.seed, rate)
    arrays = {**read_boosted_trees(model), **summary}

    # scikit-learn has no public view of these trees, so what is read out is checked against its own answers.
    exported = estimate("trees", settings, arrays, matrix.thinned(MAX_CHECKED_ROWS).x)
    with _OPENMP.limit(limits=1):
        expected = model.predict(tree_inputs.thinned(MAX_CHECKED_ROWS).x)
    if not np.allclose(exported, expected, rtol=0, atol=CHECK_TOLERANCE):
        raise RuntimeError("this version of scikit-learn stores its trees in a way that softsense cannot read")
    return arrays


def _boost(matrix: DesignMatrix, trees: int, depth: int, seed: int, rate: float = LEARNING_RATE) -> Any:
    model = HistGradientBoostingRegressor(
        learning_rate=rate,
        max_iter=trees,
        max_depth=min(depth, MAX_DEPTH),
        min_samples_leaf=int(np.clip(len(matrix) // LEAF_ROWS_DIVISOR, *LEAF_ROWS_LIMITS)),
        max_features=FEATURE_SHARE,
        early_stopping=False,  # it would hold back random rows, which in a time series are as good as seen
        random_state=seed,
    )
    with _OPENMP.limit(limits=1):  # This limit holds only in the thread that sets it.
        return model.fit(matrix.x, matrix.y)


def read_boosted_trees(model: Any) -> Arrays:
    """The model's starting value is added to the leaves of the first tree."""
    fields = ("left", "right", "is_leaf", "feature_idx", "num_threshold", "value")
    trees = [Nodes(*(stage[0].nodes[field] for field in fields)) for stage in model._predictors]
    arrays = complete_trees(trees, model.max_depth)
    arrays["leaves"][0] += model._baseline_prediction.item()
    return arrays


def nodes_of(regressor: Any, weight: float) -> Nodes:
    """Read one of scikit-learn's decision trees, with its values multiplied by `weight`."""
    tree = regressor.tree_
    is_leaf = tree.children_left < 0
    feature = np.maximum(tree.feature, 0)  # A leaf has a negative one.
    return Nodes(tree.children_left, tree.children_right, is_leaf, feature, tree.threshold, weight * tree.value.ravel())


def complete_trees(trees: Sequence[Nodes], depth: int) -> Arrays:
    """Give trees as the (trees, 2 ** depth) arrays that the forward pass loads."""
    completed = [_complete_tree(nodes, depth) for nodes in trees]
    features, thresholds, leaves = (np.array(part) for part in zip(*completed, strict=True))
    return {"features": features, "thresholds": thresholds, "leaves": leaves}


def _complete_tree(nodes: Nodes, depth: int) -> tuple[Any, Floats, Floats]:
    """Fill a tree out to its full depth, and give the features and thresholds of its splits, and its leaves.

    An early leaf becomes a split whose two sides are both that leaf. The splits are in heap order: the root is at 1,
    and the children of i are at 2i and 2i + 1.
    """
    level = np.zeros(1, int)  # the numbers of the nodes at one depth, starting with the root
    levels = [np.zeros(1, int)]  # place 0 of the heap is not used
    for _ in range(depth):
        levels.append(level)
        children = np.column_stack((nodes.left[level], nodes.right[level]))
        level = np.where(nodes.is_leaf[level, None], level[:, None], children).ravel()
    heap = np.concatenate(levels)
    return nodes.feature[heap].astype(np.int32), nodes.threshold[heap], nodes.value[level]


FAMILY = Family(tune=tune, fit=fit, settings=tuple(SPACE))
