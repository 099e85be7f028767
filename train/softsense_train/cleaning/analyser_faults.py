"""Spans in which an analyser was plainly not measuring the plant: frozen, sampling air, or on span gas."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softsense.arrays import Bools, Floats, Ints
from softsense_train.numerics.ranges import MAD_TO_SIGMA

MIN_JUDGED_ROWS = 30  # fewer do not show what is usual for a tag
JUMP_SIGMAS = 6.0  # a change between rows is a jump if it is this many times the usual one

# A frozen analyser repeats one value for much longer than the tag usually does.
MIN_FROZEN_ROWS = 5
FROZEN_CHANCE = 1e-3  # of so long a run anywhere in the series, given how often the tag repeats itself
RUN_CAP_QUANTILE = 0.95  # longer runs are capped, so that one long freeze cannot make freezing look usual
MIN_REPEAT_CHANCE = 0.01  # a tag that never repeats itself would give the logarithm of zero
LONG_RUN_QUANTILE = 0.9  # of the lengths of the runs: a long run, but still a usual one
LONG_RUN_FACTOR = 3  # a frozen run is at least this many times as long as that

# On air or span gas, the reading jumps to a flat level far from its usual one: a plateau.
MIN_FLAT_ROWS = 3
FAR_SIGMAS = 4.0  # in standard deviations of the level
NEAR_ZERO_SHARE = 0.15  # of the usual level; this is far too, for a tag that usually stays clear of zero
CLEAR_OF_ZERO_SIGMAS = 2  # such a tag's usual level is this many standard deviations above zero
MIN_FAR_SHARE = 0.9  # of a plateau's rows
PLATEAU_QUANTILES = (0.1, 0.5, 0.9)  # its low edge, level and high edge, which a stray row does not move
MAX_WANDER_SHARE = 0.1  # of a plateau's distance from the usual level
MAX_RAMP_ROWS = 5  # on the way to a plateau, or back
MIN_RAMP_SHARE = 0.6  # of that way must be covered within those rows
MIN_RECURRENCES = 3  # of one calm level, before it is taken for span gas

# A step of the plant itself shows in other tags too.
MIN_SURROUNDING_ROWS = 30  # on each side of a span, to show another tag's usual level
PLANT_STEP_SIGMAS = 2 * JUMP_SIGMAS  # from that level
MIN_MOVEMENT_SHARE = 0.25  # of its usual spread; a tag that moves less in the span is as stuck as the target
OXYGEN_IN_AIR = 20.9  # per cent; a tag that steps to this is an oxygen reading of the same air
OXYGEN_TOLERANCE = 1  # per cent


class Span(NamedTuple):
    """The rows from `start` up to but not including `stop`, and what was wrong in them."""

    start: int
    stop: int
    cause: str


class _CalmStretch(NamedTuple):
    """The rows between two jumps, in which the reading moved by less than one usual step."""

    level: float
    start: int
    stop: int


def suspect_spans(values: Floats, others: Floats | None = None) -> list[Span]:
    """Find the suspect spans of an analyser's (rows,) readings, in time order.

    A real peak rises and falls and is never flat, so it is not suspect. Nor is a step that also shows in the
    (rows, tags) `others`.
    """
    rows = np.flatnonzero(np.isfinite(values))
    known = values[rows]
    if len(known) < MIN_JUDGED_ROWS or not np.ptp(known):
        return []

    def in_all_rows(span: Span) -> Span:
        """The detectors count only the rows that have a value."""
        return Span(int(rows[span.start]), int(rows[span.stop - 1]) + 1, span.cause)

    plateaus = _plateaus(known)
    if others is not None:
        plateaus = [span for span in plateaus if not _plant_stepped(others, in_all_rows(span))]
    frozen = [span for span in _frozen_runs(known) if not _starts_inside(span, plateaus)]
    return sorted(map(in_all_rows, plateaus + frozen))


def _starts_inside(span: Span, others: Sequence[Span]) -> bool:
    return any(other.start <= span.start < other.stop for other in others)


def _frozen_runs(known: Floats) -> list[Span]:
    """Find the runs of one value that are too long for chance. The first row of each is still a real reading."""
    edges = _edges(np.diff(known) != 0)
    lengths = np.diff(edges)
    long_runs = np.flatnonzero(lengths >= _min_frozen_length(lengths))
    floor = known.min()
    min_jump = JUMP_SIGMAS * np.median(np.abs(np.diff(known[edges[:-1]])))
    spans = []
    for run in long_runs:
        start = int(edges[run])
        # A clean plant can truly stay at the analyser's floor, if it got there without a jump.
        truly_at_floor = known[start] == floor and known[max(start - 1, 0)] - floor < min_jump
        if not truly_at_floor:
            spans.append(Span(start + 1, int(edges[run + 1]), "frozen"))
    return spans


def _min_frozen_length(lengths: Ints) -> float:
    """Give the length from which a run is frozen, taking the lengths of all runs as geometrically distributed."""
    capped = np.minimum(lengths, np.quantile(lengths, RUN_CAP_QUANTILE) + 1)
    repeat_chance = max(1 - 1 / capped.mean(), MIN_REPEAT_CHANCE)
    beyond_chance = np.log(FROZEN_CHANCE / len(lengths)) / np.log(repeat_chance)
    return float(max(MIN_FROZEN_ROWS, beyond_chance, LONG_RUN_FACTOR * np.quantile(lengths, LONG_RUN_QUANTILE)))


def _plateaus(known: Floats) -> list[Span]:
    """Cut the series at its jumps, and find the pieces in which the reading is stuck."""
    middle = np.median(known)
    spread = MAD_TO_SIGMA * np.median(np.abs(known - middle))
    if not spread:
        return []
    steps = np.abs(np.diff(known))
    usual_step = MAD_TO_SIGMA * np.median(steps[steps > 0])
    jumps = steps > max(JUMP_SIGMAS * usual_step, spread / 2)
    far = np.abs(known - middle) > FAR_SIGMAS * spread
    if middle > CLEAR_OF_ZERO_SIGMAS * spread:
        far |= known < NEAR_ZERO_SHARE * middle

    spans = []
    calm_stretches = []
    for start, stop in pairwise(_edges(jumps).tolist()):
        length = stop - start
        if length < MIN_FLAT_ROWS or 2 * length >= len(known):  # half of the series is the usual level itself
            continue
        low, level, high = np.quantile(known[start:stop], PLATEAU_QUANTILES)
        is_flat = high - low < MAX_WANDER_SHARE * abs(level - middle)
        if is_flat and far[start:stop].mean() > MIN_FAR_SHARE and _is_abrupt(known, start, stop, middle):
            cause = "stuck low, as when sampling air" if level < middle else "stuck high, as on span gas"
            spans.append(_with_ramps(Span(start, stop, cause), jumps))
        elif length > MIN_FLAT_ROWS and 0 < high - low < usual_step:
            calm_stretches.append(_CalmStretch(level, start, stop))
    return spans + _recurring_levels(calm_stretches, usual_step)


def _edges(changes: Bools) -> Ints:
    """Give the edges of the pieces of a series, from (rows - 1,) marks that say where a new piece begins."""
    return np.concatenate(([0], np.flatnonzero(changes) + 1, [len(changes) + 1]))


def _is_abrupt(known: Floats, start: int, stop: int, middle: float) -> bool:
    """Say whether most of the way to the plateau and back is covered within a few rows."""
    level = np.median(known[start:stop])
    sides = (known[max(start - MAX_RAMP_ROWS, 0) : start], known[stop : stop + MAX_RAMP_ROWS])
    return all(np.abs(side - level).max() > MIN_RAMP_SHARE * abs(middle - level) for side in sides if len(side))


def _with_ramps(plateau: Span, jumps: Bools) -> Span:
    """Add the rows on the way to a plateau and back, which are no more real than the plateau."""
    jumps_before = _count_leading(jumps[: plateau.start][::-1])
    jumps_after = _count_leading(jumps[plateau.stop - 1 :])
    return Span(plateau.start - max(jumps_before - 1, 0), plateau.stop + max(jumps_after - 1, 0), plateau.cause)


def _count_leading(marks: Bools) -> int:
    return int(np.argmin(np.append(marks, False)))


def _recurring_levels(stretches: Sequence[_CalmStretch], usual_step: float) -> list[Span]:
    """Span gas may lie within the plant's own range. It then shows by coming back to one calm level."""
    levels = np.sort([stretch.level for stretch in stretches])
    spans = []
    for level, start, stop in stretches:
        first, last = levels.searchsorted([level - usual_step, level + usual_step])
        if last - first >= MIN_RECURRENCES:
            spans.append(Span(start, stop, "stuck at one level again and again, as on span gas"))
    return spans


