"""The exponentially weighted mean (Roberts, 1959), as of each of a block of rows.

One row's figure is mostly noise. Its mean shows a far smaller shift, such as the slow drift of a transmitter.
"""

import math
from functools import cache

import numpy as np

from softsense.arrays import Floats

HALF_LIFE_ROWS = 100  # Longer would show a smaller shift, but later.
USUAL_DECAY = 0.5 ** (1 / HALF_LIFE_ROWS)
MIN_POWER = 1e-3  # A piece of rows ends where the decay's powers reach this, so that few digits are lost.


def smoothed(before: Floats, values: Floats, decay: float = USUAL_DECAY) -> Floats:
    """Give the weighted mean as of each row of (rows, columns) values, going on from the (columns,) means `before`.

    The recursion m = decay m + (1 - decay) x is summed in closed form, since numpy has no recursive filter.
    """
    powers, weights = _powers_and_weights(decay)
    means = np.empty(values.shape)
    for start in range(0, len(values), len(powers)):
        piece = means[start : start + len(powers)]
        rows = len(piece)
        np.add.accumulate(values[start : start + rows] * weights[:rows], out=piece)
        piece += before
        piece *= powers[:rows]
        before = piece[-1]
    return means


@cache
def _powers_and_weights(decay: float) -> tuple[Floats, Floats]:
    rows = math.ceil(math.log(MIN_POWER) / math.log(decay))
    powers: Floats = np.power(decay, np.arange(1, rows + 1))[:, None]
    return powers, (1 - decay) / powers
