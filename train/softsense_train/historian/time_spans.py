"""Spans of time as a user writes them: FROM..TO."""

import numpy as np
import polars as pl

from softsense.errors import InputError
from softsense.sensor.rows import BEFORE_ANY_STAMP
from softsense.times import DAY
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing.stamp_spellings import is_bare_date
from softsense_train.historian.parsing.timestamps import read_stamps

ALL_TIME = (BEFORE_ANY_STAMP, -BEFORE_ANY_STAMP)


def parse_span(span: str, options: ReadOptions) -> tuple[int, int]:
    """Read FROM..TO as milliseconds in UTC. Either end may be left out.

    Both ends count, and a bare date as TO means the whole of that day.
    """
    unreadable = InputError(f"the span {span!r} cannot be read; write it like 2027-01-05 08:00..2027-01-05 12:00.")
    ends = [end.strip() for end in span.split("..")]
    if len(ends) != 2 or not any(ends):
        raise unreadable
    written = read_stamps(pl.Series([end for end in ends if end]), options.date_order)
    if ends[1] and ":" not in ends[1] and is_bare_date(ends[1]):
        written.values[-1] += DAY - 1
    if not written.values[0] <= written.values[-1]:
        raise unreadable
    stamps = written.in_utc(options.timezone)
    if np.isnan(stamps).any():
        raise InputError(f"an end of the span {span!r} is a time that the clocks skipped; move it by an hour.")
    return int(stamps[0]) if ends[0] else ALL_TIME[0], int(stamps[-1]) if ends[1] else ALL_TIME[1]
