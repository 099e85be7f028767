"""What the newest references say for or against the estimate, whether or not the filter believes them.

The filter is slow to correct by a strange reference, since it may be span gas or a slip of the pen. But it may also be
the truth, so it is said at once. A reference far outside the interval disputes the estimates until a newer one from
the same source agrees, or until it is retracted.
"""

import math
from bisect import insort
from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.sensor.correction.estimate_log import LoggedEstimate
from softsense.sensor.familiarity import DISAGREEMENT, NO_NOVELTY
from softsense.sensor.rows import BEFORE_ANY_STAMP

# In half intervals. Normal errors pass this three times in a thousand. A reference between this and the interval's
# end neither starts a dispute nor ends one.
FAR_OUTSIDE = 1.5
UNSOUND_ALLOWANCE = 2.0  # times that, where the estimate's inputs were at fault and may have caused the miss
LAB_CHECKS = 2  # Beside an analyser, this many lab results in a row that just miss are a dispute too.
KEPT_REFERENCES = 8  # of each source: those that vouch for novelty, and those that a retraction falls back on


class Witness(NamedTuple):
    """One reference beside the estimate that was published for its sample time."""

    time: int  # the time of that estimate
    error: float  # the reference less the estimate
    miss: float  # the size of that error in half intervals
    is_sound: bool
    novelty: tuple[float, ...]  # the estimate's

    @property
    def agrees(self) -> bool:
        return self.is_sound and self.miss <= 1

    @property
    def disagrees(self) -> bool:
        return self.miss > FAR_OUTSIDE * (1 if self.is_sound else UNSOUND_ALLOWANCE)


def witness(time: int, value: float, estimate: LoggedEstimate, min_half_interval: float = 0.0) -> Witness:
    error = float(value) - estimate.raw - estimate.change
    half_interval = max(estimate.half_interval, min_half_interval, 1e-12)
    novelty = tuple(map(float, estimate.novelty))
    if not estimate.is_sound:
        half_interval = math.hypot(half_interval, novelty[DISAGREEMENT])
    return Witness(time, error, abs(error) / half_interval, estimate.is_sound, novelty)


class Evidence:
    """Keeps the newest witnesses of the lab and of the analyser apart, so that neither can talk the other down."""

    def __init__(self, *, has_analyser: bool) -> None:
        self._has_analyser = has_analyser
        self._lab: list[Witness] = []  # in the order of their times
        self._analyser: list[Witness] = []
        self._agreed_before = BEFORE_ANY_STAMP  # the newest that agreed among those no longer kept

        self.disputed = 0.0  # the size of the error that stands against the estimate, or 0
        self.agreed_at = BEFORE_ANY_STAMP  # the time of the newest estimate that a reference agreed with
        self.vouched: tuple[float, ...] = NO_NOVELTY  # References agreed at this novelty, and none since disagreed.

    def add(self, new: Witness, from_analyser: bool) -> None:
        witnesses = self._analyser if from_analyser else self._lab
        if not (new.agrees or new.disagrees) and (from_analyser or not new.is_sound):
            return
        insort(witnesses, new)
        while len(witnesses) > KEPT_REFERENCES:
            # The oldest goes, unless it is a dispute that none of the others has ended.
            keeps_dispute = witnesses[0].disagrees and not any(w.agrees or w.disagrees for w in witnesses[1:])
            dropped = witnesses.pop(1 if keeps_dispute else 0)
            if dropped.agrees:
                self._agreed_before = max(self._agreed_before, dropped.time)
        self._weigh()

    def holds_lab(self, time: int) -> bool:
        return any(entry.time == time for entry in self._lab)

    def remove_lab(self, time: int) -> None:
        self._lab = [entry for entry in self._lab if entry.time != time]
        self._weigh()

    def export_state(self) -> Arrays:
        return {
            "lab_witnesses": _as_array(self._lab),
            "analyser_witnesses": _as_array(self._analyser),
            "agreed_before": np.array(self._agreed_before),
        }

    def restore_state(self, state: Arrays, shift: int) -> None:
        self._lab = _saved_witnesses(state["lab_witnesses"].tolist(), shift)
        self._analyser = _saved_witnesses(state["analyser_witnesses"].tolist(), shift)
        agreed_before = int(state["agreed_before"])
        self._agreed_before = agreed_before if agreed_before == BEFORE_ANY_STAMP else agreed_before + shift
        self._weigh()

    def _weigh(self) -> None:
        self.disputed = 0.0
        self.agreed_at = self._agreed_before
        novelties: list[tuple[float, ...]] = [NO_NOVELTY]
        for witnesses in (self._lab, self._analyser):
            dispute = 0.0
            vouched = []
            for entry in witnesses:
                if entry.agrees:
                    dispute = 0.0
                    vouched.append(entry.novelty)
                    self.agreed_at = max(self.agreed_at, entry.time)
                elif entry.disagrees:
                    dispute = abs(entry.error)
                    vouched = []
            self.disputed = max(self.disputed, dispute)
            novelties += vouched
        self.vouched = tuple(map(max, zip(*novelties, strict=True)))

        # Among thousands of readings a lab result weighs nothing, but only it can tell that the analyser is wrong.
        checks = self._lab[-LAB_CHECKS:]
        if self._has_analyser and len(checks) == LAB_CHECKS and not any(entry.agrees for entry in checks):
            self.disputed = max(self.disputed, abs(checks[-1].error))


def _as_array(witnesses: list[Witness]) -> Floats:
    return np.array([(*entry[:-1], *entry.novelty) for entry in witnesses], float)


def _saved_witnesses(rows: list[list[float]], shift: int) -> list[Witness]:
    return [
        Witness(int(time) + shift, error, miss, bool(is_sound), tuple(novelty))
        for time, error, miss, is_sound, *novelty in rows
    ]
