"""How the estimate answers a change of its inputs: over time, and over an input's range."""

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.models.ensemble import Ensemble
from softsense.sensor.spec import Input, Spec

MAX_RESPONSE_POINTS = 60
CURVE_POINTS = 15


def step_response(spec: Spec, model: Ensemble, before: Floats, after: Floats) -> tuple[Ints, Floats]:
    """Give times since a lasting change, and the mean change of the estimate by then.

    `before` and `after` are the same (rows, spec.features) without the change and with it. Each window takes on its
    new value as far as the change has filled it.
    """
    period = spec.grid.period
    delays = np.array([feature.delay for feature in spec.features])
    widths = np.array([feature.width for feature in spec.features])
    moves = (after != before).any(axis=0)
    last_row = int(np.max(delays + widths, where=moves, initial=period)) // period - 1
    times = period * np.unique(np.linspace(0, last_row, MAX_RESPONSE_POINTS).round().astype(np.int64))
    start = model.estimate(before).mean()
    changes = []
    for time in times.tolist():
        filled = np.clip((time + period - delays) / widths, 0, 1)
        changes.append(model.estimate(before + filled * (after - before)).mean() - start)
    return times + spec.horizon, np.array(changes)


def response_curve(spec: Spec, model: Ensemble, features: Floats, entry: Input) -> tuple[Floats, Floats]:
    """Give levels over an input's trained range, and the mean estimate with it held at each (partial dependence)."""
    levels = np.linspace(entry.low, entry.high, CURVE_POINTS)
    estimates = [model.estimate(np.where(windows_of(spec, entry.tag), level, features)).mean() for level in levels]
    return levels, np.array(estimates)


def windows_of(spec: Spec, tag: str) -> Floats:
    """Give 1 for each of the spec's features that is a window of the tag, and 0 for the others."""
    return np.array([feature.tag == tag for feature in spec.features], float)
