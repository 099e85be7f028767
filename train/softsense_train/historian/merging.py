"""Series with stamps of their own to one table of samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError
from softsense.sensor.rows import reduce_samples
from softsense.sensor.spec import Grid
from softsense.times import HOUR, MINUTE, SECOND, format_duration
from softsense_train.historian.grid import is_regular, usual_step
from softsense_train.historian.series import Series

MAX_CELLS = 500_000_000
MIN_SHARED = 0.5  # of the cells must be written for the tags to be said to share their stamps
# A tag that fills less of the rows than this is logged on change or more slowly; one that fills more has holes.
MAX_FILL_TO_HOLD = 0.7
USUAL_GAPS_HELD = 3
LONGEST_HOLD = 8 * HOUR  # after which historians commonly log a value even if it has not changed
STEPS = (100, 200, 500, *(n * SECOND for n in (1, 2, 5, 10, 15, 30)), *(n * MINUTE for n in (1, 2, 5, 10, 15, 30, 60)))


@dataclass(frozen=True)
class Merged:
    times: Ints
    tags: tuple[str, ...]
    values: Floats
    held: Bools | None  # where a value only carries an earlier one forward
    notes: tuple[str, ...] = ()


def merge(parts: Sequence[Series], period: int | None, hold: int | None) -> Merged:
    """Each part is in time order. Samples of a tag that share a stamp are averaged."""
    tags = tuple(dict.fromkeys(tag for part in parts for tag in part.tags))
    repeats = sum(int((np.diff(part.times) == 0).sum()) for part in parts)
    notes = [f"{repeats:,} rows repeat an earlier stamp, and were merged with it"] if repeats else []
    if len(parts) == 1 and not repeats:
        times, values, written = parts[0].times, parts[0].values, parts[0].written
    else:
        times = np.unique(np.concatenate([part.times for part in parts]))
        if sum(int(part.written.sum()) for part in parts) < MIN_SHARED * len(times) * len(tags) and not is_regular(
            times
        ):
            return _onto_grid({tag: _samples_of(tag, parts) for tag in tags}, period, hold, notes)
        _check_size(len(times), len(tags))
        values, written = (
            np.full((len(times), len(tags)), np.nan, order="F"),
            np.zeros((len(times), len(tags)), bool, "F"),
        )
        for column, tag in enumerate(tags):
            own_times, own_values = _samples_of(tag, parts)
            rows = times.searchsorted(own_times)
            values[rows, column], written[rows, column] = own_values, True
    if written.all():
        return Merged(times, tags, values, None, tuple(notes))
    if written.mean() < MIN_SHARED and not is_regular(times):
        return _onto_grid({tag: _samples_of(tag, parts) for tag in tags}, period, hold, notes)

    held = np.zeros(values.shape, bool, "F")
    for column in np.flatnonzero(~written.all(axis=0) & (written.sum(axis=0) > 1)).tolist():
        own = written[:, column]
        if hold is not None or _is_logged_sparsely(own):
            carried = _carried(times[own], values[own, column], times, _hold_for(times[own]) if hold is None else hold)
            held[:, column], values[:, column] = ~own & np.isfinite(carried), carried
    if held.any():
        notes.append(f"{held.any(axis=0).sum()} of its tags are logged on change or more slowly, and were held forward")
    return Merged(times, tags, values, held if held.any() else None, tuple(notes))


def _is_logged_sparsely(written: Bools) -> bool:
    """Unlike an outage or two, however long, such logging leaves a gap after many of the samples."""
    gaps = np.diff(np.flatnonzero(written)) > 1
    return bool(written.mean() < MAX_FILL_TO_HOLD and gaps.mean() > 1 - MAX_FILL_TO_HOLD and gaps.sum() > 2)


def _samples_of(tag: str, parts: Sequence[Series]) -> tuple[Ints, Floats]:
    found = [(part, part.tags.index(tag)) for part in parts if tag in part.tags]
    times = np.concatenate([part.times[part.written[:, column]] for part, column in found])
    values = np.concatenate([part.values[part.written[:, column], column] for part, column in found])
    order = times.argsort(kind="stable")
    rows = reduce_samples(times[order], values[order, None], Grid(1))
    return rows.time, rows.values[:, 0]


def _onto_grid(
    samples: dict[str, tuple[Ints, Floats]], period: int | None, hold: int | None, notes: list[str]
) -> Merged:
    """Give each tag's last value at regular times, as often as the busier tags are logged."""
    gaps = [np.median(np.diff(times)) for times, _ in samples.values() if len(times) > 1]
    step = max((own for own in STEPS if own <= 1.1 * np.quantile(gaps or [HOUR], 0.25)), default=STEPS[0])
    holds = {tag: max(_hold_for(times) if hold is None else hold, step - 1) for tag, (times, _) in samples.items()}
    every = np.unique(np.concatenate([times for times, _ in samples.values()]))
    breaks = np.flatnonzero(np.diff(every) > max(holds.values()))
    firsts, lasts = every[np.append(0, breaks + 1)], every[np.append(breaks, -1)]
    if period and (period % step or (lasts - firsts).sum() // step * len(samples) > MAX_CELLS):
        step = period
    _check_size(int((lasts - firsts).sum()) // step, len(samples))
    spans = [np.arange(-(-first // step), -(-last // step) + 1) for first, last in zip(firsts, lasts, strict=True)]
    grid = np.unique(np.concatenate(spans)) * step
    values = np.array([_carried(*own, grid, max(holds[tag], step - 1)) for tag, own in samples.items()]).T
    fresh = np.array([np.isfinite(_carried(*own, grid, step - 1)) for own in samples.values()]).T
    kept = np.isfinite(values).any(axis=1)
    notes.append(
        f"its tags have stamps of their own, so each was held forward and read off every {format_duration(step)}"
    )
    return Merged(grid[kept], tuple(samples), values[kept], (np.isfinite(values) & ~fresh)[kept], tuple(notes))


def _hold_for(times: Ints) -> int:
    """A tag on a timetable holds until its next sample is due; one logged on change, for a few of its longer gaps."""
    if len(times) < 2:
        return LONGEST_HOLD
    if is_regular(times):
        return usual_step(times) - 1
    return min(int(USUAL_GAPS_HELD * np.quantile(np.diff(times), 0.95)), LONGEST_HOLD)


def _carried(times: Ints, values: Floats, wanted: Ints, hold: int) -> Floats:
    """The last sample at or before each wanted time, if it is no older than `hold`. A bad sample ends the hold."""
    if not len(times):
        return np.full(len(wanted), np.nan)
    last = times.searchsorted(wanted, side="right") - 1
    return np.where((last >= 0) & (wanted - times[last] <= hold), values[last], np.nan)


def _check_size(rows: int, tags: int) -> None:
    if rows * tags > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows of {tags:,} tags are over the limit of {MAX_CELLS:,} cells; give a longer --period."
        )
