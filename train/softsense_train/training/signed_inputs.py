"""Enforcing the sign of an input's effect.

Where a controller or an operator doses in answer to the target, history shows more reagent with more emission, and
a free model learns that backwards. So a declared input acts only through a linear member whose weights all have the
declared sign, and the rest of the model learns what that member leaves. Any other input whose
sign the engineer knows is treated in the same way.
"""

from dataclasses import dataclass

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.sensor.spec import Member
from softsense_train.dataset.dataset import Dataset
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.numerics.detrend import TRAILING_ROWS, high_pass, recent_level
from softsense_train.numerics.prediction_error import bounded_ridge, fit_prediction_error
from softsense_train.numerics.ridge import centred_gram, means_of, moments
from softsense_train.recipe import Recipe
from softsense_train.selection.choose import Selection
from softsense_train.selection.dose_windows import sign_numbers

PENALTY = 1e-3  # a ridge penalty for each row, just enough to steady the weights of neighbouring windows


@dataclass(frozen=True)
class SignConstrainedMember:
    member: Member
    arrays: Arrays
    effect: Floats  # (dataset rows,) in the target's units


def fit_sign_constrained(dataset: Dataset, selection: Selection) -> SignConstrainedMember | None:
    """Fit the member for the inputs whose sign the recipe declares, if there are any."""
    signs = dataset.recipe.signs
    if not signs:
        return None
    matrix = dataset.design_matrix(selection.tags, selection.features(dataset), {})
    is_signed = np.array([feature.tag in signs for feature in matrix.features])
    weights = _bounded_weights(matrix, dataset.recipe)[is_signed]
    # Where every input has a sign, there is no other member to give the target's level.
    level = matrix.y_scaling[0] + _scaled_level(matrix, weights) * matrix.y_scaling[1] if is_signed.all() else 0

    features = tuple(feature for feature in matrix.features if feature.tag in signs)
    x_scaling = matrix.x_scaling[:, is_signed]
    y_scale = float(matrix.y_scaling[1])
    values = dataset.feature_values(dataset.inputs(list(signs)), features)
    return SignConstrainedMember(
        member=Member("linear", weight=1.0, features=features, settings={"kind": "signed"}),
        arrays={
            "weights": weights,
            "intercept": np.array(0.0),
            "x_scaling": x_scaling,
            "y_scaling": np.array([level, y_scale]),
        },
        effect=(values - x_scaling[0]) / x_scaling[1] @ weights * y_scale,
    )


def signed_estimates(training: DesignMatrix, validation: DesignMatrix, recipe: Recipe) -> Floats:
    """Fit a model that is nothing but the signed member, and give its scaled (rows,) estimates on other rows."""
    weights = _bounded_weights(training, recipe)
    return validation.x @ weights + _scaled_level(training, weights)


def _scaled_level(matrix: DesignMatrix, weights: Floats) -> float:
    return recent_level(matrix.y - matrix.x @ weights)


def _bounded_weights(matrix: DesignMatrix, recipe: Recipe) -> Floats:
    """Fit all inputs, with each signed one's weights bounded at zero. A dose may be in a closed loop."""
    signs = sign_numbers(matrix.features, recipe.signs)
    if recipe.manipulated:
        return fit_prediction_error(matrix.x, matrix.y, signs).weights
    trailing_rows = TRAILING_ROWS[-1]
    sums = moments(high_pass(matrix.x, trailing_rows), high_pass(matrix.y, trailing_rows))
    covariance = centred_gram(sums, means_of(sums)) / len(matrix)
    return bounded_ridge(covariance, np.full(len(signs), PENALTY), signs)
