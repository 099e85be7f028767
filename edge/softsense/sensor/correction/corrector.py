"""Correction by references: lab results or analyser readings, in whatever order and state they arrive."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Flags, Floats, Ints, repeated
from softsense.sensor import reasons
from softsense.sensor.correction.estimate_log import EstimateLog, LoggedEstimate
from softsense.sensor.correction.evidence import Evidence, Witness, witness
from softsense.sensor.correction.kalman import Comparison, CorrectionLimits, ErrorFilter, FilterState
from softsense.sensor.correction.old_state import from_version_1
from softsense.sensor.correction.overdue import OverdueTimer
from softsense.sensor.correction.reference_log import ReferenceLog
from softsense.sensor.correction.references import Reference, ReferenceResult, ReferenceStatus
from softsense.sensor.correction.stuck import StuckAnalyserCheck
from softsense.sensor.familiarity import NO_NOVELTY
from softsense.sensor.row_pipeline import ESTIMATE, FIRST_TERM, RawEstimates
from softsense.sensor.rows import BEFORE_ANY_STAMP
from softsense.sensor.spec import ErrorModel, Spec, Wander
from softsense.sensor.state_version import VERSION_ARRAY, version_of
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
_COMPARED = (ReferenceStatus.USED, ReferenceStatus.LIMITED, ReferenceStatus.DOUBTED)
_STRAINED = reasons.OUT_OF_RANGE | reasons.UNUSUAL | reasons.UNSEEN_STATE


class Correction(NamedTuple):
    """What the references say of some rows. Each field has one entry a row."""

    change: Floats  # to add to the raw estimate
    half_interval: Floats
    flags: Flags  # sensor flags
    is_corrected: Bools  # whether any reference has counted
    # The last three are as in `evidence.Evidence`.
    disputed: Floats  # to add to the half interval, since the reference may be right after all
    agreed_at: Ints
    vouched: Floats  # (rows, 3)
    ahead: Floats | None = None  # (rows, 2, leads): the change, and the half interval, at each lead of a forecast
    readings: Floats | None = None  # with those, (rows, 2): the sample time and value of any reading that came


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
        self._model_outputs = FIRST_TERM + model_terms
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
        self._filter = ErrorFilter(error_model, self._terms, spec.grid.period, limits, spec.history)
        self._references = ReferenceLog(self._filter)
        self._estimates = EstimateLog(step, self._terms, settings.max_late + spec.horizon)
        self._overdue = OverdueTimer(
            settings.overdue_after, spec.grid.period, spec.history, has_analyser=self._has_analyser
        )
        self._evidence = Evidence(has_analyser=self._has_analyser)
        self._stuck = StuckAnalyserCheck(spec.output)

        self._waiting: list[_Waiting] = []  # a heap
        self._waiting_readings: dict[int, float] = {}  # those of them that are the analyser's, by sample time
        self._references_added = 0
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

    @property
    def agreed_at(self) -> int:
        """The time of the newest estimate that a reference has agreed with."""
        return self._evidence.agreed_at

    def is_final(self, sampled: int) -> bool:
        """Tell whether so many newer references are in that one for this sample time can no longer count."""
        return self._references.is_final(sampled)

    def holds(self, sampled: int) -> bool:
        """Tell whether it has a lab result for that sample time that can still be retracted."""
        waiting = [entry for entry in self._waiting if entry.sampled == sampled and not entry.from_analyser]
        if waiting:
            return not math.isnan(max(waiting).value)
        is_evidence = self._evidence.holds_lab(sampled - self._horizon)
        return is_evidence or self._references.find(sampled, from_analyser=False) is not None

    def raw_for(self, sampled: int) -> float | None:
        """Give the raw estimate for a sample time: NaN if there is no sound one, and None if it is yet to be made."""
        if self._newest_estimate is not None and sampled - self._horizon > self._newest_estimate:
            return None
        estimate = self._estimates.find(sampled - self._horizon, now=self._newest_estimate or 0)
        return estimate.raw if estimate and estimate.is_sound else math.nan

    def foresee(self, reference: Reference) -> ReferenceResult | None:
        """Give what will become of a lab result once it is due, or None if its own estimate is yet to be made.

        This changes nothing: the result is played on a copy, after any that wait before it.
        """
        if self.raw_for(reference.time) is None or self._newest_estimate is None:
            return None
        trial = deepcopy(self)
        trial.add(reference)
        trial._take_due(self._due(reference), self._overdue.running_time)
        results = [result for result in trial.results if not result.from_analyser]
        return next(result for result in reversed(results) if result.reference.time == reference.time)

    def add(self, reference: Reference, from_analyser: bool = False) -> None:
        """Queue a reference. `correct` takes it up when it reaches the first row at which the reference was known."""
        self._references_added += 1
        waiting = _Waiting(
            due=self._due(reference),
            sampled=reference.time,
            number=self._references_added,
            value=reference.value,
            reported=reference.reported,
            from_analyser=from_analyser,
        )
        heapq.heappush(self._waiting, waiting)
        if from_analyser and reference.reported <= reference.time:
            self._waiting_readings[reference.time] = reference.value

    def correct(self, raw: RawEstimates, novelty: Floats, leads: Sequence[int] = ()) -> Correction:
        """Take the next raw estimates, with their (rows, 3) novelty, and give their correction, also at any leads."""
        times = raw.time
        entries = self._estimates.new_entries(len(times))
        entries["raw"] = raw.outputs[:, ESTIMATE]
        entries["novelty"] = novelty
        entries["is_sound"] = True
        terms = np.zeros((len(times), self._terms))  # The first is for strained inputs, and the model's follow it.
        terms[:, 1:] = raw.outputs[:, FIRST_TERM : FIRST_TERM + self._terms - 1]
        if np.count_nonzero(raw.flags):
            input_flags = np.bitwise_or.reduce(raw.flags, axis=1)
            entries["is_sound"] = input_flags & reasons.UNSOUND == 0
            terms[input_flags & _STRAINED > 0, 0] = OUT_OF_RANGE_ERROR_SCALE
        entries["terms"] = terms
        running_time = self._overdue.count(times, raw.stopped, self._step)
        self._newest_estimate = times.item(-1)

        # The filter's state is the same from one reference to the next, so the rows between are corrected together.
        pieces = []
        start = 0
        while start < len(times):
            reading = self._take_due(times.item(start), running_time.item(start))
            stop = int(times.searchsorted(self._waiting[0].due)) if self._waiting else len(times)
            rows = slice(start, stop)
            piece = self._predict(times[rows], terms[rows], running_time[rows])
            entries["change"][rows] = piece.change
            entries["half_interval"][rows] = piece.half_interval
            self._estimates.add(times[rows], entries[rows])
            if leads:
                ahead = self._predict_ahead(times[rows], raw.outputs[rows], terms[rows], leads)
                readings = np.full((stop - start, 2), np.nan)
                readings[0] = reading
                piece = piece._replace(ahead=ahead, readings=readings)
            pieces.append(piece)
            start = stop
        self._estimates.thin(now=self._newest_estimate)

        if len(pieces) == 1:
            return pieces[0]
        return Correction(*(np.concatenate(parts) for parts in zip(*pieces, strict=True) if parts[0] is not None))

    def export_state(self, with_past: bool = True) -> Arrays:
        """Give all that it has learned. The past estimates are the bulk of that, and may be left out."""
        estimates = self._estimates if with_past else EstimateLog(self._step, self._terms, max_age=0)
        return {
            **VERSION_ARRAY,
            **estimates.export_state(),
            **self._references.export_state(),
            "waiting": np.array(sorted(self._waiting), float),
            "arrivals": self._overdue.export_state(),
            **self._evidence.export_state(),
            **self._stuck.export_state(),
        }

    def restore_state(self, state: Arrays, shift: int = 0, with_past: bool = True) -> None:
        """Go on from an exported state, with every stamp in it moved by `shift`."""
        is_version_1 = version_of(state) == 1
        if is_version_1:
            state = from_version_1(state, self._model_interval, self._horizon)
        self._references.restore_state(state, shift)
        self._overdue.restore_state(state["arrivals"])
        self._evidence.restore_state(state, shift)
        self._stuck.restore_state(state, shift)
        outlier = self._references.state.outlier
        last = self._references.last
        if is_version_1 and outlier and last:  # Its filter alone knew of a dispute.
            dispute = Witness(last.time - self._horizon, outlier, miss=math.inf, is_sound=True, novelty=NO_NOVELTY)
            self._evidence.add(dispute, last.from_analyser)
        self._waiting = []
        self._waiting_readings = {}
        for saved in map(_Waiting._make, state["waiting"].tolist()):
            reference = Reference(int(saved.sampled) + shift, saved.value, int(saved.reported) + shift)
            self.add(reference, from_analyser=bool(saved.from_analyser))
        if with_past and len(state["past_times"]):
            self._estimates.restore_state(state, shift)
            newest_saved = int(state["past_times"][-1]) + shift
            self._newest_estimate = max(newest_saved, self._newest_estimate or BEFORE_ANY_STAMP)

    def _due(self, reference: Reference) -> int:
        """Give the time from which a reference that is added now may count."""
        # It never corrects the very estimate that it is compared with, which would flatter every score.
        after_its_estimate = reference.time - self._horizon + self._step
        due = max(reference.reported, reference.time, after_its_estimate)
        if self._newest_estimate is not None:
            due = max(due, self._newest_estimate + 1)
        return due

    def _predict(self, times: Ints, terms: Floats, running_time: Ints) -> Correction:
        """Give the correction of rows between which no reference arrives."""
        state = self._references.state
        evidence = self._evidence
        flags = np.zeros(len(times), np.uint16)
        if running_time.item(-1) > self._overdue.overdue_at:
            flags[running_time > self._overdue.overdue_at] = reasons.REFERENCE_OVERDUE
        if abs(state.bias) > self._drift_limit:
            flags |= reasons.DRIFT
        if evidence.disputed:
            flags |= reasons.REFERENCE_DISAGREES
        if self._stuck.is_stuck:
            flags |= reasons.REFERENCE_STUCK

        is_corrected = self._enabled and state.time is not None
        change, half_interval, is_limited = self._predict_error(state, times, terms)
        if np.count_nonzero(is_limited):
            flags[is_limited] |= reasons.DRIFT

        disputed = min(evidence.disputed, self._max_total) if self._enabled else 0.0
        return Correction(
            change=change,
            half_interval=half_interval,
            flags=flags,
            is_corrected=repeated(is_corrected, len(times)),
            disputed=repeated(disputed, len(times)),
            agreed_at=repeated(evidence.agreed_at, len(times)),
            vouched=repeated(evidence.vouched, len(times)),
        )

    def _predict_ahead(self, times: Ints, outputs: Floats, terms: Floats, leads: Sequence[int]) -> Floats:
        """Give `Correction.ahead` for rows between which no reference arrives. `terms` are those for now."""
        by_lead = outputs[:, self._model_outputs : (1 + len(leads)) * self._model_outputs]
        by_lead = by_lead.reshape(len(times), len(leads), -1)
        terms_ahead = terms[:, None].repeat(len(leads), axis=1)
        terms_ahead[..., 1:] = by_lead[..., FIRST_TERM : FIRST_TERM + self._terms - 1]
        times_ahead = times[:, None] + leads

        ahead = np.empty((len(times), 2, len(leads)))
        newest_state = self._with_own_reading(times.item(-1))
        for rows, state in ((slice(-1), self._references.state), (slice(-1, None), newest_state)):
            if len(times[rows]):
                flat_terms = terms_ahead[rows].reshape(-1, self._terms)
                change, half_interval, _ = self._predict_error(state, times_ahead[rows].ravel(), flat_terms)
                ahead[rows, 0] = change.reshape(-1, len(leads))
                ahead[rows, 1] = half_interval.reshape(-1, len(leads))
        return ahead

    def _with_own_reading(self, time: int) -> FilterState:
        """Give the state with the analyser's reading of this very row, which may correct the row's forecast."""
        state = self._references.state
        reading = self._waiting_readings.get(time, math.nan)
        estimate = self._estimates.find(time, now=time) if abs(reading) < MAX_VALUE else None
        if estimate is None or not estimate.is_sound or self._stuck.is_stuck or (state.time or 0) > time:
            return state
        return self._filter.update(state, Comparison(time, True, reading, estimate.raw, estimate.terms)).state

    def _predict_error(self, state: FilterState, times: Ints, terms: Floats) -> tuple[Floats, Floats, Bools]:
        """Give the change and the half interval at some times, and where the change has reached its limit."""
        if not self._enabled or state.time is None:
            return np.zeros(len(times)), repeated(self._model_interval, len(times)), np.zeros(len(times), bool)
        error, half_interval = self._filter.predict(state, times + self._horizon, terms)
        change = np.minimum(np.maximum(error, -self._max_total), self._max_total)
        uncorrected = np.abs(error - change)
        return change, half_interval + uncorrected, uncorrected > 0

    def _take_due(self, now: int, running_time: int) -> tuple[float, float]:
        """Learn from the references that are due, and note what became of each.

        Give the sample time and the value of the analyser's newest reading that was compared, or NaN.
        """
        reading = (math.nan, math.nan)
        while self._waiting and self._waiting[0].due <= now:
            waiting = heapq.heappop(self._waiting)
            if waiting.from_analyser:
                self._waiting_readings.pop(waiting.sampled, None)
            result = self._compare(waiting)
            if result.status in (ReferenceStatus.USED, ReferenceStatus.LIMITED):
                self._overdue.note_reference(running_time)
            self.status_counts[result.status] += 1
            self.results.append(result)
            if waiting.from_analyser and result.status in _COMPARED:
                reading = (waiting.sampled, waiting.value)
        return reading

    def _compare(self, waiting: _Waiting) -> ReferenceResult:
        """Set a reference against the estimate for its sample time: as evidence first, and then to learn from."""
        sampled = waiting.sampled
        from_analyser = waiting.from_analyser
        result = partial(
            ReferenceResult, Reference(sampled, waiting.value, waiting.reported), from_analyser=from_analyser
        )
        earlier = self._references.find(sampled, from_analyser)
        if earlier and earlier.value == waiting.value:
            return result(ReferenceStatus.REPEATED, math.nan)
        if self._withdraw(waiting, earlier) and math.isnan(waiting.value):
            return result(ReferenceStatus.RETRACTED, math.nan)

        estimate = self._estimates.find(sampled - self._horizon, now=waiting.due)
        if estimate is None and earlier:  # The log has been thinned or lost since the first value came.
            estimate = LoggedEstimate(earlier.raw, 0.0, earlier.terms, self._model_interval, NO_NOVELTY, is_sound=True)
        if estimate is None or not abs(waiting.value) < MAX_VALUE:
            return result(ReferenceStatus.UNMATCHED, math.nan)
        published = estimate.raw + estimate.change
        if from_analyser and self._analyser_is_stuck(waiting, estimate):
            return result(ReferenceStatus.STUCK, published)

        # An analyser narrows the interval to its own noise, which a lab result does not share.
        checks_analyser = self._has_analyser and not from_analyser
        seen = witness(sampled - self._horizon, waiting.value, estimate, self._model_interval if checks_analyser else 0)
        self._evidence.add(seen, from_analyser)
        if not estimate.is_sound:
            return result(ReferenceStatus.UNMATCHED, math.nan, disagrees=seen.disagrees)
        if self._references.is_final(sampled):
            status = ReferenceStatus.CHECKED if checks_analyser else ReferenceStatus.SUPERSEDED
            return result(status, published, disagrees=seen.disagrees)

        update = self._references.insert(
            Comparison(sampled, from_analyser, waiting.value, estimate.raw, estimate.terms)
        )
        change = min(max(update.predicted_error, -self._max_total), self._max_total) if self._enabled else 0.0
        return result(update.status, estimate.raw + change, disagrees=seen.disagrees)

    def _withdraw(self, waiting: _Waiting, earlier: Comparison | None) -> bool:
        """Take out any earlier value for the same sample, and tell whether there was one."""
        if earlier:
            self._references.remove(earlier)
        estimate_time = waiting.sampled - self._horizon
        was_evidence = not waiting.from_analyser and self._evidence.holds_lab(estimate_time)
        if was_evidence:
            self._evidence.remove_lab(estimate_time)
        return was_evidence or earlier is not None

    def _analyser_is_stuck(self, reading: _Waiting, estimate: LoggedEstimate) -> bool:
        """Take a reading into the check. The filter unlearns the first readings of a stuck analyser."""
        stuck_since = self._stuck.update(reading.sampled, reading.value, estimate.raw)
        if stuck_since is not None:
            self._references.remove_readings(since=stuck_since)
        return self._stuck.is_stuck


def _assumed_error_model(half_interval: float) -> ErrorModel:
    """Give an error model for a spec that has none: a bias as large as the usual error, and some noise."""
    return ErrorModel(noise=half_interval**2 / 8, lasting=Wander(variance=half_interval**2 / 4, memory=DAY))
