"""A user's scikit-learn estimator, which training has written down as one of the other forms of model."""

from softsense.arrays import Arrays
from softsense.models import Forward, kernel, linear, network, trees
from softsense.sensor.spec import Settings


def load(settings: Settings, arrays: Arrays) -> Forward:
    """The names of the arrays show which form it has."""
    if "leaves" in arrays:
        return trees.load(settings, arrays)
    if "centres" in arrays:
        return kernel.load(settings, arrays)
    if "biases" in arrays:
        return network.load({"activation": "sigmoid"}, arrays)
    return linear.load(settings, arrays)
