"""What each input does to the estimate, in engineering units."""

import numpy as np

from softsense.arrays import Floats
from softsense.bundle import Bundle
from softsense.models.blend import Blend
from softsense_train.study import Study

MOST_ROWS, NEWEST_ROWS = 300, 20_000
STEP = 0.05  # of the trained range


def steady_gains(bundle: Bundle, study: Study) -> dict[str, Floats]:
    """For each input, at a sample of rows: the change in the estimate for a lasting rise of one unit."""
    spec, blend = bundle.spec, Blend(bundle.spec, bundle.member_arrays())
    recent = study[: int(np.flatnonzero(np.isfinite(study.target))[-1]) + 1][-NEWEST_ROWS:]
    features = recent.feature_values(spec.inputs, spec.features)
    features = features[np.isfinite(features).all(axis=1)]
    features, gains = features[:: len(features) // MOST_ROWS + 1], {}
    for entry in spec.selected if len(features) else ():
        step = STEP * (entry.high - entry.low)
        moved = np.array([feature.tag == entry.tag for feature in spec.features]) * step / 2
        gains[entry.tag] = (blend(features + moved) - blend(features - moved)) / step
    return gains
