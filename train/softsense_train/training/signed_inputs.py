"""Enforcing the sign of an input's effect.

Where a controller or an operator doses in answer to the target, history shows more reagent with more emission, and
a free model learns that backwards. So a declared input acts only through a linear member whose weights all have the
declared sign, and the rest of the model learns what that member leaves. Any other input whose
sign the engineer knows is treated in the same way.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from softsense.arrays import Arrays, Floats
from softsense.sensor.spec import Member
from softsense_train.dataset.dataset import Dataset
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.numerics.detrend import TRAILING_ROWS, high_pass, recent_level
from softsense_train.numerics.ridge import centred_gram, means_of, moments
from softsense_train.selection.choose import Selection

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
    weights = _bounded_weights(matrix, signs)[is_signed]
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


def signed_estimates(training: DesignMatrix, validation: DesignMatrix, signs: Mapping[str, str]) -> Floats:
    """Fit a model that is nothing but the signed member, and give its scaled (rows,) estimates on other rows."""
    weights = _bounded_weights(training, signs)
    return validation.x @ weights + _scaled_level(training, weights)


def _scaled_level(matrix: DesignMatrix, weights: Floats) -> float:
    return recent_level(matrix.y - matrix.x @ weights)


def _bounded_weights(matrix: DesignMatrix, signs: Mapping[str, str]) -> Floats:
    """Solve a ridge regression on all inputs, with each signed one's weights bounded at zero.

    With L L' the penalised covariance of the features and c their covariance with the target, that is the small
    least-squares problem |L' w - inverse(L) c|, which bounded-variable least squares solves exactly.
    """
    trailing_rows = TRAILING_ROWS[-1]
    sums = moments(high_pass(matrix.x, trailing_rows), high_pass(matrix.y, trailing_rows))
    covariance = centred_gram(sums, means_of(sums)) / len(matrix)
    cholesky = np.linalg.cholesky(covariance[:-1, :-1] + PENALTY * np.eye(len(matrix.features)))
    lower = np.array([0 if signs.get(feature.tag) == "+" else -np.inf for feature in matrix.features], float)
    upper = np.array([0 if signs.get(feature.tag) == "-" else np.inf for feature in matrix.features], float)
    solution = lsq_linear(cholesky.T, np.linalg.solve(cholesky, covariance[:-1, -1]), (lower, upper), method="bvls")
    weights: Floats = solution.x
    return weights
