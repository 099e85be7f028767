"""Correction by references: lab results or analyser readings, in whatever order and state they arrive."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Flags, Floats, Ints
from softsense.sensor import reasons
from softsense.sensor.correction.estimate_log import EstimateLog, LoggedEstimate
from softsense.sensor.correction.kalman import Comparison, CorrectionLimits, ErrorFilter
from softsense.sensor.correction.overdue import OverdueTimer
from softsense.sensor.correction.reference_log import ReferenceLog
from softsense.sensor.correction.references import Reference, ReferenceResult, ReferenceStatus
from softsense.sensor.rows import BEFORE_ANY_STAMP
from softsense.sensor.spec import Drift, Spec, Wander
from softsense.sensor.upkeep import Upkeep
from softsense.times import DAY

MAX_RESULTS = 1_000  # kept for a caller to collect; one that never does must not fill the memory
MAX_VALUE = 1e150  # The square of anything larger would overflow.

# The defaults of `[sensors.NAME.correction]`, in the model's half intervals.
STEP_INTERVALS = 2.0  # One reference may not move the estimate much further than the model is ever wrong.
TOTAL_INTERVALS = 4.0  # Beyond this the model no longer fits the plant, and should be trained again.
TOTAL_SPREADS = 2.0  # It is at least this many of the target's standard deviations, since a tight model drifts too.
DRIFT_INTERVALS = 1.5  # A healthy error passes one half interval a twentieth of the time.

# While an input is out of range or unusual, the error has one more part, this many times the usual size. It takes up
# what references say then, and no longer counts once the input is fixed.
OUT_OF_RANGE_ERROR_SCALE = 5.0
LAB_CHECKS = 2  # Beside an analyser, this many lab results in a row must miss, since one alone may be the lab's fault.


class Correction(NamedTuple):
    """Each field has one entry a row."""

    change: Floats  # to add to the raw estimate
    half_interval: Floats
    flags: Flags  # sensor flags


class _Waiting(NamedTuple):
    """A reference that is not yet due. The fields are in the order in which such references are taken."""

    due: int
    sampled: int
    number: int  # counts the references added, so that of two for one sample the later one wins
    value: float
    reported: int
    from_analyser: bool


class Corrector:
    """Takes references as they become known, and corrects the raw estimates that come after.

    `step` is the time from one estimate to the next, and `model_terms` the number of the model's adaptable terms.
    """

    def __init__(self, spec: Spec, step: int, model_terms: int, upkeep: Upkeep) -> None:
        settings = upkeep.correction
        self._enabled = settings.enabled
        self._has_analyser = upkeep.analyser is not None
        self._step = step
        self._horizon = spec.horizon
        self._model_interval = spec.output.interval
        # The first term is the error's part while an input is out of range. The model's own follow it.
        self._terms = 1 + model_terms if settings.adapt_weights else 1

        half_interval = max(spec.output.interval, 1e-12)
        usual_total = max(TOTAL_INTERVALS * half_interval, TOTAL_SPREADS * spec.output.spread)
        self._max_total = settings.max_total or usual_total
        self._drift_limit = min(settings.drift_limit or DRIFT_INTERVALS * half_interval, self._max_total)
        limits = CorrectionLimits(
            max_step=settings.max_step or STEP_INTERVALS * half_interval,
            max_total=self._max_total,
            longest_calibration=upkeep.analyser.longest_calibration if upkeep.analyser else 0,
        )
        error_model = spec.drift or _assumed_error_model(half_interval)
        self._filter = ErrorFilter(error_model, self._terms, spec.grid.period, limits)
        self._references = ReferenceLog(self._filter)
        self._estimates = EstimateLog(step, self._terms, settings.max_late + spec.horizon)
        self._overdue = OverdueTimer(settings.overdue_after, spec.grid.period, has_analyser=self._has_analyser)

        self._waiting: list[_Waiting] = []  # a heap
        self._references_added = 0
        self._lab_misses: dict[int, bool] = {}  # beside an analyser: whether each newest result missed, by sample time
        self._newest_estimate: int | None = None  # its time
        self.results: deque[ReferenceResult] = deque(maxlen=MAX_RESULTS)  # for the caller to take
        self.status_counts = Counter[ReferenceStatus]()

    @property
    def in_use(self) -> bool:
        """Whether any reference has come."""
        return bool(self._waiting or self._references.last or self._references.state.time)

    @property
    def bias(self) -> float:
        """The lasting part of the model's error, as the references so far show it."""
        return self._references.state.bias

    @property
    def last_reference(self) -> Comparison | None:
        return self._references.last

    def is_final(self, sampled: int) -> bool:
        """Tell whether so many newer references are in that one for this sample time can no longer count."""
        return self._references.is_final(sampled)

    def holds(self, sampled: int) -> bool:
        """Tell whether it has a lab result for that sample time that can still be retracted."""
        waiting = [entry for entry in self._waiting if entry.sampled == sampled and not entry.from_analyser]
        if waiting:
            return not math.isnan(max(waiting).value)
        return sampled in self._lab_misses or self._references.find(sampled, from_analyser=False) is not None

    def raw_for(self, sampled: int) -> float | None:
        """Give the raw estimate for a sample time: NaN if there is no sound one, and None if it is yet to be made."""
        if self._newest_estimate is not None and sampled - self._horizon > self._newest_estimate:
            return None
        estimate = self._estimates.find(sampled - self._horizon, now=self._newest_estimate or 0)
        return estimate.raw if estimate else math.nan

    def add(self, reference: Reference, from_analyser: bool = False) -> None:
        """Queue a reference. `correct` takes it up when it reaches the first row at which the reference was known."""
        # It never corrects the very estimate that it is compared with, which would flatter every score.
        after_its_estimate = reference.time - self._horizon + self._step
        due = max(reference.reported, reference.time, after_its_estimate)
        if self._newest_estimate is not None:
            due = max(due, self._newest_estimate + 1)
        self._references_added += 1
        waiting = _Waiting(
            due=due,
            sampled=reference.time,
            number=self._references_added,
            value=reference.value,
            reported=reference.reported,
            from_analyser=from_analyser,
        )
        heapq.heappush(self._waiting, waiting)

    def correct(self, times: Ints, outputs: Floats, input_flags: Flags, stopped: Bools) -> Correction:
        """Take the model's next (rows, 1 + terms) outputs, with each row's input flags, and give their correction."""
        sound_raw = np.where(input_flags & reasons.UNSOUND, np.nan, outputs[:, 0])
        terms = outputs[:, : self._terms].copy()
        is_strained = input_flags & (reasons.OUT_OF_RANGE | reasons.UNUSUAL | reasons.UNSEEN_STATE) > 0
        terms[:, 0] = OUT_OF_RANGE_ERROR_SCALE * is_strained
        running_time = self._overdue.running_time + self._step * (~stopped).cumsum()
        self._overdue.running_time = running_time.item(-1)
        self._newest_estimate = times.item(-1)

        # The filter's state is the same from one reference to the next, so the rows between are corrected together.
        pieces = []
        start = 0
        while start < len(times):
            while self._waiting and self._waiting[0].due <= times.item(start):
                self._take(heapq.heappop(self._waiting), running_time.item(start))
            stop = int(times.searchsorted(self._waiting[0].due)) if self._waiting else len(times)
            rows = slice(start, stop)
            piece = self._predict(times[rows], terms[rows], running_time[rows])
            self._estimates.add(times[rows], sound_raw[rows], piece.change, terms[rows])
            pieces.append(piece)
            start = stop
        self._estimates.thin(now=self._newest_estimate)

        if len(pieces) == 1:
            return pieces[0]
        return Correction(*(np.concatenate(parts) for parts in zip(*pieces, strict=True)))

    def try_fast_path(self, time: int, raw: float, model_terms: Sequence[float]) -> bool:
        """Take one clean row's outputs, if no reference has come or is overdue. On False, call `correct`."""
        running_time = self._overdue.running_time + self._step
        if self.in_use or self._lab_misses or running_time > self._overdue.overdue_at:
            return False
        self._overdue.running_time = running_time
        self._newest_estimate = time
        self._estimates.add_uncorrected(time, raw, [0.0, *model_terms[: self._terms - 1]])
        self._estimates.thin(now=time)
        return True

    def export_state(self, with_past: bool = True) -> Arrays:
        """Give all that it has learned. The past estimates are the bulk of that, and may be left out."""
        estimates = self._estimates if with_past else EstimateLog(self._step, self._terms, max_age=0)
        return {
            **estimates.export_state(),
            **self._references.export_state(),
            "waiting": np.array(sorted(self._waiting), float),
            "arrivals": self._overdue.export_state(),
            "lab_misses": np.array(list(self._lab_misses.items())),
        }

    def restore_state(self, state: Arrays, shift: int = 0, with_past: bool = True) -> None:
        """Go on from an exported state, with every stamp in it moved by `shift`."""
        self._references.restore_state(state, shift)
        self._overdue.restore_state(state["arrivals"])
        self._lab_misses = {sampled + shift: bool(missed) for sampled, missed in state["lab_misses"].tolist()}
        self._waiting = []
        for saved in map(_Waiting._make, state["waiting"].tolist()):
            reference = Reference(int(saved.sampled) + shift, saved.value, int(saved.reported) + shift)
            self.add(reference, from_analyser=bool(saved.from_analyser))
        if with_past and len(state["past_times"]):
            self._estimates.restore_state(state, shift)
            newest_saved = int(state["past_times"][-1]) + shift
            self._newest_estimate = max(newest_saved, self._newest_estimate or BEFORE_ANY_STAMP)

    def _predict(self, times: Ints, terms: Floats, running_time: Ints) -> Correction:
        """Give the correction of rows between which no reference arrives."""
        state = self._references.state
        flags = reasons.flag_where(running_time > self._overdue.overdue_at, reasons.REFERENCE_OVERDUE)
        if abs(state.bias) > self._drift_limit:
            flags |= reasons.DRIFT
        if state.disputed or sum(self._lab_misses.values()) >= LAB_CHECKS:
            flags |= reasons.REFERENCE_DISAGREES
        if state.time is None or not self._enabled:
            return Correction(np.zeros(len(times)), np.full(len(times), self._model_interval), flags)

        error, half_interval = self._filter.predict(state, times + self._horizon, terms)
        if state.disputed:  # The reference may be right after all.
            half_interval = half_interval + min(abs(state.outlier), self._max_total)
        change = error.clip(-self._max_total, self._max_total)
        flags[np.abs(error) > self._max_total] |= reasons.DRIFT
        return Correction(change, half_interval + np.abs(error - change), flags)

    def _take(self, waiting: _Waiting, running_time: int) -> None:
        """Learn from a reference that is now due, and note what became of it."""
        status, estimate = self._compare(waiting)
        if status in (ReferenceStatus.USED, ReferenceStatus.LIMITED):
            self._overdue.note_reference(running_time)
        self.status_counts[status] += 1
        reference = Reference(waiting.sampled, waiting.value, waiting.reported)
        self.results.append(ReferenceResult(reference, status, estimate, waiting.from_analyser))

    def _compare(self, reference: _Waiting) -> tuple[ReferenceStatus, float]:
        """Set a reference against the estimate for its sample time. Give its status, and that estimate as corrected."""
        sampled = reference.sampled
        earlier = self._references.find(sampled, reference.from_analyser)
        if earlier and earlier.value == reference.value:
            return ReferenceStatus.REPEATED, math.nan

        # A new value for the same sample replaces the earlier one, and NaN replaces it with nothing.
        if earlier:
            self._references.remove(earlier)
        was_a_check = not reference.from_analyser and self._lab_misses.pop(sampled, None) is not None
        if math.isnan(reference.value) and (earlier or was_a_check):
            return ReferenceStatus.RETRACTED, math.nan

        estimate = self._estimates.find(sampled - self._horizon, now=reference.due)
        if estimate is None and earlier:
            estimate = LoggedEstimate(raw=earlier.raw, change=0.0, terms=earlier.terms)
        if estimate is None or not abs(reference.value) < MAX_VALUE:
            return ReferenceStatus.UNMATCHED, math.nan

        if self._has_analyser and not reference.from_analyser:
            self._check_analyser(sampled, reference.value - estimate.raw - estimate.change)
        if self._references.is_final(sampled):
            status = ReferenceStatus.CHECKED if sampled in self._lab_misses else ReferenceStatus.SUPERSEDED
            return status, estimate.raw + estimate.change

        comparison = Comparison(sampled, reference.from_analyser, reference.value, estimate.raw, estimate.terms)
        update = self._references.insert(comparison)
        change = min(max(update.predicted_error, -self._max_total), self._max_total) if self._enabled else 0.0
        return update.status, estimate.raw + change

    def _check_analyser(self, sampled: int, lab_error: float) -> None:
        """Among thousands of readings a lab result weighs nothing, but only it can tell that the analyser is wrong."""
        self._lab_misses[sampled] = abs(lab_error) > self._model_interval
        self._lab_misses = dict(sorted(self._lab_misses.items())[-LAB_CHECKS:])


def _assumed_error_model(half_interval: float) -> Drift:
    """Give an error model for a spec that has none: a bias as large as the usual error, and some noise."""
    return Drift(noise=half_interval**2 / 8, lasting=Wander(variance=half_interval**2 / 4, memory=DAY))
