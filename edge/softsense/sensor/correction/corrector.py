"""Correction by references: lab results or analyser readings, in whatever order and state they arrive."""

import heapq
import math
from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Flags, Floats, Ints
from softsense.sensor.correction.estimate_log import EstimateLog, LoggedEstimate
from softsense.sensor.correction.kalman import Comparison, CorrectionLimits, ErrorFilter
from softsense.sensor.correction.overdue import OverdueTimer
from softsense.sensor.correction.reference_log import ReferenceLog
from softsense.sensor.correction.references import Reference, ReferenceResult, ReferenceStatus
from softsense.sensor.reasons import DISPUTED, DRIFT, OUT_OF_RANGE, OVERDUE, UNSEEN, UNSOUND, UNUSUAL
from softsense.sensor.spec import Drift, Spec, Wander
from softsense.sensor.upkeep import Upkeep
from softsense.times import DAY

MAX_OUTCOMES = 1_000
# Unless the config says: a step of two half intervals, and a total of four, or of two of the target's deviations.
STEP_INTERVALS, TOTAL_INTERVALS, TOTAL_SPREADS = 2.0, 4.0, 2.0
DRIFT_INTERVALS = 1.5  # a healthy error passes one half interval a twentieth of the time
# While an input is out of range or unusual, the error has one more part, this many times the usual size. It takes up
# what references say then, and no longer counts once the input is mended.
STRAIN = 5.0


class Corrected(NamedTuple):
    change: Floats
    interval: Floats
    flags: Flags


