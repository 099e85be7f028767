"""What a file cannot say about itself."""

from typing import Literal

from softsense.sensor.spec import Record
from softsense.times import Interval


class ReadOptions(Record, frozen=True, kw_only=True):
    period: Interval | None = None  # of the rows, where a file has no stamps
    date_order: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
