"""Times that are written as numbers: serial days, counts since 1970, compact dates, and the parts of a date."""

import numpy as np

from softsense.arrays import Floats
from softsense.times import DAY, HOUR, MINUTE, SECOND
from softsense_train.historian.parsing.day_slots import slot_length
from softsense_train.historian.parsing.timestamps import Stamps

SERIAL_DAY_RANGE = (20_000, 80_000)  # a spreadsheet's days, from about 1954 to 2119
SERIAL_DAY_OF_1970 = 25_569
MAX_SERIAL_DAY_SPAN = 10 * 365  # numbers that spread more widely are a measurement, not the dates of a log
MIN_STEP_IN_SECONDS = 0.8 * SECOND  # serial days have so few digits that a step of 1 s can come out this short
EPOCH_SECOND_RANGE = (3e8, 5e9)  # from about 1979 to 2128
EPOCH_UNITS = (SECOND, 1, 1e-3, 1e-6)  # in ms: seconds, milliseconds, microseconds and nanoseconds
YEAR_RANGE = (1970, 2100)
FIRST_HOUR_AS_HHMM = 100
MIN_VALID_SHARE = 0.98  # of a column must be real dates; of other numbers, only a few are by chance


def stamps_from_numbers(numbers: Floats, *, may_be_serial: bool) -> Stamps | None:
    """Give None for numbers that are no times. Many tags look like serial days, so those need `may_be_serial`."""
    known = numbers[np.isfinite(numbers)]
    if not len(known):
        return None
    median = np.median(known)
    if may_be_serial and SERIAL_DAY_RANGE[0] < median < SERIAL_DAY_RANGE[1] and np.ptp(known) < MAX_SERIAL_DAY_SPAN:
        # Serial days are saved with too few digits for milliseconds. Round those away, unless the log is that fast.
        steps = np.diff(np.unique(known))
        in_whole_seconds = not len(steps) or np.median(steps) * DAY > MIN_STEP_IN_SECONDS
        return Stamps(np.round((numbers - SERIAL_DAY_OF_1970) * DAY, -3 if in_whole_seconds else 0), are_local=True)
    compact = compact_stamps(numbers)
    if compact:
        return compact
    for ms_per_unit in EPOCH_UNITS:
        if EPOCH_SECOND_RANGE[0] < median * ms_per_unit / SECOND < EPOCH_SECOND_RANGE[1]:
            return Stamps(np.round(numbers * ms_per_unit), are_local=False)
    return None


def compact_stamps(numbers: Floats) -> Stamps | None:
    """Read numbers such as 20260316, with or without an hour, a minute and a second after the day."""
    numbers = np.where(np.isinf(numbers), np.nan, numbers)
    for clock_digits in (0, 2, 4, 6):
        dates, clocks = np.divmod(numbers, 10**clock_digits)
        stamps = from_parts(dates // 10_000, dates // 100 % 100, dates % 100)
        stamps += _from_hhmmss(clocks * 10 ** (6 - clock_digits))
        if np.isfinite(stamps).sum() >= max(MIN_VALID_SHARE * np.isfinite(numbers).sum(), 1):
            return Stamps(stamps, are_local=True)
    return None


def from_parts(years: Floats, months: Floats, days: Floats) -> Floats:
    """Give the midnights that begin these dates, with NaN for a date that does not exist."""
    is_valid = (years >= YEAR_RANGE[0]) & (years <= YEAR_RANGE[1]) & (months >= 1) & (months <= 12) & (days >= 1)
    month_numbers = np.where(is_valid, (years - 1970) * 12 + months - 1, 0).astype(np.int64)
    month_start, next_month_start = (
        (month_numbers + later).astype("datetime64[M]").astype("datetime64[ms]").astype(float) for later in (0, 1)
    )
    stamps = month_start + (days - 1) * DAY
    return np.where(is_valid & (stamps < next_month_start) & (days % 1 == 0), stamps, np.nan)


def times_of_day(numbers: Floats) -> Floats | None:
    """Read a share of a day, an hour or other slot, `hhmm` or `hhmmss` as ms since midnight. Else give None."""
    known = numbers[np.isfinite(numbers)]
    if not len(known) or known.min() < 0:
        return None
    if (known % 1).any():
        unit = DAY if known.max() <= 1 else HOUR
        return np.round(numbers * unit, -3) if known.max() * unit <= DAY else None
    if DAY // HOUR < known.max() <= FIRST_HOUR_AS_HHMM:  # No log has only the first hour of each day.
        length = slot_length(np.unique(known).tolist())
        return numbers * length if length else None
    to_hhmmss = next((factor for factor in (10_000, 100, 1) if known.max() * factor <= 240_000), 1)
    times = _from_hhmmss(numbers * to_hhmmss)
    return times if np.isfinite(times).sum() == len(known) else None


def _from_hhmmss(numbers: Floats) -> Floats:
    hours = numbers // 10_000
    minutes = numbers // 100 % 100
    seconds = numbers % 100
    times = hours * HOUR + minutes * MINUTE + seconds * SECOND
    return np.where((minutes < 60) & (seconds < 60) & (times <= DAY), times, np.nan)
