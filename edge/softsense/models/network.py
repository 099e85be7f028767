"""A network with one hidden layer and a linear output."""

from collections.abc import Callable, Sequence

import numpy as np

from softsense.arrays import Arrays, Floats, Ints
from softsense.models import Forward
from softsense.sensor.spec import Settings

MAX_EXPONENT = 700.0  # A larger one would overflow.


def tanh(z: Floats) -> Floats:
    """Give tanh(z) = 1 - 2 / (1 + exp(2 z)). On most processors this takes half the time of numpy's own."""
    result = z + z
    np.minimum(result, MAX_EXPONENT, out=result)
    np.exp(result, out=result)
    result += 1
    np.divide(-2, result, out=result)
    result += 1
    return result


ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    # The logistic sigmoid, stretched and centred: tanh(z) = 2 sigmoid(2z) - 1.
    "sigmoid": tanh,
    "gaussian": lambda z: np.exp(-z * z),
}


def load(settings: Settings, arrays: Arrays) -> Forward:
    """Give the forward pass `activation(x W + b) output + x direct + intercept`.

    The arrays are `weights` (features, hidden), `biases` (hidden,), `output` (hidden,), a scalar `intercept`, and
    `direct` (features,), a linear path past the hidden layer. With a scalar `floor`, the network learned the square
    root of the estimate's height above that floor.
    """
    activation = ACTIVATIONS[str(settings["activation"])]
    weights = arrays["weights"]
    biases = arrays["biases"]
    output = arrays["output"]
    direct = arrays["direct"]
    intercept = arrays["intercept"]
    floor = arrays.get("floor", np.array(np.nan))
    is_rooted = ~np.isnan(floor)
    any_rooted = bool(is_rooted.any())

    def forward(x: Floats) -> Floats:
        hidden = x.dot(weights)
        hidden += biases
        y: Floats = activation(hidden).dot(output) + x.dot(direct) + intercept
        return np.where(is_rooted, np.maximum(y, 0) ** 2 + floor, y) if any_rooted else y

    return forward


def side_by_side(networks: Sequence[tuple[Ints, Arrays]], features: int) -> Arrays:
    """Join several networks into one with an output for each. Each comes with the columns of its features."""
    edges = np.cumsum([0, *(len(arrays["biases"]) for _, arrays in networks)])
    weights = np.zeros((features, edges[-1]))
    output = np.zeros((edges[-1], len(networks)))
    direct = np.zeros((features, len(networks)))
    for number, (columns, arrays) in enumerate(networks):
        units = slice(edges[number], edges[number + 1])
        np.add.at(weights[:, units], columns, arrays["weights"].reshape(len(columns), len(arrays["biases"])))
        np.add.at(direct[:, number], columns, arrays["direct"].reshape(len(columns)))
        output[units, number] = arrays["output"]
    joined = {"weights": weights, "output": output, "direct": direct}
    for name in ("biases", "intercept", "floor"):
        joined[name] = np.hstack([arrays.get(name, np.nan) for _, arrays in networks])
    return joined
