"""A recurrent network over a window, at one interpreter call a row.

The TFLite graph is one step of the cell for all the overlapping windows in flight: it takes the newest row and
their states, and gives the estimate of the window that has just ended and the states moved up by one. Those states
are only a cache. If a window does not carry on from the one before, all of its rows are fed in, which flushes them.
"""

import math
from copy import copy

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models.tflite import open_interpreter
from softsense.sensor.spec import Settings

GRAPH = "cell.tflite"


class Recurrent:
    """The forward pass. Its features are the inputs' newest row, then the row before, and so on."""

    def __init__(self, settings: Settings, arrays: Arrays) -> None:
        self._interpreter = open_interpreter(arrays[GRAPH].tobytes())
        row, state = self._interpreter.get_input_details()
        estimate, next_state = self._interpreter.get_output_details()
        self._inputs = int(row["shape"][1])
        self._row_in = row["index"]
        self._state_in = state["index"]
        self._estimate_out = estimate["index"]
        self._state_out = next_state["index"]
        self._state = np.zeros(state["shape"], np.float32)
        self._fed: bytes | None = None  # the rows that the states have seen, as the next window would hold them

    def fresh(self) -> "Recurrent":
        """Give the same network with a cache of its own. The interpreter keeps nothing, so it is shared."""
        return copy(self)

    def __call__(self, x: Floats) -> Floats:
        return np.array([self._estimate(x[row : row + 1]) for row in range(len(x))])

    def _estimate(self, window: Floats) -> float:
        inputs = self._inputs
        interpreter = self._interpreter
        content = window.tobytes()
        carries_on = self._fed is not None and content.endswith(self._fed)
        self._fed = None
        oldest_to_feed = 0 if carries_on else window.shape[1] - inputs
        for start in range(oldest_to_feed, -1, -inputs):
            row = window[:, start : start + inputs].astype(np.float32)
            if not math.isfinite(sum(row.tolist()[0])):  # integer kernels would make a plausible number of NaN
                return math.nan
            interpreter.set_tensor(self._row_in, row)
            interpreter.set_tensor(self._state_in, self._state)
            interpreter.invoke()
            self._state = interpreter.get_tensor(self._state_out)
        self._fed = content[: -inputs * window.itemsize]
        estimate: float = interpreter.get_tensor(self._estimate_out).item()
        return estimate


load = Recurrent
