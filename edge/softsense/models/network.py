"""A network with one hidden layer and a linear output."""

from collections.abc import Callable

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models import Forward
from softsense.sensor.spec import Settings

ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    # The logistic sigmoid, stretched and centred: tanh(z) = 2 sigmoid(2z) - 1. It cannot overflow.
    "sigmoid": np.tanh,
    "gaussian": lambda z: np.exp(-z * z),
}


def load(settings: Settings, arrays: Arrays) -> Forward:
    """Arrays: `weights` (features, hidden), `biases` (hidden,), `output` (hidden,), a scalar `intercept`, and
    `direct` (features,), a linear path past the hidden layer. With a scalar `floor`, all that is the square root of
    the estimate's height above it.
    """
    activation = ACTIVATIONS[str(settings["activation"])]
    weights, biases, output = arrays["weights"], arrays["biases"], arrays["output"]
    direct, intercept = arrays["direct"], float(arrays["intercept"])

    def forward(x: Floats) -> Floats:
        found: Floats = activation(x @ weights + biases) @ output + x @ direct + intercept
        return np.maximum(found, 0) ** 2 + arrays["floor"] if "floor" in arrays else found

    return forward
