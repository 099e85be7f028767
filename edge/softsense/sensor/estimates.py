"""What a sensor gives: values with an interval, a quality and its reasons."""

from dataclasses import dataclass, fields
from enum import IntEnum

from softsense.arrays import Codes, Floats, Ints


class Quality(IntEnum):
    GOOD = 0
    UNCERTAIN = 1
    BAD = 2


QUALITY_WORDS = tuple(quality.name.lower() for quality in Quality)


@dataclass(slots=True)
class Estimates:
    """One entry a row, oldest first. The four numbers are NaN exactly where the quality is bad."""

    time: Ints  # ms since 1970 UTC, where the newest row of inputs ends; a forecast is for `time + horizon`
    value: Floats
    low: Floats
    high: Floats
    raw: Floats  # before correction by references
    quality: Codes  # a `Quality` each
    reasons: list[tuple[str, ...]]

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "Estimates":
        return Estimates(*(getattr(self, field.name)[rows] for field in fields(self)))
