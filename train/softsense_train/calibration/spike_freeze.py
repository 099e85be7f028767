"""Learning the limits of a tag against its own past: how far it steps, and how long it stays still or absent."""

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Bools, Floats, Ints
from softsense.sensor.spec import Input, QuietRanges
from softsense.sensor.validation.flicker import QUIET_ROWS, rolling_ranges
from softsense.sensor.validation.recent_values import SAME
from softsense.sensor.validation.spike_freeze import AT_REST, rows_by_chance

STEP_QUANTILE = 0.9995  # The few steps beyond this may be spikes in the history itself.
STEP_MARGIN = 1.5  # A healthy plant will now and then step a little further than it did in training.
MIN_SPIKE = 0.15  # of the range; a shorter step does little harm, and a calm history must not make load changes spikes
MIN_FROZEN_ROWS = 6  # A few equal rows are common, even from a noisy instrument.
RUN_MARGIN = 3  # times the longest usual run
OUTAGES = 2  # This many long runs may be faults in the history. More are a habit.
MIN_RUNS = 10 * OUTAGES  # With no more runs than this, the tag is a switch or a setpoint.
FALSE_FREEZE_CHANCE = 1e-7  # of a healthy tag repeating itself for as long as its limit
SETPOINT_ROWS = 30  # A tag that spends half its time in runs this long is set, not measured.
RESOLUTION_QUANTILE = 0.05
LONGEST_STEP_MARGIN = 1.4  # A step stands until someone answers it, so chance must hardly ever pass this.
QUIET_QUANTILE = 0.005  # The few stretches that are quieter than this may be faults in the history itself.
QUIET_MARGIN = 0.4  # A healthy plant will now and then be calmer than it was in training.
MIN_QUIET_STRETCHES = 4  # A shorter history does not show how calm the plant can be.
GAP_QUANTILE = 0.98  # A gap after one value in fifty is a habit of the logging, not a fault.
MAX_USUAL_GAP_ROWS = 10  # A sensor would have given the tag up long before.


def with_own_limits(entry: Input, times: Ints, values: Floats, period: int) -> Input:
    """Give the input with the limits that its (rows,) history shows. A run is a stretch of rows at one value."""
    width = entry.high - entry.low
    entry = replace(entry, usual_gap=_usual_gap(times[np.isfinite(values)], period))
    in_range = (values >= entry.low) & (values <= entry.high)
    times = times[in_range]
    values = values[in_range]
    steps = np.abs(np.diff(values))
    moves = steps > SAME * width
    is_next = np.diff(times) <= period + entry.usual_gap
    usual_steps = steps[moves & is_next]
    if not len(usual_steps):
        return entry

    run_starts = np.flatnonzero(np.append(True, moves))
    rests_at, runs = _separate_rests(entry, np.diff(run_starts, append=len(values)), values[run_starts])
    if len(runs) <= MIN_RUNS or runs[runs >= SETPOINT_ROWS].sum() > runs.sum() / 2:
        return entry  # A setpoint may be moved to anywhere at once, and then left there.
    spike = max(STEP_MARGIN * float(np.quantile(usual_steps, STEP_QUANTILE)), MIN_SPIKE * width)
    return replace(
        entry,
        spike=spike,
        frozen_after=_frozen_rows(runs) * period,
        rests_at=rests_at,
        resolution=float(np.quantile(usual_steps, RESOLUTION_QUANTILE)),
        longest_steps=_longest_steps(values, is_next, spike),
        quiet_ranges=quiet_ranges(values),
    )


def quiet_ranges(values: Floats) -> QuietRanges:
    """Give, for each length that the flicker check tests, a range well below any that these values stayed in."""
    if len(values) < MIN_QUIET_STRETCHES * QUIET_ROWS[-1]:
        return ()
    return tuple(
        QUIET_MARGIN * float(np.quantile(ranges, QUIET_QUANTILE)) for ranges in rolling_ranges(values[:, None])
    )


def _usual_gap(times: Ints, period: int) -> int:
    """Give how long the tag often goes without a value, such as one that is logged every other row."""
    if len(times) < 2:
        return 0
    return min(int(np.quantile(np.diff(times), GAP_QUANTILE, method="lower")) - period, MAX_USUAL_GAP_ROWS * period)


def _longest_steps(values: Floats, is_next: Bools, spike: float) -> tuple[float, float]:
    """Give limits just beyond the longest changes over one row and over two. A lone spike is no step."""
    before = values[:-2]
    middle = values[1:-1]
    after = values[2:]
    is_spike = (np.abs(middle - before) > spike) & (np.abs(middle - after) > spike) & (np.abs(after - before) <= spike)
    steady = np.where(np.concatenate(([False], is_spike, [False])), np.nan, values)
    one_row = np.abs(np.diff(steady))[is_next]
    two_rows = np.abs(steady[2:] - steady[:-2])[is_next[1:] & is_next[:-1]]
    return (
        LONGEST_STEP_MARGIN * float(np.nanmax(one_row, initial=0)),
        LONGEST_STEP_MARGIN * float(np.nanmax(two_rows, initial=spike)),
    )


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
    by_chance = rows_by_chance(repeat_chance, FALSE_FREEZE_CHANCE)
    return int(max(MIN_FROZEN_ROWS, by_chance, RUN_MARGIN * usual_runs[-1]))
