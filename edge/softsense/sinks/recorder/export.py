"""Turns a recording into the lines of the CSV files that `train`, `predict` and `audit` read.

Each function gives a header, and then the lines whose time lies in `span` (ms since 1970 UTC).
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import UNSET

from softsense.sensor.correction.references import ReferenceStatus
from softsense.sensor.estimates import ADVICE_COLUMNS, LIMIT_FIGURES
from softsense.sinks import Payload
from softsense.sinks.recorder.file import StoredReference, batches
from softsense.text.table import as_cell_text
from softsense.times import format_stamp, parse_stamp

Line = Sequence[object]

LIMIT_COLUMNS = ("alarm", *LIMIT_FIGURES)
OPTIONAL_COLUMNS = ("for_time", *LIMIT_COLUMNS, *ADVICE_COLUMNS)
PAYLOAD_COLUMNS = ("time", "value", "low", "high", "quality", "reasons", "raw", "for_time", "model")
ESTIMATE_COLUMNS = (*PAYLOAD_COLUMNS, *LIMIT_COLUMNS, *ADVICE_COLUMNS)


def history(recording: Path, span: range) -> Iterator[Line]:
    """Give a column to every tag that was ever recorded. A reload may have changed the tags between two batches."""
    tags = list(dict.fromkeys(tag for batch in batches(recording) for tag in batch.tags))
    yield ["time", *map(as_cell_text, tags)]
    for batch in batches(recording):
        for time, row in zip(batch.times, batch.columns(tags).tolist(), strict=True):
            if time in span:
                yield [format_stamp(time), *(value if math.isfinite(value) else None for value in row)]


def estimates(recording: Path, span: range, sensor: str) -> Iterator[Line]:
    """Give a sensor's estimates, with the columns that `predict` gives. One that no estimate fills is left out."""
    filled: set[str] = set()
    for payload in _payloads_of(recording, sensor):
        filled.update(_cells(payload))
    header = [name for name in ESTIMATE_COLUMNS if name in filled or name not in OPTIONAL_COLUMNS]
    yield header

    for payload in _payloads_of(recording, sensor):
        if parse_stamp(payload.time) in span:
            cells = {"for_time": payload.time} | _cells(payload)
            yield [cells.get(name) for name in header]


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


def _cells(payload: Payload) -> dict[str, object]:
    cells = {name: getattr(payload, name) for name in PAYLOAD_COLUMNS if getattr(payload, name) is not UNSET}
    cells["reasons"] = ";".join(payload.reasons)
    if payload.limit:
        cells |= {name: getattr(payload.limit, name) for name in LIMIT_COLUMNS}
    if advice := payload.advice:
        cells.update(zip(ADVICE_COLUMNS, (advice.state, advice.dose, advice.present), strict=True))
    return cells


def _payloads_of(recording: Path, sensor: str) -> Iterator[Payload]:
    for batch in batches(recording):
        for name, payload in batch.estimates:
            if name == sensor:
                yield payload
