"""A flaw in an input counts by what it can do to the estimate."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.sensor.spec import Input

# Of the half interval. An estimate that is off by this much still holds 83% of the true values in its interval, and
# is two half intervals off less than once in 500 rows.
HARMLESS_SHARE = 0.5
SPIKE_STEPS = 5.0  # A tag's spike limit is at least about this many standard deviations of its steps.


def harmless_errors(inputs: Sequence[Input], half_interval: float) -> Floats:
    """Give for each input the largest error, in its own units, that cannot move the estimate by enough to matter.

    It is 0 where the model file gives no gain, so that nothing is excused on a guess.
    """
    return np.array([HARMLESS_SHARE * half_interval / entry.gain if entry.gain else 0.0 for entry in inputs])


def harmless_gap_rows(inputs: Sequence[Input], half_interval: float) -> Ints:
    """Give for each input the rows over which holding its last value does no harm.

    A tag wanders from a held value by the root of the rows, as a random walk does.
    """
    usual_steps = np.array([(entry.spike or np.inf) / SPIKE_STEPS for entry in inputs])
    rows: Ints = np.minimum((harmless_errors(inputs, half_interval) / usual_steps) ** 2, 2**31).astype(np.int64)
    return rows
