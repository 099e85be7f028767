"""Reading and writing time stamps and durations.

Inside the program both are whole milliseconds. A stamp counts from the start of 1970 in UTC.
"""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache

from softsense.errors import InputError

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MAX_DURATION = 36_500 * DAY  # about a century: the longest duration that a file may give

_UNITS = {"d": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1}
_MAX_CHARACTERS_SHOWN = 50  # of a bad time in a message, because the text may come from the network
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DURATION_PATTERN = rf"^(\d{{1,12}}(?:\.\d{{1,6}})?) ?({'|'.join(_UNITS)})$"


class Duration(int):
    """Milliseconds that a TOML file spells as text, such as "10s"."""


class Interval(Duration):
    """A duration that may not be zero."""


def parse_duration(text: object) -> Duration:
    """Read a number and its unit, such as "10s" or "1.5 h"."""
    match = re.match(DURATION_PATTERN, text.strip()) if isinstance(text, str) else None
    if match is None:
        raise InputError(f'{text!r} is not a duration; write a number and its unit, like "250ms", "10s", "5min", "2h"')
    length = Decimal(match[1]) * _UNITS[match[2]]
    if length % 1 or length > MAX_DURATION:
        raise InputError(f"{text!r} is not a whole number of milliseconds up to {format_duration(MAX_DURATION)}")
    return Duration(length)


def format_duration(length: int) -> str:
    """Spell a duration in the largest unit that keeps it whole."""
    if length == 0:
        return "0s"
    return next(f"{length // size}{unit}" for unit, size in _UNITS.items() if length % size == 0)


@lru_cache(16)  # every sensor of a scan asks for the same few stamps
def format_stamp(stamp: int) -> str:
    """Write a stamp like "2027-01-05T08:00:00.000Z"."""
    moment = _EPOCH + timedelta(milliseconds=stamp)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_stamp(text: str, *, local: bool = False) -> int:
    """Read an ISO 8601 date and time.

    A time without an offset from UTC is refused. With `local`, it is read in this machine's time zone instead.
    """
    try:
        moment = datetime.fromisoformat(text.strip())
        if moment.tzinfo or local:
            return (moment.astimezone(UTC) - _EPOCH) // timedelta(milliseconds=1)
    except (ValueError, OverflowError, OSError):
        pass
    example = "2027-01-05 08:00" if local else "2027-01-05T08:00:00+01:00, with its offset or Z"
    raise InputError(f"{text[:_MAX_CHARACTERS_SHOWN]!r} is not a clear date and time; write it like {example}")


def parse_past_time(text: str, now: int) -> int:
    """Read a time, or a duration such as "10min" that counts back from `now`."""
    if re.match(DURATION_PATTERN, text.strip()):
        return now - parse_duration(text)
    try:
        return parse_stamp(text, local=True)
    except InputError as error:
        raise InputError(f"{error}, or give a duration such as 10min") from None