class Corrector:
    """Takes references as they become known, and compares each with the raw estimate for its sample time."""

    def __init__(self, spec: Spec, step: int, terms: int, upkeep: Upkeep) -> None:
        self._settings = settings = upkeep.correction
        self._step, self._horizon, self._interval = step, spec.horizon, spec.output.interval
        self._terms, unit, analyser = 1 + terms * settings.adapt_weights, max(self._interval, 1e-12), upkeep.analyser
        self._max_total = settings.max_total or max(TOTAL_INTERVALS * unit, TOTAL_SPREADS * spec.output.spread)
        self._drift_limit = min(settings.drift_limit or DRIFT_INTERVALS * unit, self._max_total)
        reins = CorrectionLimits(
            settings.max_step or STEP_INTERVALS * unit, self._max_total, analyser.longest_calibration if analyser else 0
        )
        drift = spec.drift or Drift(unit**2 / 8, Wander(unit**2 / 4, DAY))
        self._tracker, self._has_analyser = ErrorFilter(drift, self._terms, spec.grid.period, reins), bool(analyser)
        self.ledger = ReferenceLog(self._tracker)
        self._past = EstimateLog(step, self._terms, settings.max_late + spec.horizon)
        self._arrivals = OverdueTimer(settings.overdue_after, bool(analyser), spec.grid.period)
        self._waiting: list[tuple[int, int, int, float, int, bool]] = []
        self._added = 0
        self._lab_misses: dict[int, bool] = {}  # beside an analyser: by sample time, for the newest results
        self._newest: int | None = None
        self.results: deque[ReferenceResult] = deque(maxlen=MAX_OUTCOMES)
        self.status_counts = Counter[str]()

    @property
    def in_use(self) -> bool:
        return bool(self._waiting or self.ledger.last or self.ledger.belief.time)

    @property
    def bias(self) -> float:
        return self.ledger.belief.bias

    @property
    def last_reference(self) -> Comparison | None:
        return self.ledger.last

    def is_final(self, sampled: int) -> bool:
        return self.ledger.is_settled(sampled)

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
        return found.raw if found else math.nan

    def holds(self, sampled: int) -> bool:
        """Whether it has a lab result for that sample time that can still be retracted."""
        if waiting := [entry for entry in self._waiting if entry[1] == sampled and not entry[-1]]:
            return not math.isnan(max(waiting)[3])
        return sampled in self._lab_misses or self.ledger.find(sampled, False) is not None

    def __call__(self, times: Ints, outputs: Floats, flags: Flags, stopped: Bools) -> Corrected:
        """Take the model's next outputs, with the flags of each row."""
        raw, terms = np.where(flags & UNSOUND, np.nan, outputs[:, 0]), outputs[:, : self._terms].copy()
        terms[:, 0] = STRAIN * (flags & (OUT_OF_RANGE | UNUSUAL | UNSEEN) > 0)
        clock, self._newest = self._arrivals.clock + self._step * (~stopped).cumsum(), times.item(-1)
        self._arrivals.clock, pieces, start = clock.item(-1), [], 0
        while start < len(times):
            while self._waiting and self._waiting[0][0] <= times.item(start):
                due, sampled, _, value, reported, from_analyser = heapq.heappop(self._waiting)
                self._take(Reference(sampled, value, reported), from_analyser, due, clock.item(start))
            rows = slice(start, start := int(times.searchsorted(self._waiting[0][0])) if self._waiting else len(times))
            pieces.append(piece := self._apply(times[rows], terms[rows], clock[rows]))
            self._past.add(times[rows], raw[rows], piece.change, terms[rows])
        self._past.thin(self._newest)
        return pieces[0] if len(pieces) == 1 else Corrected(*map(np.concatenate, zip(*pieces, strict=True)))

    def passes(self, time: int, outputs: list[float]) -> bool:
        """Take the outputs for one clean row, if no reference has come or is overdue. If not, call the correction."""
        clock = self._arrivals.clock + self._step
        if self.in_use or self._lab_misses or clock > self._arrivals.overdue_at:
            return False
        self._arrivals.clock, self._newest = clock, time
        self._past.add_uncorrected(time, outputs[0], [0.0, *outputs[1 : self._terms]])
        self._past.thin(time)
        return True

    def export_state(self, with_past: bool = True) -> Arrays:
        return {
            **(self._past if with_past else EstimateLog(self._step, self._terms, 0)).export_state(),
            **self.ledger.export_state(),
            "waiting": np.array(sorted(self._waiting), float),
            "arrivals": self._arrivals.export_state(),
            "lab_misses": np.array(list(self._lab_misses.items())),
        }

    def restore_state(self, state: Arrays, shift: int = 0, with_past: bool = True) -> None:
        """Every stamp is moved by `shift`."""
        self.ledger.restore_state(state, shift)
        self._arrivals.restore_state(state["arrivals"])
        self._waiting, self._lab_misses = [], {time + shift: bool(own) for time, own in state["lab_misses"].tolist()}
        for _, sampled, _, value, reported, from_analyser in state["waiting"].tolist():
            self.add(Reference(int(sampled) + shift, value, int(reported) + shift), bool(from_analyser))
        if with_past and len(state["past_times"]):
            self._past.restore_state(state, shift)
            self._newest = max(int(state["past_times"][-1]) + shift, self._newest or -(2**62))

    def _apply(self, times: Ints, terms: Floats, clock: Ints) -> Corrected:
        belief, flags = self.ledger.belief, (clock > self._arrivals.overdue_at) * np.uint16(OVERDUE)
        if abs(belief.bias) > self._drift_limit:
            flags |= DRIFT
        if belief.disputed or sum(self._lab_misses.values()) > 1:
            flags |= DISPUTED
        if belief.time is None or not self._settings.enabled:
            return Corrected(np.zeros(len(times)), np.full(len(times), self._interval), flags)
        wanted, interval = self._tracker.expect(belief, times + self._horizon, terms)
        if belief.disputed:  # the reference may be right after all
            interval = interval + min(abs(belief.wild), self._max_total)
        change = wanted.clip(-self._max_total, self._max_total)
        flags[np.abs(wanted) > self._max_total] |= DRIFT
        return Corrected(change, interval + np.abs(wanted - change), flags)

    def _take(self, reference: Reference, from_analyser: bool, due: int, clock: int) -> None:
        fate, estimate = self._place(reference, from_analyser, due)
        if fate in ("used", "limited"):
            self._arrivals.note(clock)
        self.status_counts[fate] += 1
        self.results.append(ReferenceResult(reference, ReferenceStatus(fate), estimate, from_analyser))

    def _place(self, reference: Reference, from_analyser: bool, due: int) -> tuple[str, float]:
        sampled, value = reference.time, reference.value
        if (same := self.ledger.find(sampled, from_analyser)) and same.value == value:
            return "repeated", math.nan
        if same:
            self.ledger.remove(same)
        held = not from_analyser and self._lab_misses.pop(sampled, None) is not None
        if math.isnan(value) and (same or held):
            return "retracted", math.nan
        found = self._past.find(sampled - self._horizon, due) or (same and LoggedEstimate(same.raw, 0.0, same.terms))
        if not found or not abs(value) < 1e150:
            return "unmatched", math.nan
        if self._has_analyser and not from_analyser:
            # Among thousands of readings a lab result weighs nothing, but only it can tell that the analyser is wrong.
            self._lab_misses[sampled] = abs(value - found.raw - found.change) > self._interval
            self._lab_misses = dict(sorted(self._lab_misses.items())[-2:])
        if self.ledger.is_settled(sampled):
            return "checked" if sampled in self._lab_misses else "superseded", found.raw + found.change
        fate, expected = self.ledger.enter(Comparison(sampled, from_analyser, value, found.raw, found.terms))
        return fate, found.raw + min(max(expected, -self._max_total), self._max_total) * self._settings.enabled
