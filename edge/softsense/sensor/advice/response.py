"""How a manipulated input moves the estimate. It acts only through the linear signed member."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.row_pipeline import ESTIMATE, Model


def dose_step_response(model: Model, tag: str, leads: Sequence[int]) -> Floats:
    """Give what a step of one unit in a signed input, made just after a row, has done to the estimate at each lead."""
    typical = np.array([model.typical[feature.tag] for feature in model.features])
    shares = [
        [np.clip((lead - window.delay) / window.width, 0, 1) if window.tag == tag else 0 for window in model.features]
        for lead in (0, *leads)
    ]
    estimates = model.fresh()(typical + np.array(shares))[:, ESTIMATE]
    response: Floats = estimates[1:] - estimates[0]
    return response
