"""The settings of a sensor's limit."""

import math
import re
from typing import Annotated

from msgspec import Meta

from softsense.errors import InputError
from softsense.settings.record import Record
from softsense.times import DAY, HOUR, MINUTE, Interval, format_duration

_UTC_OFFSET = re.compile(r"([+-])(0\d|1[0-4]):([0-5]\d)")


class LimitSettings(Record, frozen=True, kw_only=True):
    high: Annotated[float, Meta(description="The value must stay at or under this.")] | None = None
    low: Annotated[float, Meta(description="Or, in place of high, at or over this.")] | None = None
    average: Annotated[Interval, Meta(description="The limit is on the average over this time.")] | None = None
    rolling: Annotated[bool, Meta(description="If not, each average starts by the clock.")] = False
    utc_offset: Annotated[str, Meta(description="Of the clock that starts the averages, such as +08:00.")] | None = None
    pre_alarm: Annotated[float, Meta(gt=0, le=1, description="The chance of passing that raises it.")] = 0.5
    hysteresis: Annotated[float, Meta(ge=0, description="An alarm ends this far inside the limit.")] | None = None

    def __post_init__(self) -> None:
        if (self.high is None) == (self.low is None) or not math.isfinite(self.level):
            raise InputError("a limit needs a number for either high or low")
        if self.rolling and not self.average:
            raise InputError('a rolling limit needs its length, such as average = "1h"')
        if self.utc_offset is not None and not _UTC_OFFSET.fullmatch(self.utc_offset):
            raise InputError(f'utc_offset is {self.utc_offset!r}; write it like "+08:00" or "-05:00"')
        if self.average and not self.rolling:
            self._check_clock(self.average)

    @property
    def level(self) -> float:
        return float(self.high if self.high is not None else self.low or 0)

    @property
    def sign(self) -> int:
        """1 where the limit is passed upwards, and -1 where it is passed downwards."""
        return 1 if self.high is not None else -1

    @property
    def midnight(self) -> int:
        """The stamp of a midnight on the clock that starts the averages."""
        match = _UTC_OFFSET.fullmatch(self.utc_offset or "+00:00")
        assert match
        offset = int(match[2]) * HOUR + int(match[3]) * MINUTE
        return -offset if match[1] == "+" else offset

    def _check_clock(self, length: int) -> None:
        if DAY % length:
            raise InputError(
                f"an average of {format_duration(length)} does not divide a day; choose another, or set rolling = true"
            )
        if length > HOUR and self.utc_offset is None:
            raise InputError(
                f"an average of {format_duration(length)} starts at the plant's midnight; "
                'give its standard time, such as utc_offset = "+08:00"'
            )
