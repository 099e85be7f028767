"""A weighted sum of Gaussian bumps around rows that were kept from training."""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models import Forward
from softsense.sensor.spec import Settings


def gaussian_kernel(x: Floats, centres: Floats, gamma: float) -> Floats:
    """Give exp(-gamma |x - centre|^2) as (rows, centres). The square is multiplied out, which is far quicker."""
    exponent: Floats = 2 * gamma * x @ centres.T
    exponent -= gamma * np.einsum("ij,ij->i", x, x)[:, None]
    exponent -= gamma * np.einsum("ij,ij->i", centres, centres)
    return np.exp(exponent, out=exponent)


def load(settings: Settings, arrays: Arrays) -> Forward:
    """The arrays are `centres` (centres, features), `weights` (centres,), and scalars `gamma` and `intercept`."""
    centres = arrays["centres"]
    weights = arrays["weights"]
    gamma = float(arrays["gamma"])
    intercept = float(arrays["intercept"])
    return lambda x: gaussian_kernel(x, centres, gamma) @ weights + intercept
