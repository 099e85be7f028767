"""Turns a recording into the lines of the CSV files that `train`, `predict` and `audit` read.

Each function gives a header, and then the lines whose time lies in `span` (ms since 1970 UTC).
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from softsense.sensor.correction.references import ReferenceStatus
from softsense.sinks import Payload
from softsense.sinks.recorder.file import ROW_DTYPE, StoredReference, batches
from softsense.text.table import as_cell_text
from softsense.times import format_stamp, parse_stamp

Line = Sequence[object]


def history(recording: Path, span: range) -> Iterator[Line]:
    """Give a column to every tag that was ever recorded. A reload may have changed the tags between two batches."""
    columns: dict[str, int] = {}
    for batch in batches(recording):
        for tag in batch.tags:
            columns.setdefault(tag, len(columns))
    yield ["time", *map(as_cell_text, columns)]
    for batch in batches(recording):
        recorded = np.frombuffer(b"".join(batch.rows), ROW_DTYPE).reshape(len(batch.times), len(batch.tags))
        # A spare last column takes any tag that the running gateway has added since the header was made.
        values = np.full((len(batch.times), len(columns) + 1), np.nan)
        values[:, [columns.get(tag, -1) for tag in batch.tags]] = recorded
        for time, row in zip(batch.times, values[:, :-1].tolist(), strict=True):
            if time in span:
                yield [format_stamp(time), *(value if math.isfinite(value) else None for value in row)]


def estimates(recording: Path, span: range, sensor: str) -> Iterator[Line]:
    """Give a sensor's estimates. There is a `for_time` column if any of them is a forecast."""
    has_forecasts = any(payload.for_time for payload in _payloads_of(recording, sensor))
    header = ["time", "value", "low", "high", "quality", "reasons", "raw"]
    if has_forecasts:
        header.append("for_time")
    yield header
    for payload in _payloads_of(recording, sensor):
        if parse_stamp(payload.time) in span:
            reasons = ";".join(payload.reasons)
            line = [payload.time, payload.value, payload.low, payload.high, payload.quality, reasons, payload.raw]
            if has_forecasts:
                line.append(payload.for_time or payload.time)
            yield line


def lab_results(recording: Path, span: range, sensor: str) -> Iterator[Line]:
    """Give the newest result for each sample, unless it was retracted. An analyser's readings are among the tags."""
    newest: dict[int, StoredReference] = {}
    for batch in batches(recording):
        for result in batch.references:
            is_new_lab_result = not result.from_analyser and result.fate != ReferenceStatus.REPEATED
            if is_new_lab_result and result.sensor == sensor and result.time in span:
                newest[result.time] = result
    yield ["time", "value", "reported"]
    for time, result in sorted(newest.items()):
        if not math.isnan(result.value):
            yield [format_stamp(time), result.value, format_stamp(max(result.reported, time))]


def _payloads_of(recording: Path, sensor: str) -> Iterator[Payload]:
    for batch in batches(recording):
        for name, payload in batch.estimates:
            if name == sensor:
                yield payload
