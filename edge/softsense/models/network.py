"""A network with one hidden layer and a linear output."""

from collections.abc import Callable, Sequence

import numpy as np

from softsense.arrays import Arrays, Floats, Ints
from softsense.models import Forward
from softsense.sensor.spec import Settings

_ARRAYS = ("weights", "biases", "output", "direct", "intercept")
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
    weights, biases, output, direct, intercept = (arrays[name] for name in _ARRAYS)
    floor = arrays.get("floor", np.array(np.nan))
    rooted, any_rooted = ~np.isnan(floor), not np.isnan(floor).all()

    def forward(x: Floats) -> Floats:
        hidden = x.dot(weights)
        hidden += biases
        found: Floats = activation(hidden).dot(output) + x.dot(direct) + intercept
        return np.where(rooted, np.maximum(found, 0) ** 2 + floor, found) if any_rooted else found

    return forward


def side_by_side(networks: Sequence[tuple[Ints, Arrays]], features: int) -> Arrays:
    """Several as one with a column for each, at hardly the cost of one. Each comes with its features' places."""
    edges = np.cumsum([0, *(len(arrays["biases"]) for _, arrays in networks)])
    weights, output, direct = (
        np.zeros((features, edges[-1])),
        np.zeros((edges[-1], len(networks))),
        np.zeros((features, len(networks))),
    )
    for i, (places, arrays) in enumerate(networks):
        units = slice(edges[i], edges[i + 1])
        np.add.at(weights[:, units], places, arrays["weights"].reshape(len(places), len(arrays["biases"])))
        np.add.at(direct[:, i], places, arrays["direct"].reshape(len(places)))
        output[units, i] = arrays["output"]
    joined = {
        name: np.hstack([arrays.get(name, np.nan) for _, arrays in networks])
        for name in ("biases", "intercept", "floor")
    }
    return {"weights": weights, "output": output, "direct": direct, **joined}
