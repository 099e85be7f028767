"""Known samples and their estimates, replayed at every load to show that this machine computes the same."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError
from softsense.sensor.row_pipeline import Model
from softsense.sensor.sensor import Sensor
from softsense.sensor.spec import Spec

SETTLED_ROWS = 8  # beyond the look-back, so that some estimates rest on no assumed past
# Of the target's spread. Processors differ in the last digits; a broken library differs in the first.
# A member that computes in less than double precision states its own, as the setting `tolerance`.
TOLERANCE = 1e-6


def make_vectors(spec: Spec, model: Model, typical: Mapping[str, float]) -> Arrays:
    """Make up samples that wander around `typical` values of the tags, so no plant data travels in the file."""
    measured = [entry for entry in spec.used if entry.expression is None]
    middle = np.array([typical.get(entry.tag, (entry.low + entry.high) / 2) for entry in measured])
    rows = np.arange(spec.look_back // spec.grid.period + SETTLED_ROWS)[:, None]
    # Each tag is a small sine wave in a phase of its own.
    waves = np.sin(rows * 0.4 + np.arange(len(measured)) * 2.4)
    samples = middle + waves * [entry.high - entry.low for entry in measured] / 20
    return {"samples": samples, "estimates": _replay(spec, model, samples)}


def check_vectors(spec: Spec, model: Model, vectors: Arrays, spread: float) -> None:
    """Raise `InputError` unless the samples give their estimates. `spread` is the target's standard deviation."""
    expected = vectors["estimates"]
    estimates = _replay(spec, model, vectors["samples"])
    tolerance = max(float(member.settings.get("tolerance", TOLERANCE)) for member in spec.members)
    agree = estimates.shape == expected.shape and np.allclose(
        estimates, expected, rtol=0, atol=tolerance * spread, equal_nan=True
    )
    if not agree or np.isnan(estimates).all():
        raise InputError(
            "it failed its self-test: known inputs do not give their known estimates on this machine. "
            "Reinstall softsense and numpy, or train the model again"
        )


def _replay(spec: Spec, model: Model, samples: Floats) -> Floats:
    """Made-up samples do not behave as the plant's do, so the checks that training learned are switched off."""
    inputs = tuple(replace(entry, spike=None, frozen_after=0) for entry in spec.used)
    unchecked = replace(spec, inputs=inputs, relations=(), running_when=None, history=None, modes=(), forecast=None)
    sensor = Sensor(unchecked, model)
    return sensor.replay(np.arange(len(samples)) * spec.grid.period, samples).raw
