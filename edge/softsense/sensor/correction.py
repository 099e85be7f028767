"""Correction by references: lab results or analyser readings, in whatever order and state they arrive."""

import heapq
import math
from bisect import bisect_left
from collections import Counter, deque
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Flags, Floats, Ints
from softsense.sensor.past import Past
from softsense.sensor.reasons import DRIFT, OVERDUE
from softsense.sensor.spec import Drift, Spec, Wander
from softsense.sensor.tracker import Belief, Comparison, Tracker
from softsense.sensor.upkeep import Upkeep
from softsense.times import DAY, HOUR

OPEN_REFERENCES = 64  # at least this many of the newest can still be retracted, or have an earlier one put before them
MOST_OUTCOMES = 1_000
# Unless the config says: a step of two half intervals, and a total of four, or of two of the target's deviations.
STEP_INTERVALS, TOTAL_INTERVALS, TOTAL_SPREADS = 2.0, 4.0, 2.0
DRIFT_INTERVALS = 1.5  # a healthy error passes one half interval a twentieth of the time
# Unless it says: overdue after this many of the usual waits, and never before a calibration could be over.
OVERDUE_WAITS, LEAST_OVERDUE, WAITS_KEPT = 3, HOUR, 9


@dataclass(frozen=True, slots=True)
class Reference:
    """Another for the same sample time takes this one's place, and one whose value is NaN retracts it."""

    time: int  # when the sample was taken, in ms since 1970 UTC
    value: float
    reported: int  # when the result became known


class Outcome(NamedTuple):
    """What became of a reference: it was used, limited or doubted; or repeated, retracted, unmatched or superseded."""

    reference: Reference
    fate: str
    estimate: float  # for its sample time, as corrected by earlier references; NaN where none was compared
    from_analyser: bool


class Corrected(NamedTuple):
    change: Floats
    interval: Floats
    flags: Flags


