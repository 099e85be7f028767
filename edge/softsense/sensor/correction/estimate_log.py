"""Past raw estimates, for references that come late. The older they get, the fewer are kept."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from softsense.arrays import Arrays, Floats, Ints
from softsense.sensor.familiarity import NO_NOVELTY

# Every estimate is kept for twice this many steps, then every second one until it is twice as old, and so on. A
# sample's time is thus matched to a thousandth of its lateness, and a week of seconds takes 6,000 entries.
STEPS_A_STRIDE = 512
THIN_EVERY = 256  # entries; thinning copies the whole log, so it is not done for each


class LoggedEstimate(NamedTuple):
    raw: float
    change: float  # what the correction added to it
    terms: Floats
    half_interval: float  # as the filter made it, before any widening for novelty
    novelty: Sequence[float]  # as in `familiarity`
    is_sound: bool  # whether its inputs were, so that its error is the model's own


def entry_type(terms: int) -> np.dtype[np.void]:
    """Give the packed form of a `LoggedEstimate`. Terms are near 1 in size, and three digits of them are plenty."""
    formats = ["<f8", "<f4", ("<f2", (terms,)), "<f4", ("<f4", (len(NO_NOVELTY),)), "?"]
    return np.dtype(list(zip(LoggedEstimate._fields, formats, strict=True)))


class EstimateLog:
    """Holds the estimates as packed bytes, since a gateway keeps thousands for each of its sensors."""

    def __init__(self, step: int, terms: int, max_age: int) -> None:
        self._step = step
        self._max_age = max_age
        self._entry_type = entry_type(terms)
        self._times = array("q")
        self._entries = bytearray()
        self._origin = 0  # Of a stride's estimates, the one that is kept lies a whole number of strides from this time.
        self._thin_at = 2 * STEPS_A_STRIDE

    def new_entries(self, rows: int) -> NDArray[np.void]:
        """Give entries to fill in and `add`. A raw value of NaN stands for a row that had no estimate."""
        return np.empty(rows, self._entry_type)

    def add(self, times: Ints, entries: NDArray[np.void]) -> None:
        self._times.frombytes(times.tobytes())
        self._entries += entries.tobytes()

    def find(self, time: int, now: int) -> LoggedEstimate | None:
        """Give the estimate of the row that holds `time`, or the nearest that is sure to be still kept at `now`.

        The answer must not depend on when the log was last thinned, so it is worked out from the age alone.
        """
        if now - time > self._max_age:
            return None
        age = (now - time) // self._step + 1
        # The wanted estimate may be up to a stride older than `time`, and so be thinned already to the next stride.
        spacing = _stride(age + 2 * _stride(age)) * self._step
        wanted = time
        if spacing > self._step:
            halfway_on = time + spacing // 2
            wanted = halfway_on - (halfway_on - self._origin) % spacing
        row = bisect_left(self._times, wanted)
        if row == len(self._times) or self._times[row] - wanted >= self._step:
            return None
        size = self._entry_type.itemsize
        raw, change, terms, *rest = np.frombuffer(self._entries[row * size : (row + 1) * size], self._entry_type).item()
        if math.isnan(raw):
            return None
        return LoggedEstimate(raw, change, np.array(terms, np.float64), *rest)

    def thin(self, now: int) -> None:
        """Drop the estimates that their age no longer calls for."""
        if len(self._times) <= self._thin_at:
            return
        times, entries = self._as_arrays()
        ages = (now - times) // self._step
        on_stride = (times - self._origin) // self._step % _strides(ages) == 0
        keep = on_stride & (now - times <= 2 * self._max_age)
        self._replace_all(times[keep], entries[keep])

    def export_state(self) -> Arrays:
        times, entries = self._as_arrays()
        return {"past_times": times, "past_entries": entries, "past_origin": np.array(self._origin)}

    def restore_state(self, state: Arrays, shift: int) -> None:
        """Put the saved estimates, moved by `shift`, before any newer ones that it has."""
        if not len(state["past_times"]) or state["past_entries"].dtype != self._entry_type:
            return
        times, entries = self._as_arrays()
        saved_times = state["past_times"] + shift
        newer = times > saved_times[-1]
        self._origin = int(state["past_origin"]) + shift
        self._replace_all(np.append(saved_times, times[newer]), np.append(state["past_entries"], entries[newer]))

    def _as_arrays(self) -> tuple[Ints, NDArray[np.void]]:
        return np.array(self._times, np.int64), np.frombuffer(bytes(self._entries), self._entry_type)

    def _replace_all(self, times: Ints, entries: NDArray[np.void]) -> None:
        self._times = array("q", times.tobytes())
        self._entries = bytearray(entries.tobytes())
        self._thin_at = len(times) + THIN_EVERY


def _stride(age: int) -> int:
    """Give the steps between kept estimates at an age in steps: the largest power of two in age / STEPS_A_STRIDE."""
    return 1 << (max(age // STEPS_A_STRIDE, 1).bit_length() - 1)


def _strides(ages: Ints) -> Ints:
    """Give the `_stride` of each age. Ages come in runs that share one."""
    runs, places = np.unique(ages // STEPS_A_STRIDE, return_inverse=True)
    return np.array([_stride(run * STEPS_A_STRIDE) for run in runs.tolist()])[places]
