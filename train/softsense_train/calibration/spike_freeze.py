"""Learning a tag's spike and freeze limits: how far it steps between rows, and how long it stays at one value."""

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Floats, Ints
from softsense.sensor.spec import Input
from softsense.sensor.validation.spike_freeze import AT_REST, SAME

STEP_QUANTILE = 0.9995  # The few steps beyond this may be spikes in the history itself.
STEP_MARGIN = 1.5  # A healthy plant will now and then step a little further than it did in training.
MIN_SPIKE = 0.15  # of the range; a shorter step does little harm, and a calm history must not make load changes spikes
MIN_FROZEN_ROWS = 6  # A few equal rows are common, even from a noisy instrument.
RUN_MARGIN = 3  # times the longest usual run
OUTAGES = 2  # This many long runs may be faults in the history. More are a habit.
MIN_RUNS = 10 * OUTAGES  # With no more runs than this, the tag is a switch or a setpoint.
FALSE_FREEZE_CHANCE = 1e-7  # of a healthy tag repeating itself for as long as its limit
SETPOINT_ROWS = 30  # A tag that spends half its time in runs this long is set, not measured.


def with_spike_freeze_limits(entry: Input, times: Ints, values: Floats, period: int) -> Input:
    """Give the input with the limits that its (rows,) history shows. A run is a stretch of rows at one value."""
    width = entry.high - entry.low
    in_range = (values >= entry.low) & (values <= entry.high)
    values = values[in_range]
    steps = np.abs(np.diff(values))
    moves = steps > SAME * width
    usual_steps = steps[moves & (np.diff(times[in_range]) == period)]
    if not len(usual_steps):
        return entry

    run_starts = np.flatnonzero(np.append(True, moves))
    rests_at, runs = _separate_rests(entry, np.diff(run_starts, append=len(values)), values[run_starts])
    if len(runs) <= MIN_RUNS or runs[runs >= SETPOINT_ROWS].sum() > runs.sum() / 2:
        return replace(entry, spike=None)  # A setpoint may be moved to anywhere at once, and then left there.
    spike = max(STEP_MARGIN * float(np.quantile(usual_steps, STEP_QUANTILE)), MIN_SPIKE * width)
    return replace(entry, spike=spike, frozen_after=_frozen_rows(runs) * period, rests_at=rests_at)


def _separate_rests(entry: Input, runs: Ints, levels: Floats) -> tuple[tuple[float, ...], Ints]:
    """Give the values at which the tag may rest, and the lengths of its runs elsewhere.

    It may rest at zero or at an end of its range, like a closed valve, if it did so in the history.
    """
    rests_at = []
    is_rest = np.zeros(len(runs), bool)
    for value in dict.fromkeys((entry.low, entry.high, 0.0)):
        is_near = np.abs(levels - value) <= AT_REST * (entry.high - entry.low)
        if entry.low <= value <= entry.high and runs[is_near].max(initial=0) >= MIN_FROZEN_ROWS:
            rests_at.append(value)
            is_rest |= is_near
    return tuple(rests_at), runs[~is_rest]


def _frozen_rows(runs: Ints) -> int:
    """Give a run length that the healthy tag will hardly ever reach, taking its runs to be geometric."""
    usual_runs = np.sort(runs)[:-OUTAGES]
    repeat_chance = max(1 - 1 / usual_runs.mean(), 1e-3)
    by_chance = np.log(FALSE_FREEZE_CHANCE) / np.log(repeat_chance)
    return int(max(MIN_FROZEN_ROWS, by_chance, RUN_MARGIN * usual_runs[-1]))
