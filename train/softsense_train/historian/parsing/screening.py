"""Rows without a time and cells without a good number are left out here, and each kind of loss gets a note."""

from collections import Counter

import numpy as np

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.sentinels import sentinels_in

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
            self._note_remarks(time_column, stamped)
            return
        cause = f"no usable time in {len(lost):,} of its rows, first on {self._columns.cite(int(lost[0]), time_column)}"
        if len(lost) > max(MAX_UNSTAMPED_ROWS, MAX_UNSTAMPED_SHARE * len(stamped)):
            raise InputError(f"{cause}. Give --time-format, and check any --timezone")
        self.notes.append(f"{cause}; left out")

    def _note_remarks(self, time_column: int, stamped: Bools) -> None:
        if stamped.all():
            return
        remarks = np.flatnonzero(~stamped & self._columns.written(time_column).to_numpy())
        if len(remarks):
            first = self._columns.cite(int(remarks[0]), time_column)
            self.notes.append(
                f"{len(remarks):,} of its rows have neither a time nor a value, first on {first}; left out"
            )

    def note_skipped_times(self, time_column: int, rows: Ints, of_rows: int) -> None:
        """Note the rows whose local time the clocks skipped in spring."""
        first = self._columns.cite(int(rows[0]), time_column)
        self.notes.append(
            f"{len(rows):,} of {of_rows:,} times do not exist in that --timezone, first on {first}; left out"
        )

    def read_quantities(self, column: int, values: Floats, written: Bools, rows: Ints) -> str:
        """Fill in, in place, the values of a tag whose cells mostly carry its unit, and give that unit.

        Where only a few cells carry letters, those are a mark such as C for calibration, and the cell stays bad.
        """
        if not np.isnan(values.sum()):
            return ""
        unread = np.flatnonzero(written & np.isnan(values))
        plain_count = np.isfinite(values).sum()
        if len(unread) <= plain_count:
            return ""
        numbers, units = self._columns.quantities(self._columns.text(column).gather(rows[unread]))
        if units.count() <= plain_count:
            return ""
        unit: str = units.drop_nulls().mode().sort()[0]
        others = (units != unit).arg_true()
        if len(others):
            raise InputError(
                f"{self._columns.name(column)} is mostly in {unit!r}, but not on "
                f"{self._columns.cite(int(rows[unread[others[0]]]), column)}; export it in one unit, or give "
                "--ignore-column or --mode-column"
            )
        values[unread] = numbers
        return unit

    def blank_bad_values(self, tag: str, column: int, values: Floats, written: Bools, rows: Ints) -> None:
        """Set sentinels, infinities and huge values to NaN in place. Count them, and the cells that held no number.

        `values` and `written` are a tag's (samples,). `rows` are their rows in the sheet.
        """
        low = np.fmin.reduce(values, initial=np.inf)
        high = np.fmax.reduce(values, initial=-np.inf)
        sentinels = sentinels_in(values, low, high)
        if sentinels:
            values[np.isin(values, sentinels)] = np.nan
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
                first = self._columns.cite(int(rows[faulty[0]]), column)
                self.notes.append(f"{tag!r} has {cause} in {len(faulty):,} of its cells, first on {first}")
                counts[tag] += len(faulty)
                values[faulty] = np.nan
