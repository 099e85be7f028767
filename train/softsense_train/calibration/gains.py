"""What each input does to the estimate, in engineering units."""

import numpy as np

from softsense.arrays import Floats
from softsense.models.ensemble import Ensemble
from softsense.sensor.spec import Spec
from softsense_train.dataset.dataset import Dataset

NEWEST_ROWS = 20_000
STEP = 0.05  # of the trained range


def sample_features(spec: Spec, dataset: Dataset, most: int) -> Floats:
    """(rows, spec.features), spread over the newest rows in which the plant ran and every input had a value."""
    recent = dataset[: int(np.flatnonzero(np.isfinite(dataset.target))[-1]) + 1][-NEWEST_ROWS:]
    features = recent.feature_values(spec.used, spec.features)
    features = features[np.isfinite(features).all(axis=1) & ~recent.stopped]
    return features[:: len(features) // most + 1]


def steady_gains(spec: Spec, blend: Ensemble, features: Floats) -> dict[str, Floats]:
    """For each input, at each of these rows: the change in the estimate for a lasting rise of one unit."""
    gains = {}
    for entry in spec.selected if len(features) else ():
        step = STEP * (entry.high - entry.low)
        moved = np.array([feature.tag == entry.tag for feature in spec.features]) * step / 2
        gains[entry.tag] = (blend.estimate(features + moved) - blend.estimate(features - moved)) / step
    return gains
