"""What an engineer would use instead of the model."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.spec import Feature
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.dataset.split import Split
from softsense_train.evaluation.unseen import plain_baselines
from softsense_train.models import family
from softsense_train.models.tuning import estimate
from softsense_train.recipe import Recipe

MAX_PLS_ROWS = 30_000  # A linear baseline gains nothing from more.


def baseline_estimates(split: Split, candidates: Sequence[str]) -> dict[str, Floats]:
    """Give each baseline's estimates for the test rows. PLS gets the newest row that it may of every candidate."""
    dataset = split.dataset
    training = split.training
    test_rows = np.arange(len(dataset.rows))[split.test_rows]
    period = dataset.grid.period
    features = [Feature(tag, delay=dataset.earliest_lag(tag) * period, width=period) for tag in candidates]
    test_features = dataset.feature_values(training.inputs(candidates), features, test_rows)
    pls = pls_estimates(training.rough_matrix(candidates, features, MAX_PLS_ROWS), test_features)
    return {"pls": pls, **plain_baselines(dataset, test_rows, training.target)}


def pls_estimates(matrix: DesignMatrix, features: Floats) -> Floats:
    """Fit partial least squares, with its number of components cross-validated, and apply it to unscaled features."""
    pls = family("pls")
    defaults = Recipe(target="")
    thinned = matrix.thinned(MAX_PLS_ROWS)
    settings = pls.tune(thinned, defaults).settings
    arrays = pls.fit(thinned, settings, defaults)
    x_offset, x_scale = matrix.x_scaling
    y_offset, y_scale = matrix.y_scaling.tolist()
    scaled = np.nan_to_num((features - x_offset) / x_scale)
    estimates: Floats = estimate("pls", settings, arrays, scaled) * y_scale + y_offset
    return estimates
