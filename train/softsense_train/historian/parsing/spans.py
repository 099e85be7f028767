"""Spans of the day, such as `16 Mar 2026 00:00-00:29`. They look much like a time with its offset from UTC."""

import re

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense.times import DAY, HOUR, MINUTE, SECOND
from softsense_train.historian.parsing.stamp_spellings import SPAN_END, TIME_OF_DAY, sample_of

_SPAN = rf" (?P<start>{TIME_OF_DAY}){SPAN_END}"
MAX_OFFSETS = 2  # A zone has one offset in winter, and another in summer.
ROUND_LENGTH = 5 * MINUTE


def without_span_ends(cells: pl.Series) -> tuple[pl.Series, Floats | float]:
    """Give the cells as the starts of their spans, and the (cells,) lengths in ms. Other stamps have no length."""
    spans = {match.group("start", "end") for cell in sample_of(cells) if (match := re.search(_SPAN, cell))}
    if not spans or _are_offsets(spans):
        return cells, 0.0
    parts = cells.str.extract_groups(_SPAN).struct
    lengths = (_since_midnight(parts.field("end")) - _since_midnight(parts.field("start"))) % DAY
    for last_unit in (SECOND, MINUTE):  # A span that ends at 00:29 includes that minute.
        lengths = np.where((lengths + last_unit) % ROUND_LENGTH == 0, lengths + last_unit, lengths)
    lengths = np.where(lengths == 0, DAY, lengths)
    return cells.str.replace(SPAN_END, ""), np.nan_to_num(lengths)


def _are_offsets(spans: set[tuple[str, ...]]) -> bool:
    """A span's end goes with its start, and is spelled like it. An offset stays the same through the day."""
    ends = {end for _, end in spans}
    if len(ends) > MAX_OFFSETS:
        return False
    return len(spans) > len(ends) or any(start.count(":") > end.count(":") for start, end in spans)


def _since_midnight(clocks: pl.Series) -> Floats:
    fields = clocks.str.split_exact(":", 2).struct.unnest().cast(pl.Float64).to_numpy()
    milliseconds: Floats = fields[:, 0] * HOUR + fields[:, 1] * MINUTE + np.nan_to_num(fields[:, 2]) * SECOND
    return milliseconds