def _plant_stepped(others: Floats, span: Span) -> bool:
    """Say whether one of the (rows, tags) `others` stepped to a new level in the span, and went on moving there.

    A tag that sits as flat as the target shares the fault and explains nothing. Examples are the same analyser's
    oxygen reading and its calibration flag.
    """
    margin = max(span.stop - span.start, MIN_SURROUNDING_ROWS)
    before = others[max(span.start - margin, 0) : span.start]
    after = others[span.stop : span.stop + margin]
    usual_level, usual_spread = _level_and_spread(np.concatenate((before, after)))
    level, spread = _level_and_spread(others[span.start : span.stop])
    stepped = (usual_spread > 0) & (np.abs(level - usual_level) > PLANT_STEP_SIGMAS * usual_spread)
    still_moving = spread > MIN_MOVEMENT_SHARE * usual_spread
    in_air = np.abs(level - OXYGEN_IN_AIR) < OXYGEN_TOLERANCE
    return bool((stepped & still_moving & ~in_air).any())


def _level_and_spread(columns: Floats) -> tuple[Floats, Floats]:
    """Give the median and the robust standard deviation of each of (rows, tags) columns."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a tag may be missing throughout
        level = np.nanmedian(columns, axis=0)
        return level, MAD_TO_SIGMA * np.nanmedian(np.abs(columns - level), axis=0)
