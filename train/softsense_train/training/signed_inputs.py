"""Enforcing the sign of a manipulated input's effect.

Where a controller or an operator doses in answer to the target, history shows more reagent with more emission, and
a free model learns that backwards. So a declared input acts only through a linear member whose weights all have the
declared sign, and the rest of the model learns what that member leaves.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from softsense.arrays import Arrays, Floats
from softsense.sensor.spec import Member
from softsense_train.dataset.dataset import Dataset
from softsense_train.numerics.detrend import TRAILING_ROWS, high_pass
from softsense_train.numerics.ridge import about, means_of, moments
from softsense_train.selection.choose import Selection

PENALTY = 1e-3  # per row


@dataclass(frozen=True)
class Signed:
    member: Member
    arrays: Arrays
    effect: Floats  # (study rows,) in the target's units


def fit_signed(dataset: Dataset, selection: Selection) -> Signed | None:
    signs, features = dataset.recipe.manipulated, selection.features(dataset)
    if not signs:
        return None
    matrix = dataset.design_matrix(selection.tags, features, {})
    own = np.array([feature.tag in signs for feature in features])
    rising = np.array([signs.get(feature.tag) == "+" for feature in features])
    gram = moments(*(high_pass(part, TRAILING_ROWS[-1]) for part in (matrix.x, matrix.y)))
    centred = about(gram, means_of(gram)) / len(matrix)
    root = np.linalg.cholesky(centred[:-1, :-1] + PENALTY * np.eye(len(features)))
    bounds = np.where(own & rising, 0, -np.inf), np.where(own & ~rising, 0, np.inf)
    weights = lsq_linear(root.T, np.linalg.solve(root, centred[:-1, -1]), bounds, method="bvls").x[own]

    member = Member("linear", 1.0, tuple(feature for feature in features if feature.tag in signs), {"kind": "signed"})
    x_scaling, scale = matrix.x_scaling[:, own], float(matrix.y_scaling[1])
    arrays = {"weights": weights, "intercept": np.array(0.0), "x_scaling": x_scaling, "y_scaling": np.array([0, scale])}
    values = dataset.feature_values(dataset.inputs(list(signs)), member.features)
    return Signed(member, arrays, (values - x_scaling[0]) / x_scaling[1] @ weights * scale)
