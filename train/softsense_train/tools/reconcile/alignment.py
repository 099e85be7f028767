"""Laying a gateway's recording over the historian's rows, when neither the clocks nor the names can be trusted."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import fftconvolve

from softsense.arrays import Floats, Ints
from softsense.errors import InputError
from softsense.times import HOUR, format_duration
from softsense_train.historian.grid import usual_step
from softsense_train.historian.table import Table

FURTHEST = 27 * HOUR  # between any two time zones
MIN_ROWS = 10
PROBES, CANDIDATES, FINE_STEPS = 12, 5, 20


def align(recording: Table, history: Table) -> tuple[int, int, Floats, Floats]:
    """How far the recording's stamps are ahead; the rows' period; and the (rows, tags) of each that go together."""
    period = max(history.resolution or usual_step(history.times), usual_step(recording.times))
    if (length := int(recording.times[-1] - recording.times[0])) < MIN_ROWS * period:
        raise InputError(f"{recording.name} is too short; record for at least {format_duration(MIN_ROWS * period)}.")
    first, last = history.times.searchsorted([recording.times[0] - FURTHEST, recording.times[-1] + FURTHEST])
    uncovered = InputError(f"{history.name} does not cover the time of {recording.name}; export that day.")
    if len((history := history[first:last]).times) < MIN_ROWS:
        raise uncovered
    step = max(usual_step(recording.times), period // FINE_STEPS)
    offsets = {
        coarse + fine
        for coarse in _likely_offsets(recording, history, period, length)
        for fine in range(-(period // step) * step, period + 1, step)
    }
    # A historian's row may be the mean of its period or a snapshot at its end.
    ways = [(offset, width) for offset in sorted(offsets, key=abs) for width in {0, period * (period > 1.5 * step)}]
    probes = _probes(recording.values)
    offset, width = max(ways, key=lambda way: _likeness(*_paired(recording, history, probes, *way)))
    ours, theirs = _paired(recording, history, range(len(recording.tags)), offset, width)
    if len(ours) < MIN_ROWS:
        raise uncovered
    return offset, period, ours, theirs


def _probes(values: Floats) -> Ints:
    """The tags with the most different values."""
    levels = [len(np.unique(own[np.isfinite(own)])) for own in values.T]
    return np.argsort(levels, kind="stable")[::-1][:PROBES]


def _sampled(table: Table, columns: Sequence[int] | Ints, times: Ints, width: int = 0) -> Floats:
    """(times, columns): the value at each time, or the mean over `width` before it."""
    found = np.full((len(times), len(columns)), np.nan)
    for i, column in enumerate(columns):
        known = np.isfinite(table.values[:, column])
        if known.any():
            stamps, values = table.times[known], table.values[known, column]
            found[:, i] = np.interp(times, stamps, values)
            if width:
                sums, (first, last) = (
                    np.append(0, values.cumsum()),
                    stamps.searchsorted([times - width, times], "right"),
                )
                np.divide(sums[last] - sums[first], last - first, out=found[:, i], where=last > first)
    return found


def _likely_offsets(recording: Table, history: Table, period: int, length: int) -> list[int]:
    """Slide each probe's changes along every tag's; names prove nothing yet, as all of them may be wrong."""
    grid = np.arange(history.times[0], history.times[-1] + 1, period)
    own_grid = recording.times[0] + np.arange(1, length // period + 1) * period
    ours = np.nan_to_num(np.diff(_sampled(recording, _probes(recording.values), own_grid, period), axis=0))
    theirs = np.nan_to_num(np.diff(_sampled(history, range(len(history.tags)), grid), axis=0))
    window = np.ones((len(ours), 1))
    energy = np.maximum(fftconvolve(theirs**2, window, axes=0), 1e-9 * (theirs**2).sum(axis=0) + 1e-300)
    scores = np.zeros(len(energy))
    for probe in ours.T[np.linalg.norm(ours, axis=0) > 0]:
        products = fftconvolve(theirs, probe[::-1, None] / np.linalg.norm(probe), axes=0)
        scores += (products**2 / energy).max(axis=1) ** 2
    lags = scores.argsort()[::-1][:CANDIDATES] - (len(ours) - 1)
    return [int(own_grid[0] - grid[0] - lag * period) for lag in lags]


def _paired(
    recording: Table, history: Table, columns: Sequence[int] | Ints, offset: int, width: int
) -> tuple[Floats, Floats]:
    ends = [recording.times[0] + width - offset, recording.times[-1] - offset + 1]
    rows = slice(*history.times.searchsorted(ends))
    return _sampled(recording, columns, history.times[rows] + offset, width), history.values[rows]


def correlations(ours: Floats, theirs: Floats) -> Floats:
    """(our columns, their columns). A missing value counts as its column's mean."""

    def unit(values: Floats) -> Floats:
        known = np.isfinite(values)
        centred = np.where(known, values - np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1), 0)
        scaled: Floats = centred / np.maximum(
            np.linalg.norm(centred, axis=0), 1e-9 * np.abs(np.nan_to_num(values)).sum(axis=0) + 1e-300
        )
        return scaled

    return unit(ours).T @ unit(theirs)


def _likeness(ours: Floats, theirs: Floats) -> float:
    if len(ours) < MIN_ROWS:
        return -1.0
    best = np.abs(correlations(np.diff(ours, axis=0), np.diff(theirs, axis=0))).max(axis=1)
    return round(float((best**4).sum() * (1 - 1 / np.sqrt(len(ours)))), 6)
