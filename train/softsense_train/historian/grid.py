"""The period and the phase that a table's stamps follow. All times are in ms, and stamps are oldest first."""

import numpy as np

from softsense.arrays import Ints
from softsense.errors import InputError
from softsense.times import SECOND

MIN_REGULAR_SHARE = 0.9  # of the steps or stamps must agree; the rest may be gaps and stray samples
MIN_STEP_IN_SECONDS = 0.95 * SECOND  # a longer step is rounded to seconds; jitter can bring 1 s down to this


def is_regular(times: Ints) -> bool:
    """Whether nearly all steps between these distinct stamps are within a tenth of the median step."""
    steps = np.diff(times)
    if not len(steps):
        return True
    median = np.median(steps)
    return bool(np.mean(np.abs(steps - median) <= median / 10) >= MIN_REGULAR_SHARE)


def usual_step(times: Ints) -> int:
    """Give the time between samples, with a logger's jitter rounded away."""
    steps = np.diff(times)
    steps = steps[steps > 0]
    if not len(steps):
        raise InputError("the data has only one time stamp; it needs many")
    lengths, counts = np.unique(steps, return_counts=True)
    if counts.max() >= MIN_REGULAR_SHARE * len(steps):
        return int(lengths[counts.argmax()])
    # Jitter cancels in a mean, but gaps do not. So the mean is only of the steps near the median.
    median = np.sort(steps)[(len(steps) - 1) // 2]
    typical = float(steps[np.abs(steps - median) <= median / 2].mean())
    if typical > MIN_STEP_IN_SECONDS:
        return round(typical / SECOND) * SECOND
    return int(float(f"{typical:.2g}"))


def phase_of(times: Ints, period: int) -> int:
    """Give how long after a multiple of `period` the rows should end.

    Regular data keeps its stamps. With jitter, rows end where the widest stretch without stamps begins, so that the
    jitter never moves a sample from one row to the next.
    """
    step = usual_step(times) if times[-1] > times[0] else period
    if step < period and period % step:
        return 0
    cycle = min(step, period)
    offsets, counts = np.unique(times % cycle, return_counts=True)
    if counts.max() >= MIN_REGULAR_SHARE * len(times):
        return int(offsets[counts.argmax()])
    gap_after = np.diff(offsets, append=offsets[0] + cycle)
    return int(offsets[gap_after.argmax()])
