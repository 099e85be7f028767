"""A gateway's recording against the historian's export of the same time: is each tag the one that it is called?"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from scipy.signal import fftconvolve

from softsense.arrays import Floats, Ints
from softsense.errors import InputError
from softsense.text_table import format_cell
from softsense.times import HOUR, SECOND, format_duration
from softsense_train.historian.grid import usual_step
from softsense_train.historian.table import Table

FURTHEST = 27 * HOUR  # between any two time zones
LEAST_ROWS = 10
PROBES, CANDIDATES, FINE_STEPS = 12, 5, 20
# Of a tag's own movement. Within the first, two series are one; beyond the second, they are not even near.
SAME, NEAR = 0.3, 3.0
SAME_SHAPE = 0.98  # correlation
DIGITS = 1e-3  # of its size: a historian rounds
CLOCK_TOLERANCE = 5 * SECOND


class Match(Struct, frozen=True):
    tag: str
    result: Literal["same", "unproven", "swapped", "scaled", "different"]
    detail: str
    historian_tag: str | None = None  # what the gateway's tag really is
    scale: float = 1.0  # the historian's value is the gateway's times this, plus the offset
    offset: float = 0.0


class Reconciled(Struct, frozen=True):
    passed: bool
    clock_offset_s: float  # how far the gateway's stamps are ahead of the historian's
    clock_agrees: bool
    rows: int
    tags: list[Match]


def reconcile(recording: Table, history: Table) -> Reconciled:
    period = max(history.resolution or usual_step(history.times), usual_step(recording.times))
    if (length := int(recording.times[-1] - recording.times[0])) < LEAST_ROWS * period:
        raise InputError(f"{recording.name} is too short; record for at least {format_duration(LEAST_ROWS * period)}.")
    first, last = history.times.searchsorted([recording.times[0] - FURTHEST, recording.times[-1] + FURTHEST])
    if len((history := history[first:last]).times) < LEAST_ROWS:
        raise InputError(f"{history.name} does not cover the time of {recording.name}; export that day.")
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
    if len(ours) < LEAST_ROWS:
        raise InputError(f"{history.name} does not cover the time of {recording.name}; export that day.")
    matches = [_match(tag, ours[:, i], theirs, history) for i, tag in enumerate(recording.tags)]
    if not any(own.historian_tag for own in matches):
        raise InputError(
            f"no tag of {recording.name} moves like any of {history.name}; record for longer, and export the same time."
        )
    agrees = abs(offset) <= max(CLOCK_TOLERANCE, period)
    passed = agrees and all(own.result in ("same", "unproven") for own in matches)
    return Reconciled(passed, offset / SECOND, agrees, len(ours), matches)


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


def _correlations(ours: Floats, theirs: Floats) -> Floats:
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
    if len(ours) < LEAST_ROWS:
        return -1.0
    best = np.abs(_correlations(np.diff(ours, axis=0), np.diff(theirs, axis=0))).max(axis=1)
    return round(float((best**4).sum() * (1 - 1 / np.sqrt(len(ours)))), 6)


def _match(tag: str, ours: Floats, theirs: Floats, history: Table) -> Match:
    if not np.isfinite(ours).all():
        return Match(tag, "different", "the gateway has no value for it")
    known = np.isfinite(theirs)
    counts = np.maximum(known.sum(axis=0), 1)
    middle = np.nansum(theirs, axis=0) / counts
    movement, apart = (np.sqrt(np.nansum(own**2, axis=0) / counts) for own in (theirs - middle, theirs - ours[:, None]))
    apart[2 * known.sum(axis=0) < len(ours)] = np.inf
    shape = _correlations(ours[:, None], theirs)[0]
    same = (apart < SAME * movement) & (shape > 0)
    own = history.tags.index(name) if (name := history.find(tag)) else None
    if own is not None and same[own] and apart[own] <= 3 * apart.min():
        return Match(tag, "same", f"they differ by {format_cell(float(apart[own]))} (RMS)", name)
    if same.any():
        other = history.tags[np.where(same, apart, np.inf).argmin()]
        if own is None:
            return Match(tag, "unproven", f"the export has no tag of this name; it is the historian's {other}", other)
        return Match(tag, "swapped", f"it is really the historian's {other}; check its address", other)
    if own is None or not np.isfinite(apart[own]):
        return Match(tag, "unproven", "the export has no values under this name")
    if abs(shape[own]) > SAME_SHAPE and abs(shape[own]) >= np.abs(shape).max() - 1e-9:
        scale, offset = np.polyfit(ours[known[:, own]], theirs[known[:, own], own], 1).tolist()
        if abs(offset) < 0.02 * abs(middle[own]):
            scale, offset = float(middle[own] / ours[known[:, own]].mean()), 0.0
        detail = f"the historian has {scale:.4g} times the gateway's value{f' {offset:+.4g}' if offset else ''}"
        return Match(tag, "scaled", f"{detail}; mend scale and offset", name, scale, offset)
    if apart[own] <= max(NEAR * movement[own], DIGITS * abs(middle[own])):
        return Match(tag, "unproven", "the values are near each other, but have not moved enough to prove it")
    means = f"{format_cell(float(ours.mean()))} and the historian {format_cell(float(middle[own]))}"
    return Match(tag, "different", f"the gateway has about {means}; check its address and scale")
