"""The delayed inputs: as many past rows as the windows reach back, with gaps held and restarts warmed up."""

from collections.abc import Iterator, Sequence

import numpy as np

from softsense.arrays import Arrays, Flags, Floats, Ints
from softsense.sensor.features.windows import Windows
from softsense.sensor.reasons import FAILED, FROZEN, HELD, MISSING, OUT_OF_RANGE, WARMING_UP
from softsense.sensor.rows import Rows
from softsense.sensor.spec import Input
from softsense.sensor.validation.harmless import harmless_gap_rows

PIECE_CELLS = 200_000  # Long runs of rows go through in pieces of about this size, which stay in the processor's cache.
MAX_PIECE_ROWS = 2_048  # A model may widen each row to thousands of numbers.


class DelayBuffer:
    """Keeps the past of one series of rows, and makes the features of each new row.

    A missing row repeats its input's last value. After a gap longer than the look-back and the hold together, the
    input starts a new segment: the plant is taken to have been steady at the first new value. That rewrites only
    rows that no earlier estimate reads, so it makes no difference how the rows were cut into blocks.

    A gap is no fault if training often had the same, or if it is too short to matter beside `half_interval`.
    """

    def __init__(
        self, windows: Windows, described: Sequence[Input], period: int, hold: int, half_interval: float = 0.0
    ) -> None:
        inputs = len(described)
        self._usual_gap_rows = np.array([entry.usual_gap // period for entry in described])
        harmless_rows = np.minimum(harmless_gap_rows(described, half_interval), hold // period)
        self._covered_gap_rows = np.maximum(self._usual_gap_rows, harmless_rows)
        self._windows = windows
        self._period = period
        self._hold_rows = hold // period
        self._past_rows = max(windows.rows_back, 1)
        self._restart_rows = self._past_rows + self._hold_rows + 1  # this many missing rows end a segment
        self._piece_rows = min(max(PIECE_CELLS // max(windows.cells, inputs), 1), MAX_PIECE_ROWS)

        self._values: Floats = np.zeros((self._past_rows, inputs))
        self._cover: Floats = np.zeros((self._past_rows, inputs))
        self._flags: Flags = np.zeros((self._past_rows, inputs), np.uint16)
        self._age: Ints = np.full(inputs, self._restart_rows)  # rows since each input's last valid one
        self._time: int | None = None  # of the newest row
        self._is_clean = False  # whether every past row is free of gaps and flags

    def push(self, rows: Rows, flags: Flags) -> Iterator[tuple[Floats, Flags]]:
        """Take the next rows of inputs with their flags.

        Yield, a piece at a time, their (rows, features) means and the (rows, inputs) flags of their windows.
        """
        places = self._places(rows.time)
        self._time = rows.time.item(-1)
        if places.item(-1) < self._piece_rows:
            yield self._push_piece(rows, flags, places)
            return
        first = 0
        places_done = 0
        while first < len(rows):
            stop = max(int(places.searchsorted(places_done + self._piece_rows)), first + 1)
            yield self._push_piece(rows[first:stop], flags[first:stop], places[first:stop] - places_done)
            first = stop
            places_done = int(places[stop - 1]) + 1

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
        self._values = state["values"]
        self._cover = state["cover"]
        self._flags = state["flags"]
        self._age = state["age"]
        self._time = int(state["time"])
        self._is_clean = False

    def _places(self, times: Ints) -> Ints:
        """Give each new row's place on an unbroken grid that goes on from the newest past row."""
        previous = int(times[0]) - self._period if self._time is None else self._time
        if times.item(-1) - previous == len(times) * self._period:
            return np.arange(len(times))
        steps = np.diff(times, prepend=previous) // self._period
        # A gap is shortened to the least that restarts, so its length costs nothing.
        places: Ints = np.minimum(steps, self._restart_rows + 1).cumsum() - 1
        return places

    def _push_piece(self, rows: Rows, new_flags: Flags, places: Ints) -> tuple[Floats, Flags]:
        least_cover = np.minimum.reduce(rows.cover, axis=None)
        has_gaps = places.item(-1) >= len(places) or least_cover == 0 or np.count_nonzero(self._age)
        if has_gaps:
            return self._push_with_gaps(rows, new_flags, places)
        new_rows = places + self._past_rows
        values = np.concatenate((self._values, rows.values))
        if self._is_clean and least_cover == 1 and not np.count_nonzero(new_flags):
            self._values = values[-self._past_rows :]
            return self._windows.means(values, new_rows), new_flags
        cover = np.concatenate((self._cover, rows.cover))
        flags = np.concatenate((self._flags, new_flags))
        self._keep_newest(values, cover, flags)
        return self._windows.means(values, new_rows), self._windows.flags(flags, cover, new_rows)

    def _push_with_gaps(self, rows: Rows, new_flags: Flags, places: Ints) -> tuple[Floats, Flags]:
        new_rows = places + self._past_rows
        new_shape = (int(places[-1]) + 1, len(self._age))
        values = np.concatenate((self._values, np.full(new_shape, np.nan)))
        cover = np.concatenate((self._cover, np.zeros(new_shape)))
        flags = np.concatenate((self._flags, np.zeros(new_shape, np.uint16)))
        values[new_rows] = rows.values
        cover[new_rows] = rows.cover
        flags[new_rows] = new_flags
        ages = self._fill_gaps(values, flags)
        cover[self._past_rows :][(ages > 0) & (ages <= self._covered_gap_rows)] = 1
        age = ages[places]
        self._keep_newest(values, cover, flags)

        window_flags = self._windows.flags(flags, cover, new_rows)
        window_flags[age > self._usual_gap_rows] |= HELD
        failed = age > self._hold_rows
        cause = new_flags[failed] & (OUT_OF_RANGE | FROZEN)
        window_flags[failed] = FAILED | np.where(cause, cause, MISSING)
        return self._windows.means(values, new_rows), window_flags

    def _keep_newest(self, values: Floats, cover: Floats, flags: Flags) -> None:
        self._values = values[-self._past_rows :]
        self._cover = cover[-self._past_rows :]
        self._flags = flags[-self._past_rows :]
        self._is_clean = not np.count_nonzero(self._flags) and bool(self._cover.min() == 1)

    def _fill_gaps(self, values: Floats, flags: Flags) -> Ints:
        """Fill the gaps among the new rows in place, and give the age of each of their cells, in rows."""
        past = self._past_rows
        row_numbers = np.arange(past, len(values))[:, None]
        valid = ~np.isnan(values[past:])
        newest_valid = np.maximum.accumulate(np.where(valid, row_numbers, past - 1 - self._age), axis=0)
        age: Ints = row_numbers - newest_valid
        values[past:] = np.take_along_axis(values, np.maximum(newest_valid, past - 1), axis=0)

        age_before = np.concatenate((self._age[None], age[:-1]))
        for new_row, column in np.argwhere(valid & (age_before >= self._restart_rows)).tolist():
            first_of_segment = past + new_row
            assumed_past = slice(first_of_segment - past, first_of_segment)
            values[assumed_past, column] = values[first_of_segment, column]
            flags[assumed_past, column] = WARMING_UP
            flags[first_of_segment, column] |= WARMING_UP  # It may hold only the end of its period.
        self._age = np.minimum(age[-1], self._restart_rows)
        return age
