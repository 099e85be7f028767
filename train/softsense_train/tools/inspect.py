"""What was understood of a table, tag by tag."""

import numpy as np
from msgspec import Struct

from softsense.arrays import Floats, Ints
from softsense.times import SECOND, format_stamp
from softsense_train.cleaning.analyser_faults import suspect_spans
from softsense_train.cleaning.constant_tags import idle_cause
from softsense_train.cleaning.duplicates import Copies
from softsense_train.historian.grid import usual_step
from softsense_train.historian.table import Table
from softsense_train.numerics.ranges import trained_range

GAP_STEPS = 2.5
MAX_LISTED = 20


class Stretch(Struct, frozen=True):
    start: str
    end: str
    what: str


class TagSummary(Struct, frozen=True):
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
    no_input: str | None  # why it could not be one


class Inspection(Struct, frozen=True):
    rows: int
    first: str
    last: str
    period_s: float | None
    gap_count: int
    gaps: list[Stretch]  # the longest few
    tags: list[TagSummary]
    notes: tuple[str, ...]


def inspect(table: Table) -> Inspection:
    times, copies = table.times, Copies()
    period = (table.resolution or usual_step(times)) if len(times) > 1 else None
    gaps = [(int(i), int(i) + 1, "no rows") for i in np.flatnonzero(np.diff(times) > GAP_STEPS * (period or 0))]
    tags = []
    for tag, values in zip(table.tags, table.values.T, strict=True):
        tags.append(_summarise(table, tag, values, copies.cause(tag, values)))
    first, last = format_stamp(int(times[0])), format_stamp(int(times[-1]))
    return Inspection(
        len(times), first, last, period and period / SECOND, len(gaps), _longest(gaps, times), tags, table.notes
    )


def _summarise(table: Table, tag: str, values: Floats, copy: str | None) -> TagSummary:
    (times, logged), (low, high) = table.logged(tag), trained_range(values)
    spans = [(span.start, span.stop - 1, span.cause) for span in suspect_spans(logged)]
    least, mean, most = (float(own(logged)) if len(logged) else None for own in (np.min, np.mean, np.max))
    cause = (idle_cause(logged) or copy) if len(logged) else "has no values"
    return TagSummary(
        tag=tag,
        unit=table.units.get(tag, ""),
        samples=len(logged),
        bad_cells=table.bad_cells.get(tag, 0),
        huge_values=table.huge_cells.get(tag, 0),
        held=int(np.isfinite(values).sum()) - len(logged),
        min=least,
        mean=mean,
        max=most,
        spikes=int(((logged < low) | (logged > high)).sum()),
        suspect_count=len(spans),
        suspect=_longest(spans, times),
        no_input=cause or ("is not on the PLC" if tag in table.not_on_plc else None),
    )


def _longest(spans: list[tuple[int, int, str]], times: Ints) -> list[Stretch]:
    longest = sorted(sorted(spans, key=lambda span: times[span[0]] - times[span[1]])[:MAX_LISTED])
    return [
        Stretch(format_stamp(int(times[start])), format_stamp(int(times[end])), what) for start, end, what in longest
    ]
