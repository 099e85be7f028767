"""A gateway's recording is laid over the historian's rows, though neither the clocks nor the names can be trusted.

Cross-correlation gives a few likely offsets between the clocks, and a fine search around each picks the best. Both
compare the tags' changes rather than their values, because slow trends look alike at many offsets. Times are in ms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import fftconvolve

from softsense.arrays import Floats, Ints
from softsense.errors import InputError
from softsense.times import HOUR, format_duration
from softsense_train.historian.grid import usual_step
from softsense_train.historian.table import Table

MAX_CLOCK_OFFSET = 27 * HOUR  # covers the difference between any two time zones
MIN_PAIRED_ROWS = 10  # fewer can match by chance
MAX_PROBES = 12  # only so many recorded tags are used to find the offset, which bounds the work
COARSE_OFFSETS = 5  # the best of the cross-correlation; the very best may be a chance match
MAX_FINE_STEPS = 20  # in one period, around each coarse offset
MIN_STEPS_TO_AVERAGE = 1.5  # a row that spans no more of the recording's steps than this has nothing to average
LIKENESS_DIGITS = 6  # offsets that differ only by rounding error tie, and then the smallest wins
NEGLIGIBLE_SHARE = 1e-9  # of a tag's size; movement under this is rounding error, and must not be scaled up
TINY = 1e-300  # keeps a tag that is all zeros from dividing by zero


@dataclass(frozen=True)
class Alignment:
    """The rows of the two tables that go together."""

    offset: int  # how far the recording's stamps are ahead of the historian's
    period: int  # of the rows
    recorded: Floats  # (rows, the recording's tags)
    historian: Floats  # (rows, the historian's tags)


class _Pairing(NamedTuple):
    """One way to read the recording at the historian's rows."""

    offset: int
    width: int  # how long a span before each row is averaged; 0 for a snapshot


def align(recording: Table, history: Table) -> Alignment:
    """Find the clocks' offset at which the tags move most alike, and pair the rows at that offset."""
    period = max(history.resolution or usual_step(history.times), usual_step(recording.times))
    if recording.times[-1] - recording.times[0] < MIN_PAIRED_ROWS * period:
        min_length = format_duration(MIN_PAIRED_ROWS * period)
        raise InputError(f"{recording.name} is too short; record for at least {min_length}.")
    reach = [recording.times[0] - MAX_CLOCK_OFFSET, recording.times[-1] + MAX_CLOCK_OFFSET]
    first, stop = history.times.searchsorted(reach)
    history = history[first:stop]
    _check_covered(len(history.times), recording, history)

    probes = _liveliest_columns(recording.values)
    pairings = _likely_pairings(recording, history, probes, period)
    best = max(pairings, key=lambda pairing: _likeness(*_paired_rows(recording, history, probes, pairing)))
    recorded, historian = _paired_rows(recording, history, range(len(recording.tags)), best)
    _check_covered(len(recorded), recording, history)
    return Alignment(offset=best.offset, period=period, recorded=recorded, historian=historian)


def _check_covered(rows: int, recording: Table, history: Table) -> None:
    if rows < MIN_PAIRED_ROWS:
        raise InputError(f"{history.name} does not cover the time of {recording.name}; export that day.")


def _liveliest_columns(values: Floats) -> Ints:
    """Pick the probes: the columns that have the most different values."""
    distinct_values = [len(np.unique(column[np.isfinite(column)])) for column in values.T]
    return np.argsort(distinct_values, kind="stable")[::-1][:MAX_PROBES]