class Correction:
    """Takes references as they become known, and keeps the belief that they give in the order of their samples."""

    def __init__(self, spec: Spec, step: int, terms: int, upkeep: Upkeep) -> None:
        self._settings = settings = upkeep.correction
        self._step, self._horizon, self._interval = step, spec.horizon, spec.output.interval
        self._terms, unit = terms * settings.adapt_weights, max(self._interval, 1e-12)
        self._max_total = settings.max_total or max(TOTAL_INTERVALS * unit, TOTAL_SPREADS * spec.output.spread)
        self._drift_limit = min(settings.drift_limit or DRIFT_INTERVALS * unit, self._max_total)
        self._analyser_wait = upkeep.analyser.longest_calibration if upkeep.analyser else None
        drift = spec.drift or Drift(unit**2 / 8, Wander(unit**2 / 4, DAY))
        self._tracker = Tracker(drift, self._terms, spec.grid.period, settings.max_step or STEP_INTERVALS * unit)
        self._past = Past(step, self._terms, settings.max_late + spec.horizon)
        self._waiting: list[tuple[int, int, int, float, int, bool]] = []
        self._added = 0
        self._settled = self.belief = self._tracker.start  # without the open references, and with them
        self._open: list[Comparison] = []
        self._arrivals: deque[int] = deque(maxlen=WAITS_KEPT + 1)
        self._running = 0  # ms of estimates so far: a stopped plant sends no samples, and none is overdue
        self._newest: int | None = None
        self.outcomes: deque[Outcome] = deque(maxlen=MOST_OUTCOMES)
        self.fates = Counter[str]()

    @property
    def last(self) -> Comparison | None:
        """The reference with the newest sample."""
        return self._open[-1] if self._open else None

    @property
    def in_use(self) -> bool:
        return bool(self._open or self._waiting or self._settled.time)

    def add(self, reference: Reference, from_analyser: bool = False) -> None:
        # It never corrects the very estimate that it is compared with, which would flatter every score.
        due = max(reference.reported, reference.time, reference.time - self._horizon + self._step)
        due, self._added = due if self._newest is None else max(due, self._newest + 1), self._added + 1
        heapq.heappush(
            self._waiting, (due, reference.time, self._added, reference.value, reference.reported, from_analyser)
        )

    def raw_for(self, sampled: int) -> float | None:
        """What a reference taken then would be compared with: NaN if nothing, and None if that is yet to be made."""
        if self._newest is not None and sampled - self._horizon > self._newest:
            return None
        found = self._past.find(sampled - self._horizon, self._newest or 0)
        return found[0] if found else math.nan

    def holds(self, sampled: int) -> bool:
        """Whether it has a reference for that sample time that can still be retracted."""
        waiting = [entry for entry in self._waiting if entry[1] == sampled]
        return not math.isnan(max(waiting)[3]) if waiting else any(own.time == sampled for own in self._open)

    def __call__(self, times: Ints, outputs: Floats, sound: Floats, running: Ints) -> Corrected | None:
        """Take the model's next outputs; the same, with NaN where nothing may be learned; and 1 where the plant runs.

        None says that there is nothing to change or to flag.
        """
        self._past.add(times, sound[:, : 1 + self._terms])
        self._newest, before = times.item(-1), self._running
        clock = before + self._step * running.cumsum()
        self._running, pieces, start = clock.item(-1), [], 0
        while self._waiting and self._waiting[0][0] <= self._newest:
            due, sampled, _, value, reported, from_analyser = heapq.heappop(self._waiting)
            if (stop := int(times.searchsorted(due))) > start:
                pieces.append(self._apply(times[start:stop], outputs[start:stop], clock[start:stop]))
            self._take(Reference(sampled, value, reported), from_analyser, due, clock.item(start := stop))
        self._past.thin(self._newest)
        if not pieces and self.belief.time is None and self._running <= self._overdue_at():
            return None
        pieces.append(self._apply(times[start:], outputs[start:], clock[start:]))
        return pieces[0] if len(pieces) == 1 else Corrected(*map(np.concatenate, zip(*pieces, strict=True)))

    def export_state(self, with_past: bool = True) -> Arrays:
        settled, past = self._settled, self._past if with_past else Past(self._step, self._terms, 0)
        return {
            **past.export_state(),
            "mean": settled.mean,
            "covariance": settled.covariance,
            "settled": np.array(settled[2:], float),
            "open": np.array([[*own[:-1], *own.terms] for own in self._open]),
            "waiting": np.array(sorted(self._waiting), float),
            "clock": np.array([self._running, *self._arrivals]),
            "newest": np.array(self._newest, float),
        }

    def restore_state(self, state: Arrays, shift: int | None = None) -> None:
        """With a `shift`, every stamp is moved by it, and the past estimates are not taken."""
        unbroken, shift = shift is None, shift or 0
        time, scale, z, bias, wild, since, shifted, count = state["settled"].tolist()
        size, terms = len(self._tracker.start.mean), self._terms  # adapt_weights may have been switched since
        mean, covariance, both = np.zeros(size), self._tracker.start.covariance.copy(), min(size, len(state["mean"]))
        mean[:both], covariance[:both, :both] = state["mean"][:both], state["covariance"][:both, :both]
        when = None if math.isnan(time) else int(time) + shift
        self._settled = Belief(
            mean, covariance, when, scale, z, bias, wild, int(since) + shift, bool(shifted), int(count)
        )
        self._open = [
            Comparison(
                int(own[0]) + shift,
                float(own[1]),
                float(own[2]),
                int(own[3]),
                np.append(own[4:], np.zeros(terms))[:terms],
            )
            for own in state["open"]
        ]
        self.belief = self._tracker.refold(self._settled, self._open)
        self._running, *arrivals = state["clock"].tolist()
        self._arrivals, self._waiting = deque(arrivals, WAITS_KEPT + 1), []
        for _, sampled, _, value, reported, from_analyser in state["waiting"].tolist():
            self.add(Reference(int(sampled) + shift, value, int(reported) + shift), bool(from_analyser))
        if unbroken and len(state["past_times"]) and state["past_terms"].shape[1] == terms:
            self._past.restore_state(state)
            self._newest = None if np.isnan(state["newest"]) else int(state["newest"])

    def _apply(self, times: Ints, outputs: Floats, clock: Ints) -> Corrected:
        belief, flags = self.belief, (clock > self._overdue_at()) * np.uint16(OVERDUE)
        if belief.shifted or abs(belief.bias) > self._drift_limit:
            flags |= DRIFT
        if belief.time is None or not self._settings.enabled:
            return Corrected(np.zeros(len(times)), np.full(len(times), self._interval), flags)
        wanted, interval = self._tracker.expect(belief, times + self._horizon, outputs[:, 1 : 1 + self._terms])
        change = wanted.clip(-self._max_total, self._max_total)
        flags[np.abs(wanted) > self._max_total] |= DRIFT
        return Corrected(change, interval + np.abs(wanted - change), flags)

    def _overdue_at(self) -> float:
        allowed, arrivals = self._settings.overdue_after, list(self._arrivals)
        if allowed is None and len(arrivals) > 2:
            usual = median(later - earlier for earlier, later in pairwise(arrivals))
            return arrivals[-1] + max(OVERDUE_WAITS * usual, LEAST_OVERDUE)
        if allowed is None and self._analyser_wait is not None:
            return (arrivals[-1] if arrivals else 0) + max(OVERDUE_WAITS * self._step, LEAST_OVERDUE)
        return (arrivals[-1] if arrivals else 0) + allowed if allowed else math.inf

    def _take(self, reference: Reference, from_analyser: bool, due: int, clock: int) -> None:
        fate, estimate = self._place(reference, from_analyser, due)
        if fate in ("used", "limited") and clock not in self._arrivals:
            self._arrivals.append(clock)
        self.fates[fate] += 1
        self.outcomes.append(Outcome(reference, fate, estimate, from_analyser))
        if len(self._open) > 2 * OPEN_REFERENCES:
            self._settled = self._tracker.refold(self._settled, self._open[:OPEN_REFERENCES])
            del self._open[:OPEN_REFERENCES]

    def _place(self, reference: Reference, from_analyser: bool, due: int) -> tuple[str, float]:
        sampled, value, tracker = reference.time, reference.value, self._tracker
        place = bisect_left(self._open, sampled, key=lambda own: own.time)
        same = self._open[place] if place < len(self._open) and self._open[place].time == sampled else None
        if self._settled.time is not None and sampled <= self._settled.time:
            return "superseded", math.nan
        if same and same.value == value:
            return "repeated", math.nan
        if same and math.isnan(value):
            del self._open[place]
            self.belief = tracker.refold(self._settled, self._open)
            return "retracted", math.nan
        found = (same.value - same.error, same.terms) if same else self._past.find(sampled - self._horizon, due)
        if found is None or not abs(value - found[0]) < 1e100:
            return "unmatched", math.nan
        seen = Comparison(sampled, value, value - found[0], (self._analyser_wait or 0) * from_analyser, found[1])
        before = self.belief if place == len(self._open) else tracker.refold(self._settled, self._open[:place])
        self._open[place : place + bool(same)] = [seen]
        after, fate, expected = tracker.fold(before, seen)
        self.belief = tracker.refold(after, self._open[place + 1 :])
        return fate, found[0] + min(max(expected, -self._max_total), self._max_total) * self._settings.enabled
