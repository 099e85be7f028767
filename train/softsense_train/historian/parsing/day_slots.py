"""A report may number the equal parts of each day, such as its hours from 1 to 24. Those numbers are times."""

import re
from collections.abc import Collection

from softsense.times import DAY

SLOT_COUNTS = (24, 48, 96)  # hours, half-hours and quarters of an hour
DOUBTFUL_COUNTS = (25, 50, 100, 28, 29, 30, 31)  # the same with autumn's extra hour, and the days of a month

_NUMBERED = re.compile(r"(?i)(?:he?|hr|hour(?:.?ending)?|stunde|hora)?[ _.]?(\d{1,3})(?:\.0| ?h)?")


def number_in(heading: str) -> int | None:
    """Give the number in a heading such as 7, H07, HE7 or Hour 7."""
    match = _NUMBERED.fullmatch(heading)
    return int(match[1]) if match else None


def slot_length(numbers: Collection[float]) -> int | None:
    """Give the ms that each of these different numbers stands for, if together they count through a day."""
    return DAY // len(numbers) if len(numbers) in SLOT_COUNTS and _count_up(numbers) else None


def may_be_slots(numbers: Collection[float]) -> bool:
    """Tell whether these different numbers may count through a day or a month."""
    return len(numbers) in (*SLOT_COUNTS, *DOUBTFUL_COUNTS) and _count_up(numbers)


def _count_up(numbers: Collection[float]) -> bool:
    return any(sorted(numbers) == list(range(first, first + len(numbers))) for first in (0, 1))
