"""What an engineer would use instead."""

import numpy as np

from softsense.arrays import Floats
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import family
from softsense_train.models.tuning import estimate
from softsense_train.recipe import Recipe

MAX_PLS_ROWS = 30_000


def pls_estimates(matrix: DesignMatrix, features: Floats) -> Floats:
    """Partial least squares, with its number of components chosen on forward folds."""
    pls, recipe, small = family("pls"), Recipe(target=""), matrix.thinned(MAX_PLS_ROWS)
    settings = pls.tune(small, recipe).settings
    scaled = np.nan_to_num((features - matrix.x_scaling[0]) / matrix.x_scaling[1])
    offset, scale = matrix.y_scaling.tolist()
    estimates: Floats = estimate("pls", settings, pls.fit(small, settings, recipe), scaled) * scale + offset
    return estimates
