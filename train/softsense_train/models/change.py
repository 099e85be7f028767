"""Members that learn how the target will change from its newest value, where its own past is an input.

Shrinking such a model leads to "no change", which is the right guess without evidence. Shrinking a model of the level
leads to the mean. The change is a linear map of the same features, so it is folded back into the member's weights.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.sensor.spec import Feature, Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.interface import Fit
from softsense_train.recipe import Recipe

MIN_SPREAD = 1e-9  # of a scaled column; one that never moves is left as it is


class ChangeView(NamedTuple):
    """A design matrix of changes, and the way back from it."""

    matrix: DesignMatrix
    columns: Floats  # (features, its columns): from the scaled features to `matrix.x`
    anchor: Floats  # (features,): from the scaled features to the target's newest value, scaled as the target is
    y_scale: float  # of `matrix.y`, in the scaled target's units


def or_of_change(fit: Fit, of_level: Callable[[Arrays, ChangeView], Arrays]) -> Fit:
    """Let a family's fit learn the change where a member has the setting `change`. `of_level` is the way back."""

    def fit_level_or_change(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
        if not settings.get("change"):
            return fit(matrix, settings, recipe)
        view = change_view(matrix, recipe.target, with_levels=bool(settings["levels"]))
        return of_level(fit(view.matrix, settings, recipe), view)

    return fit_level_or_change


def last_value(matrix: DesignMatrix, target: str) -> Arrays:
    """Give the arrays of a linear member that repeats the target's newest value."""
    weights = anchor_weights(matrix, target)
    return {"weights": weights, "intercept": np.array(np.mean(matrix.y - matrix.x @ weights))}


def anchor_weights(matrix: DesignMatrix, target: str) -> Floats:
    weights = np.zeros(len(matrix.features))
    newest = _newest_column(matrix, target)
    weights[newest] = matrix.x_scaling[1, newest] / matrix.y_scaling[1]
    return weights


def change_view(matrix: DesignMatrix, target: str, *, with_levels: bool) -> ChangeView:
    """Give each tag's newest window, and each other window as its difference from that one.

    Without `with_levels`, only the target keeps its newest window. A slow input's level is easily matched by chance.
    """
    newest_of = {tag: _newest_column(matrix, tag) for tag in matrix.tags}
    scales = matrix.x_scaling[1]
    columns = np.eye(len(matrix.features))
    features = {}
    for column, feature in enumerate(matrix.features):
        newest = newest_of[feature.tag]
        if column != newest:
            columns[newest, column] = -scales[newest] / scales[column]
        # A tag's level and its changes may matter apart, so they count as two tags where relevance is learned.
        kind = "level" if column == newest else "change"
        if with_levels or column != newest or feature.tag == target:
            features[column] = Feature(f"{kind} of {feature.tag}", feature.delay, feature.width)
    columns = columns[:, list(features)]
    columns /= np.maximum((matrix.x @ columns).std(axis=0), MIN_SPREAD)

    anchor = anchor_weights(matrix, target)
    change = matrix.y - matrix.x @ anchor
    y_scale = max(float(change.std()), MIN_SPREAD)
    changes = replace(matrix, features=tuple(features.values()), x=matrix.x @ columns, y=change / y_scale)
    return ChangeView(changes, columns, anchor, y_scale)


def network_of_level(arrays: Arrays, view: ChangeView) -> Arrays:
    """Turn a network that was fitted on the view into one that gives the target from the plain features."""
    return {
        "weights": view.columns @ arrays["weights"],
        "biases": arrays["biases"],
        "output": view.y_scale * arrays["output"],
        "direct": view.y_scale * view.columns @ arrays["direct"] + view.anchor,
        "intercept": view.y_scale * arrays["intercept"],
    }


def trees_of_level(arrays: Arrays, view: ChangeView) -> Arrays:
    summary = view.columns @ arrays["summary"]
    return {**arrays, "summary": summary, "leaves": view.y_scale * arrays["leaves"], "direct": view.anchor}


def _newest_column(matrix: DesignMatrix, tag: str) -> int:
    of_tag = [column for column, feature in enumerate(matrix.features) if feature.tag == tag]
    return min(of_tag, key=lambda column: (matrix.features[column].delay, matrix.features[column].width))
