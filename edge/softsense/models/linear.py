"""A weighted sum."""

from softsense.arrays import Arrays
from softsense.models import Forward
from softsense.sensor.spec import Settings


def load(settings: Settings, arrays: Arrays) -> Forward:
    """The arrays are `weights` (features,) and a scalar `intercept`."""
    weights = arrays["weights"]
    intercept = float(arrays["intercept"])
    return lambda x: x @ weights + intercept
