"""The references that count, in the order of their samples, and the belief that they add up to."""

import math
from bisect import bisect_left

import numpy as np

from softsense.arrays import Arrays
from softsense.sensor.correction.kalman import Comparison, ErrorFilter, FilterState, Judgement

OPEN_REFERENCES = 64  # at least this many of the newest can still be retracted, or have an earlier one put before them


class ReferenceLog:
    def __init__(self, tracker: ErrorFilter) -> None:
        self._tracker = tracker
        self._settled = self.belief = tracker.start  # without the open references, and with them
        self._open: list[Comparison] = []

    @property
    def last(self) -> Comparison | None:
        return self._open[-1] if self._open else None

    def is_settled(self, time: int) -> bool:
        return self._settled.time is not None and time <= self._settled.time

    def find(self, time: int, from_analyser: bool) -> Comparison | None:
        found = self._open[self._place(time, from_analyser) :][:1]
        return found[0] if found and found[0][:2] == (time, from_analyser) else None

    def remove(self, seen: Comparison) -> None:
        del self._open[self._place(*seen[:2])]
        self.belief = self._tracker.refold(self._settled, self._open)

    def enter(self, seen: Comparison) -> tuple[Judgement, float]:
        """Give what was made of it, and the error that the references before it had led the sensor to expect."""
        place, tracker = self._place(*seen[:2]), self._tracker
        before = self.belief if place == len(self._open) else tracker.refold(self._settled, self._open[:place])
        self._open.insert(place, seen)
        after, judgement, expected = tracker.fold(before, seen)
        self.belief = tracker.refold(after, self._open[place + 1 :])
        if len(self._open) > 2 * OPEN_REFERENCES:
            self._settled = tracker.refold(self._settled, self._open[:OPEN_REFERENCES])
            del self._open[:OPEN_REFERENCES]
        return judgement, expected

    def export_state(self) -> Arrays:
        return {
            "mean": self._settled.mean,
            "covariance": self._settled.covariance,
            "settled": np.array(self._settled[2:], float),
            "open": np.array([[*own[:-1], *own.terms] for own in self._open]),
        }

    def restore_state(self, state: Arrays, shift: int) -> None:
        start, terms = self._tracker.start, self._tracker.terms  # adapt_weights may have been switched since
        mean, covariance, both = start.mean.copy(), start.covariance.copy(), min(len(start.mean), len(state["mean"]))
        mean[:both], covariance[:both, :both] = state["mean"][:both], state["covariance"][:both, :both]
        time, scale, z, bias, count, wild, since, agreed, disputed = state["settled"].tolist()
        times = None if math.isnan(time) else int(time) + shift, int(since) + shift, int(agreed) + shift
        settled = FilterState(mean, covariance, times[0], scale, z, bias, int(count), wild, *times[1:], bool(disputed))
        opened = [
            Comparison(int(time) + shift, bool(from_analyser), value, raw, np.append(own, np.zeros(terms))[:terms])
            for time, from_analyser, value, raw, *own in state["open"].tolist()
        ]
        self.belief, self._settled, self._open = self._tracker.refold(settled, opened), settled, opened

    def _place(self, time: int, from_analyser: bool) -> int:
        return bisect_left(self._open, (time, from_analyser), key=lambda own: own[:2])
