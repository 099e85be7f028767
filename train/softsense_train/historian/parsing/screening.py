"""Rows without a time and cells without a good number are left out here, and each kind of loss gets a note."""

from collections import Counter

import numpy as np

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.sentinels import sentinel_in

# More unreadable stamps than a footer and the odd slip explain mean that the column was misunderstood.
MAX_UNSTAMPED_SHARE = 0.02
MAX_UNSTAMPED_ROWS = 5  # so many are allowed however short the file is
MIN_HUGE_VALUE = 1e15  # no instrument reads this much: it is a historian's "no value", or a mean that took one in


class CellScreen:
    """Screens the stamps and values of one sheet, and keeps the notes and the counts by tag."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.notes: list[str] = []
        self.bad_cells: Counter[str] = Counter()
        self.huge_cells: Counter[str] = Counter()

    def note_unstamped_rows(self, time_column: int, stamped: Bools, values: Floats) -> None:
        """Note the rows that have (rows, tags) `values` but are not `stamped`. Refuse a sheet with many of them."""
        lost = np.flatnonzero(~stamped)[np.isfinite(values[~stamped]).any(axis=1)]
        if not len(lost):
            return
        cause = f"no usable time in {len(lost):,} of its rows, first on {self._columns.cite(int(lost[0]), time_column)}"
        if len(lost) > max(MAX_UNSTAMPED_ROWS, MAX_UNSTAMPED_SHARE * len(stamped)):
            raise InputError(f"{cause}. Write times like 2027-01-31 14:05:00, and check any --timezone")
        self.notes.append(f"{cause}; left out")

    def blank_bad_values(self, tag: str, column: int, values: Floats, written: Bools, rows: Ints | None = None) -> None:
        """Set sentinels, infinities and huge values to NaN in place. Count them, and the cells that held no number.

        `values` and `written` are a tag's (samples,). `rows` are their rows in the sheet, unless they fill `column`.
        """
        low = np.fmin.reduce(values, initial=np.inf)
        high = np.fmax.reduce(values, initial=-np.inf)
        sentinel = sentinel_in(values, low, high)
        if sentinel is not None:
            values[values == sentinel] = np.nan
        elif -MIN_HUGE_VALUE < low <= high < MIN_HUGE_VALUE and not np.isnan(values.sum()):
            return  # the usual case, which needs no array of flags
        finite = np.isfinite(values)
        faults = [
            ("no good number", self.bad_cells, ~finite),
            (f"a value over {MIN_HUGE_VALUE:g}", self.huge_cells, finite & (np.abs(values) >= MIN_HUGE_VALUE)),
        ]
        for cause, counts, is_faulty in faults:
            faulty = np.flatnonzero(written & is_faulty)
            if len(faulty):
                first = self._columns.cite(int(faulty[0] if rows is None else rows[faulty[0]]), column)
                self.notes.append(f"{tag!r} has {cause} in {len(faulty):,} of its cells, first on {first}")
                counts[tag] += len(faulty)
                values[faulty] = np.nan
