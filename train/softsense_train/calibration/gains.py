"""What each input does to the estimate, in engineering units."""

import numpy as np

from softsense.arrays import Floats
from softsense.models.ensemble import Ensemble
from softsense.sensor.expression import Expression
from softsense.sensor.spec import Spec
from softsense_train.calibration.responses import windows_of
from softsense_train.dataset.dataset import Dataset

NEWEST_ROWS = 20_000  # The plant as it now is matters most.
STEP = 0.05  # of the trained range: small enough to be local, and large enough to pass several of the trees' splits


def sample_features(spec: Spec, dataset: Dataset, max_rows: int) -> Floats:
    """Give (rows, spec.features), spread over the newest rows in which the plant ran and every input had a value."""
    last_labelled = int(np.flatnonzero(np.isfinite(dataset.target))[-1])
    recent = dataset[: last_labelled + 1][-NEWEST_ROWS:]
    features = recent.feature_values(spec.used, spec.features)
    features = features[np.isfinite(features).all(axis=1) & ~recent.stopped]
    return features[:: len(features) // max_rows + 1]


def fitted_features(spec: Spec, dataset: Dataset) -> Floats:
    """Give (rows, spec.features), spread over all rows at or just before a target in which every input had a value."""
    rows = np.flatnonzero(dataset.near_targets)
    features = dataset.feature_values(spec.used, spec.features, rows[:: len(rows) // NEWEST_ROWS + 1])
    complete: Floats = features[np.isfinite(features).all(axis=1)]
    return complete


def steady_gains(spec: Spec, model: Ensemble, features: Floats) -> dict[str, Floats]:
    """Give for each input, at each of these rows, the change in the estimate for a lasting rise of one unit.

    It is a central difference, with all of the input's windows moved together.
    """
    if not len(features):
        return {}
    gains = {}
    for entry in spec.selected:
        step = STEP * (entry.high - entry.low)
        half_step = windows_of(spec, entry.tag) * step / 2
        gains[entry.tag] = (model.estimate(features + half_step) - model.estimate(features - half_step)) / step
    return gains


def measured_gains(spec: Spec, model: Ensemble, features: Floats) -> dict[str, float]:
    """Give the root mean square gain of each tag, with what it does through derived tags.

    A tag behind a derived one is taken to be able to move that one as far as it moves itself, range for range.
    """
    gains = {tag: float(np.sqrt(np.mean(by_row**2))) for tag, by_row in steady_gains(spec, model, features).items()}
    widths = {entry.tag: entry.high - entry.low for entry in spec.inputs}
    derived = {entry.tag: entry.expression for entry in spec.inputs if entry.expression and entry.tag in gains}
    for name in sorted(derived):
        for tag in Expression(derived[name]).tags:
            gains[tag] = gains.get(tag, 0.0) + gains[name] * widths[name] / (widths[tag] or np.inf)
    return gains
