"""The period and phase that a table's stamps follow."""

import numpy as np

from softsense.arrays import Ints
from softsense.errors import InputError
from softsense.times import SECOND

REGULAR_SHARE = 0.9


def is_regular(times: Ints) -> bool:
    """Whether nearly all steps between these distinct stamps are about the same."""
    steps = np.diff(times)
    middle = np.median(steps) if len(steps) else 0
    return not len(steps) or bool(np.mean(np.abs(steps - middle) <= middle / 10) >= REGULAR_SHARE)


def usual_step(times: Ints) -> int:
    """The time between samples, with a logger's jitter rounded away."""
    steps = np.diff(times)
    steps = steps[steps > 0]
    if not len(steps):
        raise InputError("the data has only one time stamp; it needs many")
    lengths, counts = np.unique(steps, return_counts=True)
    if counts.max() >= REGULAR_SHARE * len(steps):
        return int(lengths[counts.argmax()])
    middle = np.sort(steps)[(len(steps) - 1) // 2]
    typical = steps[np.abs(steps - middle) <= middle / 2].mean()
    return round(typical / SECOND) * SECOND if typical > 0.95 * SECOND else int(float(f"{typical:.2g}"))


def phase_of(times: Ints, period: int) -> int:
    """Where rows should end, so that regular data keeps its stamps and jitter never straddles two rows."""
    step = usual_step(times) if times[-1] > times[0] else period
    if step < period and period % step:
        return 0
    cycle = min(step, period)
    offsets, counts = np.unique(times % cycle, return_counts=True)
    if counts.max() >= REGULAR_SHARE * len(times):
        return int(offsets[counts.argmax()])
    return int(offsets[np.diff(offsets, append=offsets[0] + cycle).argmax()])
