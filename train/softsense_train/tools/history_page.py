"""The page of `inspect --report`: every tag's trend, with the gaps, stops and suspect spans of the history."""

from typing import NamedTuple

import numpy as np

from softsense.arrays import Bools, Ints
from softsense.text.table import format_cell
from softsense.times import SECOND, format_stamp
from softsense_train.cleaning.analyser_faults import suspect_spans
from softsense_train.cleaning.stops import find_stops
from softsense_train.historian.table import Table
from softsense_train.report.figures import MAX_POINTS, MIN_MEASURED_SHARE, as_json, rows_to_draw
from softsense_train.report.rendering import render
from softsense_train.tools.inspect import Inspection, TagSummary, rows_before_gaps

GAP = "no rows"
STOP = "the plant seems stopped"
SUSPECT = "suspect values"
SHADES = {GAP: "#dde1e5", STOP: "#cfe3f7", SUSPECT: "#fbd9b5"}
MAX_BANDS = 100  # of each kind in one chart, the longest first; Plotly is slow with more shapes


class Band(NamedTuple):
    start: int  # ms since 1970
    end: int
    kind: str  # one of `SHADES`
    cause: str


def render_history(table: Table, inspection: Inspection, headline: str, *, is_in_utc: bool) -> bytes:
    """`is_in_utc` says that a time zone was given. `--skip` then reads local time, unless its stamps end in Z."""
    zone_suffix = "Z" if is_in_utc else ""
    shared_bands = [*_gaps(table), *_stops(table)]
    bands_by_tag = {tag: _suspect_bands(table, tag) for tag in table.tags}
    spans = [("(all)", band) for band in shared_bands]
    spans += [(tag, band) for tag, bands in bands_by_tag.items() for band in bands]
    return render(
        "history.html",
        name=table.name,
        headline=headline,
        notes=table.notes,
        zone="in UTC" if is_in_utc else "as the file has them, or in UTC if it names a zone",
        zone_suffix=zone_suffix,
        shades=SHADES,
        is_thinned=len(table.times) > MAX_POINTS,
        extent=table.times[[0, -1]].tolist(),
        bands=shared_bands,
        spans=[(tag, band.cause, _skip_option(band, zone_suffix)) for tag, band in spans],
        charts=[{"caption": _caption(summary), "summary": _summary(summary)} for summary in inspection.tags],
        trends=[_trend(table, column) | {"bands": bands_by_tag[tag]} for column, tag in enumerate(table.tags)],
    )


def _gaps(table: Table) -> list[Band]:
    rows = rows_before_gaps(table) if len(table.times) > 1 else np.empty(0, np.int64)
    return _longest_bands(table.times[rows] + SECOND, table.times[rows + 1] - SECOND, GAP, [GAP] * len(rows))


def _stops(table: Table) -> list[Band]:
    stops = find_stops(dict(zip(table.tags, table.values.T, strict=True)), target=None)
    if stops is None:
        return []
    starts, ends = _runs(stops.rows)
    return _longest_bands(table.times[starts], table.times[ends], STOP, [STOP] * len(starts))


def _suspect_bands(table: Table, tag: str) -> list[Band]:
    times, values = table.logged(tag)
    spans = suspect_spans(values)
    starts = times[[span.start for span in spans]]
    ends = times[[span.stop - 1 for span in spans]]
    return _longest_bands(starts, ends, SUSPECT, [span.cause for span in spans])


def _runs(is_inside: Bools) -> tuple[Ints, Ints]:
    """Give the first and the last row of each run of true values."""
    edges = np.diff(is_inside.astype(np.int8), prepend=0, append=0)
    return np.flatnonzero(edges > 0), np.flatnonzero(edges < 0) - 1


def _longest_bands(starts: Ints, ends: Ints, kind: str, causes: list[str]) -> list[Band]:
    longest = np.sort((starts - ends).argsort(kind="stable")[:MAX_BANDS]).tolist()
    return [Band(int(starts[place]), int(ends[place]), kind, causes[place]) for place in longest]


def _skip_option(band: Band, zone_suffix: str) -> str:
    ends = [format_stamp(time)[: len("2027-01-05T08:00:00")].replace("T", " ") for time in (band.start, band.end)]
    return f'--skip "{ends[0]}{zone_suffix}..{ends[1]}{zone_suffix}"'


def _trend(table: Table, column: int) -> dict[str, object]:
    """Give a chart's points. Their times are steps from one to the next, which keeps the page small."""
    values = table.values[:, column]
    rows = rows_to_draw(values)
    is_dense = np.isfinite(values).mean() > MIN_MEASURED_SHARE
    return {
        "steps": np.diff(table.times[rows], prepend=0).tolist(),
        "values": as_json(values[rows]),
        "mode": "lines" if is_dense else "markers",
    }


def _caption(summary: TagSummary) -> str:
    return f"{summary.tag}, {summary.unit}" if summary.unit and summary.unit not in summary.tag else summary.tag


def _summary(summary: TagSummary) -> str:
    if not summary.samples:
        return "It has no values."
    text = (
        f"It has {summary.samples:,} values from {format_cell(summary.min)} to {format_cell(summary.max)}. "
        f"Bad cells: {summary.bad_cells + summary.huge_values:,}. Spikes: {summary.spikes:,}."
    )
    return f"{text} It cannot be an input, because it {summary.no_input}." if summary.no_input else text
