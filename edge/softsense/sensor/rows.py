"""Stamped samples to rows: one for each period `(t - period, t]` that holds a sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softsense.arrays import Arrays, Bools, Floats, Ints
from softsense.errors import InputError
from softsense.sensor.spec import Grid
from softsense.times import format_duration, format_stamp

MAX_LANES = 3_600
_BEFORE_ANY_STAMP = -(2**62)


@dataclass(frozen=True, slots=True)
class Rows:
    time: Ints  # (rows,) where each period ends
    values: Floats  # (rows, tags); not finite where a tag had no valid sample
    cover: NDArray[Any]  # (rows, tags); the share of the period that the value speaks for, or just whether it does

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, part: slice) -> "Rows":
        return Rows(self.time[part], self.values[part], self.cover[part])

    def columns(self, part: slice) -> "Rows":
        return Rows(self.time, self.values[:, part], self.cover[:, part])


def row_end(times: Ints, period: int, phase: int) -> Ints:
    """The time of the row that each stamp falls in."""
    return times + (phase - times) % period


def carry_forward(before: NDArray[Any], values: NDArray[Any], taken: Bools) -> NDArray[Any]:
    """(1 + rows, columns): `before`, and then for each row the newest of the `values` that are `taken`."""
    newest = np.maximum.accumulate(taken * np.arange(1, len(values) + 1)[:, None], axis=0)
    joined = np.vstack((before, values))
    joined[1:] = joined.take(newest * values.shape[1] + np.arange(values.shape[1]))
    return joined


def reduce_samples(ends: Ints, values: Floats, grid: Grid) -> Rows:
    """Reduce samples, given in order with the `row_end` of each, to means or snapshots."""
    valid = np.isfinite(values)
    changes = ends[1:] != ends[:-1]
    if changes.all():
        return Rows(ends, values, valid)
    starts = np.concatenate(([0], np.flatnonzero(changes) + 1))
    counts = np.diff(starts, append=len(ends))[:, None]
    if grid.rows == "snapshot":
        newest = np.maximum.reduceat(np.where(valid, np.arange(len(ends))[:, None], -1), starts)
        taken = np.where(newest < 0, np.nan, np.take_along_axis(values, newest, axis=0))
        return Rows(ends[starts], taken, np.maximum(newest + 1 - starts[:, None], 0) / counts)
    found = np.add.reduceat(valid, starts, dtype=np.int64)
    with np.errstate(all="ignore"):
        return Rows(ends[starts], np.add.reduceat(np.where(valid, values, 0.0), starts) / found, found / counts)


class SampleBuffer:
    """Keeps samples until their rows have closed.

    With a `step` shorter than the period, rows overlap. They then fall into `period / step` lanes, each an
    ordinary series of rows with a phase of its own, so a model only ever sees what it was trained on.
    """

    def __init__(self, grid: Grid, step: int) -> None:
        if step <= 0 or grid.period % step or grid.period // step > MAX_LANES:
            raise InputError(
                f"update_every is {format_duration(step)}; it must divide the model's period, "
                f"{format_duration(grid.period)}, into at most {MAX_LANES:,} equal parts"
            )
        self._grid, self._step = grid, step
        self._times: list[Ints] = []
        self._values: list[Floats] = []
        self._closed = _BEFORE_ANY_STAMP  # the newest grid time whose row is done
        self._earliest = _BEFORE_ANY_STAMP  # no later sample may be stamped before this

    def add(self, times: Ints, values: Floats) -> None:
        if not len(times):
            return
        if times[0] < self._earliest or (len(times) > 1 and (times[1:] < times[:-1]).any()):
            raise InputError(
                f"the samples from {format_stamp(int(times[0]))} on are out of order; "
                "give them oldest first, and later than the time that the sensor was advanced to"
            )
        self._times.append(times)
        self._values.append(values)
        self._earliest = int(times[-1])

    def close_alone(self, time: int) -> bool:
        """If a sample at `time` would be a whole row by itself, count that row as closed."""
        grid = self._grid
        if self._times or time < self._earliest or self._step != grid.period or (time - grid.phase) % grid.period:
            return False
        self._closed, self._earliest = time, time + 1
        return True

    def export_state(self) -> Arrays:
        times, values = (np.concatenate(own) if own else np.empty(0) for own in (self._times, self._values))
        return {"times": times, "values": values, "marks": np.array([self._closed, self._earliest])}

    def restore_state(self, state: Arrays) -> None:
        self._times, self._values = ([state[name]] if len(state[name]) else [] for name in ("times", "values"))
        self._closed, self._earliest = state["marks"].tolist()

    def close(self, time: int) -> dict[int, Rows]:
        """Close the rows that end by `time`, and give them by the phase of their lane."""
        period, step, before = self._grid.period, self._step, self._closed
        self._earliest = max(self._earliest, time + 1)
        newest = time - (time - self._grid.phase) % step
        self._closed = max(before, newest)
        if newest <= before or not self._times:
            return {}
        times, values = np.concatenate(self._times), np.concatenate(self._values)
        lanes = {}
        for end in range(newest, max(before, newest - period), -step):
            ends = row_end(times, period, end)
            first, last = ends.searchsorted((before, newest), side="right")
            if first < last:
                lanes[end % period] = reduce_samples(ends[first:last], values[first:last], self._grid)
        needed = int(times.searchsorted(newest + step - period, side="right"))
        if needed == len(times):
            self._times, self._values = [], []
        else:
            self._times, self._values = [times[needed:].copy()], [values[needed:].copy()]
        return lanes
