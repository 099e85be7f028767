"""The options for reading an export: they say what a file cannot say about itself."""

from typing import Literal

from softsense.settings.record import Record
from softsense.times import Duration, Interval


class ReadOptions(Record, frozen=True, kw_only=True, omit_defaults=True):
    """How to read an export. An option that is None is worked out from the file, where that is possible."""

    period: Interval | None = None  # the time between rows, where a file has no stamps or its tags share none
    rows: Literal["mean-end", "mean-start", "snapshot"] = "mean-end"
    timezone: str | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    hold: Duration | None = None  # how long a tag that is logged only on change keeps its value
    tags: str | None = None  # the path of a tag list
