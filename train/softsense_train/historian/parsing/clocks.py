"""Columns that hold only the time of day."""

import numpy as np
import polars as pl

from softsense.arrays import Bools, Floats
from softsense.times import DAY, HOUR
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.kinds import WORKBOOK_DAY_END, WORKBOOK_DAY_ZERO, Kind
from softsense_train.historian.parsing.stamp_spellings import PADDING
from softsense_train.historian.parsing.timestamps import Stamps, read_stamps
from softsense_train.historian.parsing.titles import named_day

NO_DAY = "1970-01-01"
MAX_STEP_BACK = HOUR  # The clocks go back this far in autumn. A longer step back is one into the next day.


def clock_cells(columns: Columns, column: int) -> pl.Series:
    return plain_clocks(columns.text(column))


def plain_clocks(cells: pl.Series) -> pl.Series:
    """Give times of day without the date that a workbook stores them on."""
    clocks = cells.str.strip_chars(PADDING).replace(WORKBOOK_DAY_END, "24:00:00")
    return clocks.str.replace(rf"^{WORKBOOK_DAY_ZERO}\d ", "")


def since_midnight(clocks: pl.Series) -> Floats:
    """Read plain times of day as ms, with NaN for any other cell."""
    return read_stamps(f"{NO_DAY} " + clocks, None).values


def holds_half_days(columns: Columns, column: int, stamps: pl.Series) -> bool:
    """Tell whether a column has the AM or PM of the stamps. Beside a 24-hour clock, those would be shifts."""
    if column not in columns.layout.columns(Kind.TEXT):
        return False
    if not columns.text(column).head(1).str.contains("(?i)^[ap]m$").any():
        return False
    return not stamps.str.contains(r"[ T](1[3-9]|2\d|0?0):").any()


def stamps_from_clocks(columns: Columns, column: int) -> Stamps:
    """Count times of day from the date in the last title above them. A day ends where the clock starts again."""
    stamps = since_midnight(clock_cells(columns, column))
    titles = _titles(columns, np.isnan(stamps))
    days = read_stamps(pl.Series(list(titles.values())), columns.options.date_order).values
    direction = -1 if np.nansum(np.sign(np.diff(stamps))) < 0 else 1
    for day, part in zip(days, np.split(stamps, list(titles)[1:]), strict=True):
        oldest_first = np.flatnonzero(np.isfinite(part))[::direction]
        midnights = np.cumsum(np.diff(part[oldest_first], prepend=0) < -MAX_STEP_BACK)
        part[oldest_first] += day + midnights * DAY
    return Stamps(stamps, are_local=True)


def _titles(columns: Columns, has_no_clock: Bools) -> dict[int, str]:
    """Give the dates by the rows from which they hold. A report of several days has a title above each."""
    titles = {0: columns.layout.day or NO_DAY}
    rows = np.flatnonzero(has_no_clock)
    cells = [columns.cells(column).gather(rows).cast(pl.String).fill_null("") for column in range(columns.width)]
    for row, *row_cells in zip(rows.tolist(), *cells, strict=True):
        if day := named_day("", [row_cells]):
            titles[row] = day
    return titles
