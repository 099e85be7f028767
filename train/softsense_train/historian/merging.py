"""Series that each have their own stamps are merged into one table of samples. All times are in ms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError
from softsense.sensor.rows import reduce_samples
from softsense.sensor.spec import Grid
from softsense.times import HOUR, format_duration
from softsense_train.historian.grid import is_regular, longest_round_step, median_step
from softsense_train.historian.parsing.series import Series

MAX_CELLS = 500_000_000  # their values alone take 4 GB
MIN_WRITTEN_SHARE = 0.5  # of the cells must be written for the tags to be said to share their stamps
# A tag that fills less of the rows than this is logged on change or more slowly. One that fills more has holes.
MAX_FILL_TO_HOLD = 0.7
MAX_OUTAGES = 2  # a tag with no more gaps than this had outages, however long they were

LONG_GAP_QUANTILE = 0.95  # picks one of a tag's longer gaps, but not a rare outage
LONG_GAPS_HELD = 3  # after this many of those without a sample, the tag is taken to be missing
MAX_HOLD = 8 * HOUR  # after this, historians commonly log a value even if it has not changed

BUSY_TAG_QUANTILE = 0.25  # a new grid is as fine as the busiest quarter of the tags need
STEP_TOLERANCE = 1.1  # a gap just under a round step still gets that step


@dataclass(frozen=True)
class Merged:
    """All the tags on common stamps."""

    times: Ints  # (samples,)
    tags: tuple[str, ...]
    values: Floats  # (samples, tags)
    held: Bools | None  # (samples, tags); True where a value only carries an earlier one forward
    notes: tuple[str, ...] = ()


class TagSamples(NamedTuple):
    """What was logged for one tag, oldest first. A bad sample is NaN."""

    times: Ints  # (samples,)
    values: Floats  # (samples,)


def merge(parts: Sequence[Series], period: int | None, hold: int | None) -> Merged:
    """Merge parts that are each in time order. Samples of a tag that share a stamp are averaged.

    Tags that share their stamps keep them. Otherwise all are read off a new grid, whose step divides `period`.
    `hold` is how long a tag keeps its last value; if it is None, that is judged for each tag.
    """
    repeats = sum(int((np.diff(part.times) == 0).sum()) for part in parts)
    tags = tuple(dict.fromkeys(tag for part in parts for tag in part.tags))
    joined = parts[0] if len(parts) == 1 and not repeats else _join(parts, tags)
    if joined is None or _is_sparse_and_irregular(np.count_nonzero(joined.written), joined.times, len(tags)):
        merged = _onto_grid({tag: _samples_of(tag, parts) for tag in tags}, period, hold)
    else:
        merged = _hold_sparse_tags(joined.times, tags, joined.values, joined.written, hold)
    if not repeats:
        return merged
    return replace(merged, notes=(f"{repeats:,} rows repeat an earlier stamp, and were merged with it", *merged.notes))


def _is_sparse_and_irregular(written_cells: int | np.integer, times: Ints, tag_count: int) -> bool:
    """Whether the tags have stamps of their own: a table on all the stamps is mostly empty, and has no usual step."""
    return bool(written_cells < MIN_WRITTEN_SHARE * len(times) * tag_count) and not is_regular(times)


def _join(parts: Sequence[Series], tags: tuple[str, ...]) -> Series | None:
    """Lay the parts out on all their stamps. Give None if that table, which can be huge, is sure to be of no use."""
    times = np.unique(np.concatenate([part.times for part in parts]))
    # Samples that repeat a stamp count here, though they will share a cell. So the table may yet prove too sparse.
    max_written_cells = sum(int(part.written.sum()) for part in parts)
    if _is_sparse_and_irregular(max_written_cells, times, len(tags)):
        return None
    _check_size(len(times), len(tags))
    values = np.full((len(times), len(tags)), np.nan, order="F")
    written = np.zeros(values.shape, bool, order="F")
    for column, tag in enumerate(tags):
        samples = _samples_of(tag, parts)
        rows = times.searchsorted(samples.times)
        values[rows, column] = samples.values
        written[rows, column] = True
    return Series(times=times, tags=tags, values=values, written=written)


def _samples_of(tag: str, parts: Sequence[Series]) -> TagSamples:
    """Gather a tag's samples from all the parts, and average those that share a stamp."""
    places = [(part, part.tags.index(tag)) for part in parts if tag in part.tags]
    times = np.concatenate([part.times[part.written[:, column]] for part, column in places])
    values = np.concatenate([part.values[part.written[:, column], column] for part, column in places])
    order = times.argsort(kind="stable")
    rows = reduce_samples(times[order], values[order, None], Grid(1))
    return TagSamples(rows.time, rows.values[:, 0])


