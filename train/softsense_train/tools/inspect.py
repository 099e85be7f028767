"""What was understood of a table, tag by tag. The records here are also what `inspect --json` prints."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from softsense.arrays import Floats, Ints
from softsense.times import SECOND, format_stamp
from softsense_train.cleaning.analyser_faults import suspect_spans
from softsense_train.cleaning.constant_tags import idle_cause
from softsense_train.cleaning.duplicates import DuplicateFinder
from softsense_train.historian.grid import median_step, usual_step
from softsense_train.historian.table import Table
from softsense_train.numerics.ranges import trained_range

MIN_GAP_STEPS = 2.5  # one missing row is no gap, even with jitter; two are
MAX_LISTED_STRETCHES = 20  # of the gaps, and of each tag's suspect spans; the rest are only counted


class Stretch(Struct, frozen=True):
    """A span of time, and what is wrong in it."""

    start: str
    end: str
    what: str


class TagSummary(Struct, frozen=True):
    """One tag's counts and range. Values that were only held forward count under `held`, and not as samples."""

    tag: str
    unit: str
    samples: int
    bad_cells: int
    huge_values: int
    held: int
    min: float | None
    mean: float | None
    max: float | None
    spikes: int
    suspect_count: int
    suspect: list[Stretch]  # the longest few
    no_input: str | None  # why the tag could not be an input, if it could not


class Inspection(Struct, frozen=True):
    """A table's extent, its gaps, and a summary of each tag."""

    rows: int
    first: str
    last: str
    period_s: float | None  # None if there is only one row
    gap_count: int
    gaps: list[Stretch]  # the longest few
    tags: list[TagSummary]
    notes: tuple[str, ...]


class _RowSpan(NamedTuple):
    first: int
    last: int
    what: str


def inspect(table: Table) -> Inspection:
    """Summarise a table, so that its user can see whether the export was read as it was meant."""
    times = table.times
    period_s = None
    gaps = []
    if len(times) > 1:
        period_s = (table.resolution or usual_step(times)) / SECOND
        gaps = [_RowSpan(row, row + 1, "no rows") for row in rows_before_gaps(table).tolist()]
    duplicates = DuplicateFinder()
    tags = []
    for tag, values in zip(table.tags, table.values.T, strict=True):
        tags.append(_summarise(table, tag, values, copy_cause=duplicates.add(tag, values)))
    return Inspection(
        rows=len(times),
        first=format_stamp(int(times[0])),
        last=format_stamp(int(times[-1])),
        period_s=period_s,
        gap_count=len(gaps),
        gaps=_longest(gaps, times),
        tags=tags,
        notes=table.notes,
    )


def rows_before_gaps(table: Table) -> Ints:
    step = table.resolution or median_step(table.times)
    return np.flatnonzero(np.diff(table.times) > MIN_GAP_STEPS * step)


def _summarise(table: Table, tag: str, values: Floats, copy_cause: str | None) -> TagSummary:
    times, logged = table.logged(tag)
    low, high = trained_range(values)
    spans = [_RowSpan(span.start, span.stop - 1, span.cause) for span in suspect_spans(logged)]
    return TagSummary(
        tag=tag,
        unit=table.units.get(tag, ""),
        samples=len(logged),
        bad_cells=table.bad_cells.get(tag, 0),
        huge_values=table.huge_cells.get(tag, 0),
        held=int(np.isfinite(values).sum()) - len(logged),
        min=float(logged.min()) if len(logged) else None,
        mean=float(logged.mean()) if len(logged) else None,
        max=float(logged.max()) if len(logged) else None,
        spikes=int(((logged < low) | (logged > high)).sum()),
        suspect_count=len(spans),
        suspect=_longest(spans, times),
        no_input=_why_no_input(table, tag, logged, copy_cause),
    )


def _why_no_input(table: Table, tag: str, logged: Floats, copy_cause: str | None) -> str | None:
    if not len(logged):
        return "has no values"
    plc_cause = "is not on the PLC" if tag in table.not_on_plc else None
    return idle_cause(logged) or copy_cause or plc_cause


def _longest(spans: list[_RowSpan], times: Ints) -> list[Stretch]:
    """Give the longest few spans, in time order."""
    by_length = sorted(spans, key=lambda span: times[span.last] - times[span.first], reverse=True)
    return [
        Stretch(start=format_stamp(int(times[span.first])), end=format_stamp(int(times[span.last])), what=span.what)
        for span in sorted(by_length[:MAX_LISTED_STRETCHES])
    ]
