"""Known samples and their estimates, replayed at every load to show that this machine computes the same."""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError
from softsense.sensor.core import Model, Sensor
from softsense.sensor.spec import Spec

SETTLED_ROWS = 8
# Of the target's spread. Processors differ in the last digits; a broken library differs in the first.
# A member that computes in less than double precision states its own, as the setting `tolerance`.
TOLERANCE = 1e-6


def make_vectors(spec: Spec, model: Model, typical: Floats | None) -> Arrays:
    """Make up samples that wander around `typical` values of the tags, so no plant data travels in the file."""
    low, high = np.array([(entry.low, entry.high) for entry in spec.inputs if entry.expression is None]).T
    rows = np.arange(spec.look_back // spec.grid.period + SETTLED_ROWS)[:, None]
    waves = np.sin(rows * 0.4 + np.arange(len(low)) * 2.4)
    samples = ((low + high) / 2 if typical is None else typical) + waves * (high - low) / 20
    samples[:, [spec.tags.index(tag) for tag in spec.guards]] = np.nan
    return {"samples": samples, "estimates": _replay(spec, model, samples)}


def check_vectors(spec: Spec, model: Model, vectors: Arrays, spread: float) -> None:
    expected, found = vectors["estimates"], _replay(spec, model, vectors["samples"])
    tolerance = max(float(member.settings.get("tolerance", TOLERANCE)) for member in spec.members)
    agree = found.shape == expected.shape and np.allclose(found, expected, 0, tolerance * spread, equal_nan=True)
    if not agree or np.isnan(found).all():
        raise InputError(
            "it failed its self-test: known inputs do not give their known estimates on this machine. "
            "Reinstall softsense and numpy, or train the model again"
        )


def _replay(spec: Spec, model: Model, samples: Floats) -> Floats:
    return Sensor(spec, model).replay(np.arange(len(samples)) * spec.grid.period, samples).raw
