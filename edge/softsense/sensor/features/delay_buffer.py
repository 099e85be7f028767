"""The delayed inputs: as many past rows as the windows reach back, with gaps held and restarts warmed up."""

from collections.abc import Iterator

import numpy as np

from softsense.arrays import Arrays, Flags, Floats, Ints
from softsense.sensor.features.windows import Windows
from softsense.sensor.reasons import FAILED, FROZEN, HELD, MISSING, OUT_OF_RANGE, WARMING_UP
from softsense.sensor.rows import Rows

# Long runs of rows go through in pieces of about this many cells, which stay in the processor's cache.
PIECE_CELLS = 200_000
MAX_PIECE_ROWS = 2_048  # a model may widen each row to thousands of numbers


class DelayBuffer:
    """One lane's past.

    A missing row repeats its input's last value. After a gap longer than the look-back and the hold together, the
    input starts a new segment: the plant is taken to have been steady at the first new value. That rewrites only
    rows that no earlier estimate reads, so it makes no difference how the rows were cut into blocks.
    """

    def __init__(self, windows: Windows, inputs: int, period: int, hold: int) -> None:
        self._windows, self._period = windows, period
        self._hold = hold // period
        self._kept = max(windows.rows_back, 1)
        self._restart = self._kept + self._hold + 1  # this many missing rows end a segment
        self._piece = min(max(PIECE_CELLS // max(windows.cells, inputs), 1), MAX_PIECE_ROWS)
        self._values: Floats = np.zeros((self._kept, inputs))
        self._cover: Floats = np.zeros((self._kept, inputs))
        self._flags: Flags = np.zeros((self._kept, inputs), np.uint16)
        self._age: Ints = np.full(inputs, self._restart)  # rows since each input's last valid one
        self._time: int | None = None
        self._clean = False  # no gap or flag in any kept row

    def push(self, rows: Rows, flags: Flags) -> Iterator[tuple[Floats, Flags]]:
        """Take checked rows; yield, a piece at a time, their (rows, features) means and (rows, inputs) flags."""
        before = int(rows.time[0]) - self._period if self._time is None else self._time
        self._time = int(rows.time[-1])
        if self._time - before == len(rows) * self._period:
            places = np.arange(len(rows))
        else:  # a gap is shortened to the least that restarts, so its length costs nothing
            places = np.minimum(np.diff(rows.time, prepend=before) // self._period, self._restart + 1).cumsum() - 1
        first = done = 0
        while first < len(rows):
            last = max(int(places.searchsorted(done + self._piece)), first + 1)
            yield self._push_piece(rows[first:last], flags[first:last], places[first:last] - done)
            first, done = last, int(places[last - 1]) + 1

    def is_clean_until(self, time: int) -> bool:
        """Whether nothing is wrong with any kept row, and `time` is that of the next."""
        return self._clean and time - self._period == self._time

    def push_clean(self, time: int, values: Floats) -> Floats:
        """Then, for one sound row: its (1, features) means."""
        rows = np.concatenate((self._values, values[None]))
        self._time, self._values = time, rows[1:]
        return self._windows.means(rows)

    def export_state(self) -> Arrays:
        return {
            "values": self._values,
            "cover": self._cover,
            "flags": self._flags,
            "age": self._age,
            "time": np.array(self._time),
        }

    def restore_state(self, state: Arrays) -> None:
        if state["values"].shape != self._values.shape:
            raise ValueError("the saved history is of another model")
        self._values, self._cover, self._flags, self._age = (
            state[name] for name in ("values", "cover", "flags", "age")
        )
        self._time, self._clean = int(state["time"]), False

    def _push_piece(self, rows: Rows, new_flags: Flags, places: Ints) -> tuple[Floats, Flags]:
        kept, at = self._kept, places + self._kept
        length = int(at[-1]) + 1
        if length == kept + len(rows) and rows.cover.min() > 0 and not np.count_nonzero(self._age):  # nothing to fill
            values = np.concatenate((self._values, rows.values))
            if self._clean and rows.cover.min() == 1 and not np.count_nonzero(new_flags):
                self._values = values[-kept:]
                return self._windows.means(values, at), new_flags
            cover, flags = np.concatenate((self._cover, rows.cover)), np.concatenate((self._flags, new_flags))
            self._keep(values, cover, flags)
            return self._windows.means(values, at), self._windows.flags(flags, cover, at)

        values = np.full((length, len(self._age)), np.nan)
        cover, flags = np.zeros(values.shape), np.zeros(values.shape, np.uint16)
        values[:kept], cover[:kept], flags[:kept] = self._values, self._cover, self._flags
        values[at], cover[at], flags[at] = rows.values, rows.cover, new_flags
        age = self._fill(values, flags)[places]
        self._keep(values, cover, flags)

        found = self._windows.flags(flags, cover, at)
        found[age > 0] |= HELD
        failed = age > self._hold
        cause = new_flags[failed] & (OUT_OF_RANGE | FROZEN)
        found[failed] = FAILED | np.where(cause, cause, MISSING)
        return self._windows.means(values, at), found

    def _keep(self, values: Floats, cover: Floats, flags: Flags) -> None:
        self._values, self._cover, self._flags = values[-self._kept :], cover[-self._kept :], flags[-self._kept :]
        self._clean = not np.count_nonzero(self._flags) and bool(self._cover.min() == 1)

    def _fill(self, values: Floats, flags: Flags) -> Ints:
        """Fill the gaps among the new rows in place, and give the age of each of their cells."""
        kept = self._kept
        place = np.arange(kept, len(values))[:, None]
        valid = ~np.isnan(values[kept:])
        newest_valid = np.maximum.accumulate(np.where(valid, place, kept - 1 - self._age), axis=0)
        age: Ints = place - newest_valid
        values[kept:] = np.take_along_axis(values, np.maximum(newest_valid, kept - 1), axis=0)
        age_before = np.concatenate((self._age[None], age[:-1]))
        for row, column in np.argwhere(valid & (age_before >= self._restart)).tolist():
            # The first row warms up too: it may hold only the end of its period.
            values[row : row + kept, column] = values[row + kept, column]
            flags[row : row + kept, column] = WARMING_UP
            flags[row + kept, column] |= WARMING_UP
        self._age = np.minimum(age[-1], self._restart)
        return age
