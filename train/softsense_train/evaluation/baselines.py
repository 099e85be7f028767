"""What an engineer would use instead."""

import numpy as np

from softsense.arrays import Floats
from softsense_train.models import family
from softsense_train.models.trials import estimate
from softsense_train.problem import Problem
from softsense_train.recipe import Recipe

MOST_ROWS = 30_000


def pls_estimates(problem: Problem, features: Floats) -> Floats:
    """Partial least squares, with its number of components chosen on forward folds."""
    pls, recipe, small = family("pls"), Recipe(target=""), problem.thinned(MOST_ROWS)
    settings = pls.tune(small, recipe).settings
    scaled = np.nan_to_num((features - problem.x_scaling[0]) / problem.x_scaling[1])
    offset, scale = problem.y_scaling.tolist()
    estimates: Floats = estimate("pls", settings, pls.fit(small, settings, recipe), scaled) * scale + offset
    return estimates
