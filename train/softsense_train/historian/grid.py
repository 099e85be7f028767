"""The period and the phase that a table's stamps follow. All times are in ms, and stamps are oldest first."""

import numpy as np

from softsense.arrays import Ints
from softsense.errors import InputError
from softsense.times import DAY, HOUR, MINUTE, SECOND

MIN_REGULAR_SHARE = 0.9  # of the steps or stamps must agree; the rest may be gaps and stray samples
MAX_MERGED_SHARE = 0.02  # of the samples may come so soon after another that they share its row
MAX_ROWS_A_SAMPLE = 5  # A sensor bridges no longer gaps, so a burst of quick samples must not shorten the period more.
ROUND_TOLERANCE = 0.03  # A clock's jitter and drift move the mean step by less than this share.
ROUND_STEPS = (
    *(100, 200, 500),
    *(seconds * SECOND for seconds in (1, 2, 5, 10, 15, 30)),
    *(minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * HOUR for hours in (1, 2, 4, 8, 12)),
    *(days * DAY for days in (1, 2, 7)),
)
# A logger may also be set to one of these.
LOGGING_PERIODS = (
    *ROUND_STEPS,
    250,
    *(count * unit for count in (3, 4, 6, 12, 20) for unit in (SECOND, MINUTE)),
    *(45 * SECOND, 90 * SECOND, 3 * HOUR, 6 * HOUR),
)


def is_regular(times: Ints) -> bool:
    """Whether nearly all steps between these distinct stamps are within a tenth of the median step."""
    steps = np.diff(times)
    if not len(steps):
        return True
    median = np.median(steps)
    return bool(np.mean(np.abs(steps - median) <= median / 10) >= MIN_REGULAR_SHARE)


def usual_step(times: Ints) -> int:
    """Give the period of rows for these stamps. A logger's jitter is rounded away.

    Irregular stamps get a round period that is short enough to keep their samples apart.
    """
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
    nearest_round = min(LOGGING_PERIODS, key=lambda step: abs(step - typical))
    is_round = abs(nearest_round - typical) <= ROUND_TOLERANCE * typical
    if is_round and np.mean(steps <= typical / 2) <= MAX_MERGED_SHARE:
        return nearest_round
    shortest_usual = float(np.quantile(steps, MAX_MERGED_SHARE, method="higher"))
    if typical < ROUND_STEPS[0]:
        return int(float(f"{typical:.2g}"))
    return longest_round_step((1 + ROUND_TOLERANCE) * max(shortest_usual, median / MAX_ROWS_A_SAMPLE))


def longest_round_step(limit: float) -> int:
    return max((step for step in ROUND_STEPS if step <= limit), default=ROUND_STEPS[0])


def median_step(times: Ints) -> int:
    """Give how long one usually waits for the next sample. For irregular stamps, that is longer than their period."""
    return max(usual_step(times), int(np.median(np.diff(times))))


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
