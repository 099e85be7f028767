"""The references that count, in the order of their samples, and the filter state that they add up to.

A Kalman filter takes its measurements in order, but lab results come late, twice or wrong. So the newest references
stay open: one can be put among them or taken out, and the filter is then replayed from the state before them all.
"""

import math
from bisect import bisect_left

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.sensor.correction.kalman import Comparison, ErrorFilter, FilterState, Update

OPEN_REFERENCES = 64  # At least this many stay open: weeks of lab results, yet a replay takes only milliseconds.


class ReferenceLog:
    def __init__(self, error_filter: ErrorFilter) -> None:
        self._filter = error_filter
        self._open: list[Comparison] = []
        self._final_state = error_filter.initial_state  # without the open references
        self.state = error_filter.initial_state  # with them
        self._next_final_state: FilterState | None = None  # with the oldest of them, while those stay as they came

    @property
    def last(self) -> Comparison | None:
        return self._open[-1] if self._open else None

    def is_final(self, time: int) -> bool:
        """Tell whether a sample time lies before the open references, where nothing can be changed."""
        return self._final_state.time is not None and time <= self._final_state.time

    def find(self, time: int, from_analyser: bool) -> Comparison | None:
        place = self._place(time, from_analyser)
        if place < len(self._open) and _order(self._open[place]) == (time, from_analyser):
            return self._open[place]
        return None

    def insert(self, comparison: Comparison) -> Update:
        """Put a comparison in its place, and give what the filter made of it there."""
        place = self._place(comparison.time, comparison.from_analyser)
        is_newest = place == len(self._open)
        before = self.state if is_newest else self._filter.replay(self._final_state, self._open[:place])
        update = self._filter.update(before, comparison)
        self.state = self._filter.replay(update.state, self._open[place:])
        self._open.insert(place, comparison)
        if not is_newest:
            self._next_final_state = None
        elif place == OPEN_REFERENCES:
            self._next_final_state = before
        if len(self._open) >= 2 * OPEN_REFERENCES:
            oldest = self._open[:OPEN_REFERENCES]
            self._final_state = self._next_final_state or self._filter.replay(self._final_state, oldest)
            self._next_final_state = None
            del self._open[:OPEN_REFERENCES]
        return update

    def remove(self, comparison: Comparison) -> None:
        del self._open[self._place(comparison.time, comparison.from_analyser)]
        self._replay()

    def remove_readings(self, since: int) -> None:
        """Take out the analyser's readings from a sample time on."""
        self._open = [entry for entry in self._open if not (entry.from_analyser and entry.time >= since)]
        self._replay()

    def export_state(self) -> Arrays:
        mean, covariance, *numbers = self._final_state
        open_rows = [[entry.time, entry.from_analyser, entry.value, entry.raw, *entry.terms] for entry in self._open]
        return {
            "mean": mean,
            "covariance": covariance,
            "final": np.array(numbers, float),
            "open": np.array(open_rows),
        }

    def restore_state(self, state: Arrays, shift: int) -> None:
        """Go on from an exported state, with every stamp in it moved by `shift`."""
        final_state = self._saved_final_state(state, shift)
        still_open = [
            Comparison(int(time) + shift, bool(from_analyser), value, raw, self._fitted_terms(terms))
            for time, from_analyser, value, raw, *terms in state["open"].tolist()
        ]
        self.state = self._filter.replay(final_state, still_open)
        self._final_state = final_state
        self._next_final_state = None
        self._open = still_open

    def _replay(self) -> None:
        self.state = self._filter.replay(self._final_state, self._open)
        self._next_final_state = None

    def _saved_final_state(self, state: Arrays, shift: int) -> FilterState:
        # The saved state has more or fewer terms if `adapt_weights` has been switched since.
        mean = self._filter.initial_state.mean.copy()
        covariance = self._filter.initial_state.covariance.copy()
        shared = min(len(mean), len(state["mean"]))
        mean[:shared] = state["mean"][:shared]
        covariance[:shared, :shared] = state["covariance"][:shared, :shared]
        time, scale, z, bias, references, outlier, agreed_since = state["final"].tolist()
        return FilterState(
            mean=mean,
            covariance=covariance,
            time=None if math.isnan(time) else int(time) + shift,
            scale=scale,
            z=z,
            bias=bias,
            references=int(references),
            outlier=outlier,
            agreed_since=int(agreed_since) + shift,
        )

    def _fitted_terms(self, terms: list[float]) -> Floats:
        """Cut or pad saved terms to the number that the filter has now."""
        return np.append(terms, np.zeros(self._filter.terms))[: self._filter.terms]

    def _place(self, time: int, from_analyser: bool) -> int:
        if not self._open or self._open[-1].time < time:  # Nearly every reference is the newest.
            return len(self._open)
        return bisect_left(self._open, (time, from_analyser), key=_order)


def _order(comparison: Comparison) -> tuple[int, bool]:
    return comparison.time, comparison.from_analyser
