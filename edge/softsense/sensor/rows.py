"""Stamped samples become rows here: one for each period `(t - period, t]` that holds a sample."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softsense.arrays import Arrays, Bools, Floats, Ints, joined, repeated
from softsense.errors import InputError
from softsense.sensor.spec import Grid
from softsense.times import format_duration, format_stamp

MAX_PHASES = 3_600  # an hourly model may be updated every second; each phase costs a pipeline's memory
BEFORE_ANY_STAMP = -(2**62)  # far from the limit of 64 bits, so that a stamp less this does not overflow
_TRUE = np.array([True])


@dataclass(slots=True)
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
    """Give the time of the row that each stamp falls in."""
    return times + (phase - times) % period


def carry_forward(before: NDArray[Any], values: NDArray[Any], taken: Bools) -> NDArray[Any]:
    """Fill each column forward from the cells that are `taken`, starting with the (columns,) values of `before`.

    `values` and `taken` are (rows, columns). The result is (1 + rows, columns), with `before` as its first row. So
    `result[1:]` is the newest taken value as of each row, and `result[:-1]` is the same as of the row before.
    """
    filled = np.concatenate((before[None], values))
    if np.count_nonzero(taken) < taken.size:
        columns = values.shape[1]
        newest_taken = np.maximum.accumulate(taken * np.arange(1, len(values) + 1)[:, None], axis=0)
        filled[1:] = filled.take(newest_taken * columns + np.arange(columns))
    return filled


def times_of_newest(before: Ints, times: Ints, taken: Bools) -> Ints:
    """As `carry_forward`, give the time of each column's newest `taken` cell, from the rows' rising (rows,) times."""
    filled = np.empty((1 + len(times), len(before)), np.int64)
    filled[0] = before
    filled[1:] = times[:, None]
    if np.count_nonzero(taken) < taken.size:
        filled[1:] = np.maximum.accumulate(np.where(taken, filled[1:], before), axis=0)
    return filled


def reduce_samples(ends: Ints, values: Floats, grid: Grid) -> Rows:
    """Reduce (samples, tags) values, given in order with the `row_end` of each, to means or snapshots."""
    valid = np.isfinite(values)
    if len(ends) == 1:
        return Rows(ends, values, valid)
    starts_new_row = ends[1:] != ends[:-1]
    if np.count_nonzero(starts_new_row) == len(starts_new_row):
        return Rows(ends, values, valid)
    edges = np.concatenate((_TRUE, starts_new_row, _TRUE)).nonzero()[0]
    starts = edges[:-1]
    sample_counts = (edges[1:] - starts)[:, None]

    if grid.rows == "snapshot":
        newest_valid = np.maximum.reduceat(np.where(valid, np.arange(len(ends))[:, None], -1), starts)
        snapshots = np.where(newest_valid < 0, np.nan, np.take_along_axis(values, newest_valid, axis=0))
        # A snapshot from early in its period says little about the period's end.
        cover = np.maximum(newest_valid + 1 - starts[:, None], 0) / sample_counts
        return Rows(ends[starts], snapshots, cover)

    valid_counts = np.add.reduceat(valid, starts, dtype=np.float64)
    if np.count_nonzero(valid) < valid.size:
        values = np.where(valid, values, 0.0)
    with np.errstate(all="ignore"):
        means = np.add.reduceat(values, starts) / valid_counts
    return Rows(ends[starts], means, valid_counts / sample_counts)


class SampleBuffer:
    """Keeps samples until their rows have closed.

    With a `step` shorter than the period, rows overlap. They then fall into `period / step` ordinary series of rows,
    each with a phase of its own, so a model only ever sees what it was trained on.

    `prepare` turns the stamps and values of some samples into the columns that the rows are made of. It sees each
    sample once, and in order. Single samples wait for the end of their row, so that it runs once for all of them.
    """

    def __init__(self, grid: Grid, step: int, prepare: Callable[[Ints, Floats], Floats] | None = None) -> None:
        if step <= 0 or grid.period % step or grid.period // step > MAX_PHASES:
            raise InputError(
                f"update_every is {format_duration(step)}; it must divide the model's period, "
                f"{format_duration(grid.period)}, into at most {MAX_PHASES:,} equal parts"
            )
        self._grid = grid
        self._step = step
        self._prepare = prepare
        self._single_times: list[int] = []  # These are newer than the blocks, and not yet prepared.
        self._single_values: list[Floats] = []
        self._time_blocks: list[Ints] = []
        self._value_blocks: list[Floats] = []
        self._closed_until = BEFORE_ANY_STAMP  # the end of the newest row that is done
        self._earliest_allowed = BEFORE_ANY_STAMP  # no later sample may be stamped before this

    def add(self, times: Ints, values: Floats) -> None:
        """Take (samples,) stamps and (samples, tags) values."""
        if not len(times):
            return
        if times[0] < self._earliest_allowed or np.count_nonzero(times[1:] < times[:-1]):
            raise _out_of_order(int(times[0]))
        self._join_singles()
        self._store(times, values)
        self._earliest_allowed = int(times[-1])

    def take(self, time: int, sample: Floats) -> dict[int, Rows]:
        """Add one (tags,) sample, and `close` the rows that end by its time."""
        if time < self._earliest_allowed:
            raise _out_of_order(time)
        self._single_times.append(time)
        self._single_values.append(sample)
        return self.close(time)

    def close(self, time: int) -> dict[int, Rows]:
        """Close the rows that end by `time`, and give them by the phase of their series."""
        self._earliest_allowed = max(self._earliest_allowed, time + 1)
        if time < self._closed_until + self._step:
            return {}
        period = self._grid.period
        closed_before = self._closed_until
        newest_end = time - (time - self._grid.phase) % self._step
        self._closed_until = newest_end
        self._join_singles()
        if not self._time_blocks:
            return {}

        times = joined(self._time_blocks)
        values = joined(self._value_blocks)
        if self._step == period and times.item(-1) <= newest_end:  # No rows overlap, and no sample is left over.
            self._time_blocks = []
            self._value_blocks = []
            is_one_row = times.item(0) > newest_end - period
            ends = repeated(newest_end, len(times)) if is_one_row else row_end(times, period, newest_end)
            return {newest_end % period: reduce_samples(ends, values, self._grid)}

        rows_by_phase = {}
        for last_end in range(newest_end, max(closed_before, newest_end - period), -self._step):
            ends = row_end(times, period, last_end)
            first, stop = ends.searchsorted((closed_before, newest_end), side="right")
            if first < stop:
                rows_by_phase[last_end % period] = reduce_samples(ends[first:stop], values[first:stop], self._grid)

        # The next row to close starts one period before its end, and needs every sample since then.
        first_needed = int(times.searchsorted(newest_end + self._step - period, side="right"))
        self._keep(times[first_needed:].copy(), values[first_needed:].copy())
        return rows_by_phase

    def export_state(self) -> Arrays:
        self._join_singles()
        return {
            "times": np.concatenate(self._time_blocks) if self._time_blocks else np.empty(0),
            "values": np.concatenate(self._value_blocks) if self._value_blocks else np.empty(0),
            "marks": np.array([self._closed_until, self._earliest_allowed]),
        }

    def restore_state(self, state: Arrays) -> None:
        self._single_times = []
        self._single_values = []
        self._keep(state["times"], state["values"])
        self._closed_until, self._earliest_allowed = state["marks"].tolist()

    def _join_singles(self) -> None:
        if self._single_times:
            self._store(np.array(self._single_times, np.int64), np.array(self._single_values))
            self._single_times = []
            self._single_values = []

    def _store(self, times: Ints, values: Floats) -> None:
        self._value_blocks.append(self._prepare(times, values) if self._prepare else values)
        self._time_blocks.append(times)

    def _keep(self, times: Ints, values: Floats) -> None:
        self._time_blocks = [times] if len(times) else []
        self._value_blocks = [values] if len(times) else []


def _out_of_order(first: int) -> InputError:
    return InputError(
        f"the samples from {format_stamp(first)} on are out of order; "
        "give them oldest first, and later than the time that the sensor was advanced to"
    )