def _likely_pairings(recording: Table, history: Table, probes: Ints, period: int) -> list[_Pairing]:
    """List the offsets within a period of each coarse one, smallest first."""
    step = max(usual_step(recording.times), period // MAX_FINE_STEPS)
    fine_offsets = range(-(period // step) * step, period + 1, step)
    offsets = {coarse + fine for coarse in _coarse_offsets(recording, history, probes, period) for fine in fine_offsets}
    # A historian's row may be a snapshot at its end, or the mean of its period.
    widths = [0, period] if period > MIN_STEPS_TO_AVERAGE * step else [0]
    return [_Pairing(offset, width) for offset in sorted(offsets, key=abs) for width in widths]


def _coarse_offsets(recording: Table, history: Table, probes: Ints, period: int) -> list[int]:
    """Give the best offsets, to the nearest period, by normalised cross-correlation.

    Each probe's changes slide along those of every tag. Names prove nothing yet, as all of them may be wrong.
    """
    recorded_rows = int(recording.times[-1] - recording.times[0]) // period
    recording_grid = recording.times[0] + np.arange(1, recorded_rows + 1) * period
    history_grid = np.arange(history.times[0], history.times[-1] + 1, period)
    probe_changes = np.nan_to_num(np.diff(_resample(recording, probes, recording_grid, width=period), axis=0))
    history_changes = np.nan_to_num(np.diff(_resample(history, range(len(history.tags)), history_grid), axis=0))

    squares = history_changes**2
    window = np.ones((len(probe_changes), 1))
    energy = np.maximum(fftconvolve(squares, window, axes=0), NEGLIGIBLE_SHARE * squares.sum(axis=0) + TINY)
    scores = np.zeros(len(energy))
    for probe in probe_changes.T[np.linalg.norm(probe_changes, axis=0) > 0]:
        products = fftconvolve(history_changes, probe[::-1, None] / np.linalg.norm(probe), axes=0)
        scores += (products**2 / energy).max(axis=1) ** 2  # the best correlation to the fourth, as in `_likeness`
    lags = scores.argsort()[::-1][:COARSE_OFFSETS] - (len(probe_changes) - 1)
    return [int(recording_grid[0] - history_grid[0] - lag * period) for lag in lags]


def _paired_rows(
    recording: Table, history: Table, columns: Sequence[int] | Ints, pairing: _Pairing
) -> tuple[Floats, Floats]:
    """Give the recording's (rows, columns) and the historian's (rows, tags), for the rows that the recording covers."""
    offset, width = pairing
    covered = [recording.times[0] + width - offset, recording.times[-1] - offset + 1]
    first, stop = history.times.searchsorted(covered)
    return _resample(recording, columns, history.times[first:stop] + offset, width), history.values[first:stop]


def _resample(table: Table, columns: Sequence[int] | Ints, times: Ints, width: int = 0) -> Floats:
    """Give (times, columns) means over the `width` before each time. Where that holds no sample, interpolate."""
    resampled = np.full((len(times), len(columns)), np.nan)
    for place, column in enumerate(columns):
        known = np.isfinite(table.values[:, column])
        if not known.any():
            continue
        stamps = table.times[known]
        values = table.values[known, column]
        resampled[:, place] = np.interp(times, stamps, values)
        if width:
            sums = np.append(0, values.cumsum())
            first, stop = stamps.searchsorted([times - width, times], "right")
            np.divide(sums[stop] - sums[first], stop - first, out=resampled[:, place], where=stop > first)
    return resampled


def _likeness(recorded: Floats, historian: Floats) -> float:
    """Score paired rows by how well each recorded tag's changes follow those of some tag of the historian's."""
    if len(recorded) < MIN_PAIRED_ROWS:
        return -1.0
    best = np.abs(correlations(np.diff(recorded, axis=0), np.diff(historian, axis=0))).max(axis=1)
    # The fourth power lets a close match outweigh many loose ones. A short overlap counts less, as it may be chance.
    return round(float((best**4).sum() * (1 - 1 / np.sqrt(len(recorded)))), LIKENESS_DIGITS)


def correlations(left: Floats, right: Floats) -> Floats:
    """Give Pearson's r for (left columns, right columns) over the same rows. A missing value counts as the mean."""
    return _unit_columns(left).T @ _unit_columns(right)


def _unit_columns(values: Floats) -> Floats:
    """Centre each column and scale it to a length of one. A constant column stays near zero."""
    known = np.isfinite(values)
    means = np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1)
    centred = np.where(known, values - means, 0)
    min_lengths = NEGLIGIBLE_SHARE * np.abs(np.nan_to_num(values)).sum(axis=0) + TINY
    scaled: Floats = centred / np.maximum(np.linalg.norm(centred, axis=0), min_lengths)
    return scaled