def _hold_sparse_tags(times: Ints, tags: tuple[str, ...], values: Floats, written: Bools, hold: int | None) -> Merged:
    """Fill, in place, the empty cells of tags that are logged on change or more slowly than the rest.

    `values` and `written` are (samples, tags). If a `hold` is given, it applies to every tag that has empty cells.
    """
    if written.all():
        return Merged(times, tags, values, held=None)
    held = np.zeros(values.shape, bool, order="F")
    for column in np.flatnonzero(~written.all(axis=0) & (written.sum(axis=0) > 1)).tolist():
        logged = written[:, column]
        if hold is not None or _is_logged_sparsely(logged):
            samples = TagSamples(times[logged], values[logged, column])
            carried = _carry_forward(samples, times, _hold_for(samples.times, hold))
            held[:, column] = ~logged & np.isfinite(carried)
            values[:, column] = carried
    if not held.any():
        return Merged(times, tags, values, held=None)
    note = f"{held.any(axis=0).sum()} of its tags are logged on change or more slowly, and were held forward"
    return Merged(times, tags, values, held=held, notes=(note,))


def _is_logged_sparsely(written: Bools) -> bool:
    """Whether a gap follows many of a tag's samples. An outage or two, however long, does not have that effect."""
    gap_follows = np.diff(np.flatnonzero(written)) > 1
    return bool(
        written.mean() < MAX_FILL_TO_HOLD
        and gap_follows.mean() > 1 - MAX_FILL_TO_HOLD
        and gap_follows.sum() > MAX_OUTAGES
    )


def _onto_grid(samples_by_tag: Mapping[str, TagSamples], period: int | None, hold: int | None) -> Merged:
    """Give each tag's last value at regular times, about as often as the busier tags are logged."""
    all_samples = list(samples_by_tag.values())
    step = _step_of_busy_tags(all_samples)
    holds = [max(_hold_for(samples.times, hold), step - 1) for samples in all_samples]
    starts, ends = _logged_spans(all_samples, max(holds))
    logged_time = int((ends - starts).sum())
    if period and (period % step or logged_time // step * len(all_samples) > MAX_CELLS):
        step = period
    _check_size(logged_time // step, len(all_samples))
    grid = _grid_over(starts, ends, step)

    carried = []
    fresh = []  # whether a sample came during the step that ends at each time
    for samples, tag_hold in zip(all_samples, holds, strict=True):
        carried.append(_carry_forward(samples, grid, max(tag_hold, step - 1)))
        fresh.append(np.isfinite(_carry_forward(samples, grid, step - 1)))
    values = np.array(carried).T
    del carried  # it is as large as the table
    held = np.isfinite(values) & ~np.array(fresh).T
    rows = np.isfinite(values).any(axis=1)
    note = f"its tags have stamps of their own, so each was held forward and read off every {format_duration(step)}"
    return Merged(grid[rows], tuple(samples_by_tag), values[rows], held=held[rows], notes=(note,))


def _step_of_busy_tags(all_samples: Sequence[TagSamples]) -> int:
    """Give the longest round step that keeps up with the busier tags."""
    gaps = [np.median(np.diff(samples.times)) for samples in all_samples if len(samples.times) > 1]
    max_step = STEP_TOLERANCE * np.quantile(gaps or [HOUR], BUSY_TAG_QUANTILE)
    return longest_round_step(min(max_step, HOUR))


def _logged_spans(all_samples: Sequence[TagSamples], max_gap: int) -> tuple[Ints, Ints]:
    """Give the first and last stamps of the spans in which some tag is logged at least every `max_gap`."""
    times = np.unique(np.concatenate([samples.times for samples in all_samples]))
    breaks = np.flatnonzero(np.diff(times) > max_gap)
    return times[np.append(0, breaks + 1)], times[np.append(breaks, -1)]


def _grid_over(starts: Ints, ends: Ints, step: int) -> Ints:
    """Give the multiples of `step` in the spans, after rounding both ends of each span up."""
    firsts = -(-starts // step)
    lasts = -(-ends // step)
    spans = [np.arange(first, last + 1) for first, last in zip(firsts, lasts, strict=True)]
    grid: Ints = np.unique(np.concatenate(spans)) * step
    return grid


def _hold_for(times: Ints, given_hold: int | None) -> int:
    """Give how long a tag with these stamps keeps its value, unless the user has said.

    A tag on a timetable holds until its next sample is due. One logged on change holds for a few of its longer gaps.
    """
    if given_hold is not None:
        return given_hold
    if len(times) < 2:
        return MAX_HOLD
    if is_regular(times):
        return median_step(times) - 1
    return min(int(LONG_GAPS_HELD * np.quantile(np.diff(times), LONG_GAP_QUANTILE)), MAX_HOLD)


def _carry_forward(samples: TagSamples, wanted: Ints, hold: int) -> Floats:
    """Give the last sample at or before each wanted time, or NaN if it is older than `hold`.

    This is a zero-order hold. A bad sample ends it.
    """
    if not len(samples.times):
        return np.full(len(wanted), np.nan)
    last = samples.times.searchsorted(wanted, side="right") - 1
    return np.where((last >= 0) & (wanted - samples.times[last] <= hold), samples.values[last], np.nan)


def _check_size(rows: int, tags: int) -> None:
    if rows * tags > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows of {tags:,} tags are over the limit of {MAX_CELLS:,} cells; give a longer --period."
        )
