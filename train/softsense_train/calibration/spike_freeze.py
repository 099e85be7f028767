"""A tag's habits: how far it steps between rows, and how long it stays at one value."""

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Floats, Ints
from softsense.sensor.spec import Input
from softsense.sensor.validation.spike_freeze import AT_REST, SAME

STEP_QUANTILE, STEP_MARGIN = 0.9995, 1.5
# Of the range. A shorter step does little harm, and a calm history should not make every load change a spike.
MIN_SPIKE = 0.15
MIN_FROZEN_ROWS, RUN_MARGIN = 6, 3
OUTAGES = 2  # so many long runs may be faults in the history; more are a habit
CHANCE = 1e-7  # of a healthy tag repeating itself for that long
SETPOINT_ROWS = 30  # a tag that spends half its time in runs this long is set, not measured


def with_spike_freeze_limits(entry: Input, times: Ints, values: Floats, period: int) -> Input:
    width, known = entry.high - entry.low, (values >= entry.low) & (values <= entry.high)
    times, values = times[known], values[known]
    steps = np.abs(np.diff(values))
    moves = steps > SAME * width
    if not len(usual := steps[moves & (np.diff(times) == period)]):
        return entry
    spike = max(STEP_MARGIN * float(np.quantile(usual, STEP_QUANTILE)), MIN_SPIKE * width)

    starts = np.flatnonzero(np.append(True, moves))
    runs, levels = np.diff(starts, append=len(values)), values[starts]
    ends = [own for own in (entry.low, entry.high, 0.0) if entry.low <= own <= entry.high]
    near = {own: np.abs(levels - own) <= AT_REST * width for own in ends}
    rests = tuple(own for own in near if runs[near[own]].max(initial=0) >= MIN_FROZEN_ROWS)
    runs = np.sort(runs[~np.logical_or.reduce([np.zeros(len(runs), bool), *(near[own] for own in rests)])])
    if len(runs) <= 10 * OUTAGES or runs[runs >= SETPOINT_ROWS].sum() > runs.sum() / 2:
        return replace(entry, spike=None)  # a setpoint may be moved to anywhere at once, and then left there
    runs = runs[:-OUTAGES]
    by_chance = np.log(CHANCE) / np.log(max(1 - 1 / runs.mean(), 1e-3))
    rows = int(max(MIN_FROZEN_ROWS, by_chance, RUN_MARGIN * runs[-1]))
    return replace(entry, spike=spike, frozen_after=rows * period, rests_at=rests)
