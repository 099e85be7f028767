"""Past raw estimates, for references that come late. The older they get, the fewer are kept."""

import math
import struct
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from softsense.arrays import Arrays, Floats, Ints

# Every estimate is kept for twice this many steps, then every second one until it is twice as old, and so on. A
# sample's time is thus matched to a thousandth of its lateness, and a week of seconds takes 6,000 entries.
STEPS_A_STRIDE = 512
THIN_EVERY = 256


class LoggedEstimate(NamedTuple):
    raw: float
    change: float  # what the correction added
    terms: Floats


class EstimateLog:
    def __init__(self, step: int, terms: int, longest: int) -> None:
        self._step, self._longest, self._origin = step, longest, 0
        self._times, self._packed, self._thin_at = array("q"), bytearray(), 2 * STEPS_A_STRIDE
        # Terms are near 1 in size, and three digits of them are plenty.
        self._entry = np.dtype([("raw", "<f8"), ("change", "<f4"), ("terms", "<f2", (terms,))])
        self._packing = struct.Struct(f"<df{terms}e")

    def add(self, times: Ints, raw: Floats, change: Floats | float, terms: Floats) -> None:
        entries = np.empty(len(times), self._entry)
        entries["raw"], entries["change"], entries["terms"] = raw, change, terms
        self._times.frombytes(times.tobytes())
        self._packed += entries.tobytes()

    def add_uncorrected(self, time: int, raw: float, terms: Sequence[float]) -> None:
        self._times.append(time)
        self._packed += self._packing.pack(raw, 0.0, *terms)

    def find(self, time: int, now: int) -> LoggedEstimate | None:
        """The row that holds `time`, as closely as it is still kept at `now`."""
        age = (now - time) // self._step + 1
        spacing = int(_stride(age + 2 * _stride(age))) * self._step
        wanted = time if spacing == self._step else time + spacing // 2 - (time + spacing // 2 - self._origin) % spacing
        row, size = bisect_left(self._times, wanted), self._entry.itemsize
        if now - time > self._longest or row == len(self._times) or self._times[row] - wanted >= self._step:
            return None
        raw, change, terms = np.frombuffer(self._packed[row * size : (row + 1) * size], self._entry).item()
        return None if math.isnan(raw) else LoggedEstimate(raw, change, np.array(terms, np.float64))

    def thin(self, now: int) -> None:
        if len(self._times) > self._thin_at:
            times, entries = self._arrays()
            ages = (now - times) // self._step
            kept = ((times - self._origin) // self._step % _stride(ages) == 0) & (now - times <= 2 * self._longest)
            self._set(times[kept], entries[kept])

    def export_state(self) -> Arrays:
        times, entries = self._arrays()
        return {"past_times": times, "past_entries": entries, "past_origin": np.array(self._origin)}

    def restore_state(self, state: Arrays, shift: int) -> None:
        """The saved rows go before any newer ones that it has."""
        if len(state["past_times"]) and state["past_entries"].dtype == self._entry:
            (times, entries), saved = self._arrays(), state["past_times"] + shift
            newer, self._origin = times > saved[-1], int(state["past_origin"]) + shift
            self._set(np.append(saved, times[newer]), np.append(state["past_entries"], entries[newer]))

    def _arrays(self) -> tuple[Ints, NDArray[np.void]]:
        return np.array(self._times, np.int64), np.frombuffer(bytes(self._packed), self._entry)

    def _set(self, times: Ints, entries: NDArray[np.void]) -> None:
        self._times, self._packed = array("q", times.tobytes()), bytearray(entries.tobytes())
        self._thin_at = len(times) + THIN_EVERY


def _stride(age: Ints | int) -> Ints:
    stride: Ints = 1 << np.frexp(np.maximum(age // STEPS_A_STRIDE, 1))[1].astype(np.int64) - 1
    return stride
