"""Spans in which an analyser was plainly not measuring the plant: frozen, sampling air, or on span gas."""

import warnings
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softsense.arrays import Floats, Ints
from softsense_train.numerics.ranges import MAD_TO_SIGMA

MIN_FROZEN_ROWS, MIN_FLAT_ROWS = 5, 3
CHANCE = 1e-3  # of a frozen run that long anywhere in the series, given how often the tag repeats itself
JUMP_SIGMAS = 6.0  # of the usual step between rows
FAR_SIGMAS = 4.0  # of the level
NEAR_ZERO = 0.15  # of the usual level
FLAT_SHARE = 0.1  # of its distance from the usual level that a plateau may wander
MAX_RAMP_ROWS = 5
MIN_RECURRENCES = 3
OXYGEN_IN_AIR = 20.9


class Span(NamedTuple):
    start: int
    stop: int
    cause: str


def suspect_spans(values: Floats, others: Floats | None = None) -> list[Span]:
    """A real peak rises and falls and is never flat; and a real step shows in the (rows, tags) `others` too."""
    rows = np.flatnonzero(np.isfinite(values))
    known = values[rows]
    if len(known) < 30 or not np.ptp(known):
        return []
    plateaus = [span for span in _plateaus(known) if others is None or not _plant_stepped(others, rows, span)]
    frozen = [span for span in _frozen(known) if not any(own.start <= span.start < own.stop for own in plateaus)]
    return sorted(Span(int(rows[span.start]), int(rows[span.stop - 1]) + 1, span.cause) for span in plateaus + frozen)


def _frozen(known: Floats) -> list[Span]:
    edges = np.concatenate(([0], np.flatnonzero(np.diff(known)) + 1, [len(known)]))
    lengths = np.diff(edges)
    # Judged by runs, not rows, so that one long freeze cannot make freezing look like the tag's habit.
    repeats = max(1 - 1 / np.minimum(lengths, np.quantile(lengths, 0.95) + 1).mean(), 0.01)
    least = max(MIN_FROZEN_ROWS, np.log(CHANCE / len(lengths)) / np.log(repeats), 3 * np.quantile(lengths, 0.9))
    long = np.flatnonzero(lengths >= least)
    # A clean plant can truly rest at the analyser's floor, if it got there without a jump.
    usual = JUMP_SIGMAS * np.median(np.abs(np.diff(known[edges[:-1]])))
    resting = [i for i in long if known[edges[i]] == known.min() and known[max(edges[i] - 1, 0)] - known.min() < usual]
    return [Span(int(edges[i]) + 1, int(edges[i + 1]), "frozen") for i in long if i not in resting]


def _plateaus(known: Floats) -> list[Span]:
    middle, steps = np.median(known), np.abs(np.diff(known))
    spread, step = MAD_TO_SIGMA * np.median(np.abs(known - middle)), MAD_TO_SIGMA * np.median(steps[steps > 0])
    far = np.abs(known - middle) > FAR_SIGMAS * spread
    if middle > 2 * spread:
        far |= known < NEAR_ZERO * middle
    jumps = steps > max(JUMP_SIGMAS * step, spread / 2)
    edges = np.concatenate(([0], np.flatnonzero(jumps) + 1, [len(known)]))
    spans, calm = [], []
    for start, stop in pairwise(edges.tolist()) if spread else ():
        if stop - start < MIN_FLAT_ROWS or 2 * (stop - start) >= len(known):
            continue
        low, level, high = np.quantile(known[start:stop], [0.1, 0.5, 0.9])
        if (
            far[start:stop].mean() > 0.9
            and high - low < FLAT_SHARE * abs(level - middle)
            and _is_abrupt(known, start, stop, middle)
        ):
            # The rows on the way there and back are no more real than the plateau.
            before, after = (int(np.argmin(np.append(own, False))) for own in (jumps[:start][::-1], jumps[stop - 1 :]))
            cause = "stuck low, as when sampling air" if level < middle else "stuck high, as on span gas"
            spans.append(Span(start - max(before - 1, 0), stop + max(after - 1, 0), cause))
        elif stop - start > MIN_FLAT_ROWS and 0 < high - low < step:
            calm.append((level, start, stop))
    # Span gas may lie within the plant's own range. It then shows by coming back to one calm level.
    levels = np.sort([level for level, _, _ in calm])
    for level, start, stop in calm:
        if np.ptp(levels.searchsorted([level - step, level + step])) >= MIN_RECURRENCES:
            spans.append(Span(start, stop, "stuck at one level again and again, as on span gas"))
    return spans


def _is_abrupt(known: Floats, start: int, stop: int, middle: float) -> bool:
    """Whether most of the way to the plateau and back is covered within a few rows."""
    level = np.median(known[start:stop])
    sides = (known[max(start - MAX_RAMP_ROWS, 0) : start], known[stop : stop + MAX_RAMP_ROWS])
    return all(np.abs(side - level).max() > 0.6 * abs(middle - level) for side in sides if len(side))


def _plant_stepped(others: Floats, rows: Ints, span: Span) -> bool:
    """Whether some tag made a step of its own and went on living there. One that sits as flat as the target, such as
    the same analyser's oxygen channel or its calibration flag, shares the fault and explains nothing.
    """
    start, stop = int(rows[span.start]), int(rows[span.stop - 1]) + 1
    around, inside = max(stop - start, 30), others[start:stop]
    outside = np.concatenate((others[max(start - around, 0) : start], others[stop : stop + around]))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a tag may be missing throughout
        usual, level = np.nanmedian(outside, axis=0), np.nanmedian(inside, axis=0)
        spread = MAD_TO_SIGMA * np.nanmedian(np.abs(outside - usual), axis=0)
        life = MAD_TO_SIGMA * np.nanmedian(np.abs(inside - level), axis=0)
    in_air = np.abs(level - OXYGEN_IN_AIR) < 1
    return bool(
        ((np.abs(level - usual) > 2 * JUMP_SIGMAS * spread) & (life > spread / 4) & (spread > 0) & ~in_air).any()
    )
