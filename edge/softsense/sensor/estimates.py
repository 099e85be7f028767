"""What a sensor gives: values with an interval, a quality and its reasons."""

from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from softsense.arrays import Codes, Floats, Ints


class Quality(IntEnum):
    GOOD = 0
    UNCERTAIN = 1
    BAD = 2


QUALITY_WORDS = tuple(quality.name.lower() for quality in Quality)


@dataclass(slots=True)
class Estimates:
    """Each field has one entry a row, oldest first. The four numbers are NaN exactly where the quality is bad."""

    time: Ints  # ms since 1970 UTC, where the newest row of inputs ends; a forecast is for `time + horizon`
    value: Floats
    low: Floats  # the ends of the 95% interval
    high: Floats
    raw: Floats  # before correction by references
    quality: Codes  # a `Quality` each
    reasons: list[tuple[str, ...]]

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "Estimates":
        return Estimates(*(getattr(self, field.name)[rows] for field in fields(self)))


NO_ESTIMATES = Estimates(
    time=np.empty(0, np.int64),
    value=np.empty(0),
    low=np.empty(0),
    high=np.empty(0),
    raw=np.empty(0),
    quality=np.empty(0, np.uint8),
    reasons=[],
)
