"""Past raw estimates, for references that come late. The older they get, the fewer are kept."""

from array import array
from bisect import bisect_left

import numpy as np

from softsense.arrays import Arrays, Floats, Ints

# Every estimate is kept for twice this many steps, then every second one until it is twice as old, and so on. A
# sample's time is thus matched to a thousandth of its lateness, and a week of seconds takes 6,000 entries.
STEPS_A_STRIDE = 512
THIN_EVERY = 256


class Past:
    def __init__(self, step: int, terms: int, longest: int) -> None:
        self._step, self._terms, self._longest = step, terms, longest
        self._times, self._raw, self._packed = array("q"), array("d"), bytearray()
        self._thin_at = 2 * STEPS_A_STRIDE

    def add(self, times: Ints, outputs: Floats) -> None:
        """Take the model's (rows, 1 + terms) outputs. Terms are near 1 in size, and three digits are plenty."""
        self._times.frombytes(times.tobytes())
        self._raw.frombytes(outputs[:, 0].tobytes())
        self._packed += outputs[:, 1:].astype(np.float16).tobytes()

    def find(self, time: int, now: int) -> tuple[float, Floats] | None:
        """The estimate and terms of the row that holds `time`, as closely as they are still kept at `now`."""
        age = (now - time) // self._step + 1
        spacing = int(_stride(age + 2 * _stride(age))) * self._step
        wanted = time if spacing == self._step else (time + spacing // 2) // spacing * spacing
        row = bisect_left(self._times, wanted)
        if now - time > self._longest or row == len(self._times) or self._times[row] - wanted >= self._step:
            return None
        packed = self._packed[2 * self._terms * row : 2 * self._terms * (row + 1)]
        return self._raw[row], np.frombuffer(packed, np.float16).astype(np.float64)

    def thin(self, now: int) -> None:
        if len(self._times) > self._thin_at:
            state = self.export_state()
            ages = (now - state["past_times"]) // self._step
            kept = (state["past_times"] // self._step % _stride(ages) == 0) & (ages * self._step <= 2 * self._longest)
            self.restore_state({name: own[kept] for name, own in state.items()})

    def export_state(self) -> Arrays:
        terms = np.frombuffer(bytes(self._packed), np.float16).reshape(len(self._times), self._terms)
        return {"past_times": np.array(self._times), "past_raw": np.array(self._raw), "past_terms": terms}

    def restore_state(self, state: Arrays) -> None:
        self._times, self._raw = array("q", state["past_times"].tobytes()), array("d", state["past_raw"].tobytes())
        self._packed, self._thin_at = bytearray(state["past_terms"].tobytes()), len(self._times) + THIN_EVERY


def _stride(age: Ints | int) -> Ints:
    stride: Ints = 1 << np.frexp(np.maximum(age // STEPS_A_STRIDE, 1))[1].astype(np.int64) - 1
    return stride
