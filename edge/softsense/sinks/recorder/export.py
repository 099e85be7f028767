"""A recording as the CSV files that `train`, `predict` and `audit` read."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from softsense.sinks.recorder.file import batches
from softsense.text.table import as_cell_text
from softsense.times import format_stamp, parse_stamp

Line = Sequence[object]


def history(recording: Path, span: range) -> Iterator[Line]:
    tags = {tag: i for i, tag in enumerate(dict.fromkeys(tag for batch in batches(recording) for tag in batch.tags))}
    yield ["time", *map(as_cell_text, tags)]
    for batch in batches(recording):
        values = np.full((len(batch.times), len(tags) + 1), np.nan)  # the last column takes any tag added meanwhile
        found = np.frombuffer(b"".join(batch.rows), "<f8").reshape(len(batch.times), len(batch.tags))
        values[:, [tags.get(tag, -1) for tag in batch.tags]] = found
        for time, row in zip(batch.times, values[:, :-1].tolist(), strict=True):
            if time in span:
                yield [format_stamp(time), *(value if math.isfinite(value) else None for value in row)]


def estimates(recording: Path, span: range, sensor: str) -> Iterator[Line]:
    forecast = any(own.for_time for batch in batches(recording) for name, own in batch.estimates if name == sensor)
    yield ["time", "value", "low", "high", "quality", "reasons", "raw", *["for_time"] * forecast]
    for name, own in (entry for batch in batches(recording) for entry in batch.estimates):
        if name == sensor and parse_stamp(own.time) in span:
            line = [own.time, own.value, own.low, own.high, own.quality, ";".join(own.reasons), own.raw]
            yield line + [own.for_time or own.time] * forecast


def lab_results(recording: Path, span: range, sensor: str) -> Iterator[Line]:
    """The last word on each sample, unless that was a retraction. An analyser's readings are among the tags."""
    results = {
        own.time: own
        for batch in batches(recording)
        for own in batch.references
        if own.sensor == sensor and own.time in span and not own.from_analyser and own.fate != "repeated"
    }
    yield ["time", "value", "reported"]
    for time, own in sorted(results.items()):
        if not math.isnan(own.value):
            yield [format_stamp(time), own.value, format_stamp(max(own.reported, time))]
