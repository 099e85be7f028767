"""Gradient-boosted trees, fitted by scikit-learn."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from softsense.arrays import Arrays, Floats
from softsense.models.trees import summarised
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import Family
from softsense_train.models.ard import directions, steady_fit
from softsense_train.models.tuning import estimate
from softsense_train.numerics.metrics import rmse
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning, largest, search_settings

SPACE = {"trees": Range(30, 300), "depth": Range(3, 5)}
EVALUATIONS = 36
DEEPEST = 10
LEARNING_RATE = 0.06
FEATURE_SHARE = 0.3  # offered to each split; neighbouring windows are alike, so this costs little and averages much
MAX_TUNING_ROWS, MAX_ROWS = 5_000, 50_000


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    small, most = matrix.thinned(MAX_TUNING_ROWS), largest(SPACE, "trees", recipe)

    @cache
    def errors(depth: int) -> Any:
        """For each number of trees: a smaller model is the start of a larger one."""
        models = [(_boost(small[: fold.start], most, depth, recipe.seed), small[fold]) for fold in small.folds]
        return np.array([[rmse(own - new.y) for own in model.staged_predict(new.x)] for model, new in models]).mean(
            axis=0
        )

    return search_settings(
        SPACE, lambda trials: [errors(t["depth"])[int(t["trees"]) - 1] for t in trials], recipe, EVALUATIONS
    )


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    matrix, summary = matrix.thinned(MAX_ROWS), {}
    sample = matrix.thinned(100).x
    if settings.get("summarised"):  # a split can use a tag's whole effect, which no single window shows
        summary["summary"] = directions(matrix, steady_fit(matrix, matrix.x, matrix.y)).T
        matrix = replace(matrix, x=summarised(matrix.x, summary["summary"]))
    model = _boost(matrix, int(settings["trees"]), int(settings["depth"]), recipe.seed)
    # scikit-learn has no public view of these trees, so what is read out is checked against its own answers.
    trees = [_complete(stage[0].nodes, model.max_depth) for stage in model._predictors]
    features, thresholds, leaves = (np.array(part) for part in zip(*trees, strict=True))
    leaves[0] += model._baseline_prediction.item()
    arrays = {"features": features, "thresholds": thresholds, "leaves": leaves, **summary}
    if not np.allclose(estimate("trees", settings, arrays, sample), model.predict(matrix.thinned(100).x), 0, 1e-9):
        raise RuntimeError("this version of scikit-learn stores its trees in a way that softsense cannot read")
    return arrays


def _boost(matrix: DesignMatrix, trees: int, depth: int, seed: int) -> Any:
    return HistGradientBoostingRegressor(
        learning_rate=LEARNING_RATE,
        max_iter=trees,
        max_depth=min(depth, DEEPEST),
        min_samples_leaf=int(np.clip(len(matrix.y) // 30, 3, 20)),
        max_features=FEATURE_SHARE,
        early_stopping=False,  # it would hold back random rows, which in a time series are as good as seen
        random_state=seed,
    ).fit(matrix.x, matrix.y)


def _complete(nodes: Any, depth: int) -> tuple[Any, Floats, Floats]:
    """Fill a tree out to its full depth: an early leaf becomes a node whose two sides are both that leaf."""
    level, levels = np.zeros(1, int), [np.zeros(1, int)]
    for _ in range(depth):
        levels.append(level)
        children = np.column_stack((nodes["left"][level], nodes["right"][level]))
        level = np.where(nodes["is_leaf"][level, None], level[:, None], children).ravel()
    heap = np.concatenate(levels)
    return nodes["feature_idx"][heap].astype(np.int32), nodes["num_threshold"][heap], nodes["value"][level]


FAMILY = Family(tune, fit, tuple(SPACE))
