"""Finding the tags that have failed while still giving a number, and standing in for those that are lost.

Only a tag that says nothing is stood in for: one that is absent, absurd, or frozen where it was. A tag that has moved,
however oddly, may be telling the truth about a trip. So it is flagged and then believed or given up, never replaced.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Flags, Floats, Ints, as_row
from softsense.sensor.reasons import DRIFTING, FROZEN, SPIKE, SUBSTITUTED, UNSEEN_STATE, UNUSUAL, flag_where
from softsense.sensor.rows import BEFORE_ANY_STAMP, Rows, times_of_newest
from softsense.sensor.smoothing import smoothed
from softsense.sensor.spec import Z_95, Input, Relation
from softsense.sensor.state_version import VERSION_ARRAY, version_of
from softsense.sensor.validation.cross_check import CrossCheck
from softsense.sensor.validation.flicker import FlickerCheck
from softsense.sensor.validation.harmless import harmless_errors
from softsense.sensor.validation.old_state import from_version_1
from softsense.sensor.validation.range import Ranges
from softsense.sensor.validation.recent_values import RecentValues
from softsense.sensor.validation.reconstruction import Reconstructor
from softsense.sensor.validation.spike_freeze import SpikeFreezeCheck
from softsense.sensor.validation.steps import StepCheck, StepDoubt

ABSURD_WIDTHS = 100.0  # of the trained range; no plant gets there, so such a value is an error code
FAILED_INSTRUMENT = 0.2  # of the trained range; a tag this far from the others is named, however little it matters
VOUCHING_SHARE = 0.5  # of a tag's cross-check limit; with a lower score, the others have moved as it did
NOTABLE_DRIFT = 0.5  # of its limit; less than this widens no interval, and counts as none
WITNESSED_ERRORS = 3.0  # harmless errors; a calm tag is most likely sound, so its worst case may be this large
USUAL_MOVEMENT = 0.25  # of the trained range: about how far a stuck tag's true value will wander from it


class Validated(NamedTuple):
    rows: Rows  # NaN where a value is not to be used, and reconstructed values where a tag is lost
    flags: Flags  # (rows, tags); DRIFTING marks the tags to blame for `drift`, whether or not that is large
    extra_interval: Floats  # (rows,) what the flagged inputs add to the half interval
    drift: Floats  # (rows,) the slow drift among the tags, as a share of its limit
    steps: list[StepDoubt]


class ValidationLimits:
    """What the validators of one sensor share. The columns are `tags`: measured inputs, then guards, then spares.

    `half_interval` is the model's, against which each flaw's effect is judged.
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        relations: Sequence[Relation],
        *,
        period: int,
        hold: int,
        look_back: int,
        half_interval: float,
    ) -> None:
        measured = [entry for entry in inputs if entry.expression is None]
        self.inputs = sorted(measured, key=lambda entry: (entry.spare, entry.guard))
        self.tags = [entry.tag for entry in self.inputs]
        self.period = period
        self.look_back = look_back
        self.ranges = Ranges(self.inputs, half_interval)
        self.width = np.array([entry.high - entry.low for entry in self.inputs], np.float64)
        self.is_guard = np.array([entry.guard for entry in self.inputs])
        self.is_used = np.array([not (entry.guard or entry.spare) for entry in self.inputs])
        self.longest_silence = as_row(np.where(self.is_used, hold, np.iinfo(np.int64).max))  # Only an input is lost.
        self.gain = np.array([entry.gain for entry in self.inputs]) * self.is_used
        self.harmless = harmless_errors(self.inputs, half_interval)
        self.flicker_check = FlickerCheck(self.inputs)
        spares = [entry.tag for entry in self.inputs if entry.spare]
        self.cross_check = CrossCheck(relations, spares) if relations else None
        if self.cross_check:
            self.vouching_scores = as_row(VOUCHING_SHARE * self.cross_check.limit)
            self.notable_drift = as_row(NOTABLE_DRIFT * self.cross_check.drift_limit)
        self.related_columns = np.array([self.tags.index(relation.tag) for relation in relations], np.int64)


class InputValidator:
    """Runs every check but that of the range on one series of rows, and reconstructs lost inputs.

    Most rows are clean, so each step does its costly work only once a cheap test has found something.
    """

    def __init__(self, limits: ValidationLimits) -> None:
        self._limits = limits
        self._recent = RecentValues(limits.width, limits.period)
        self._spike_freeze = SpikeFreezeCheck(limits.inputs, limits.period, limits.harmless)
        harmless_steps = np.where(limits.is_used, limits.harmless, np.inf)
        self.steps = StepCheck(limits.inputs, limits.period, limits.look_back, harmless_steps)
        self._usable_at = np.full(len(limits.tags), BEFORE_ANY_STAMP)  # when each tag last had a usable value
        self._smoothed_scores = np.zeros(len(limits.related_columns))
        self._reconstructor = None
        if limits.cross_check:
            self._reconstructor = Reconstructor(limits.cross_check, limits.related_columns, len(limits.tags))

    def validate(self, rows: Rows) -> Validated:
        """Take the next rows, with the columns of `ValidationLimits.tags`."""
        limits = self._limits
        cells = _Cells(rows, limits.ranges)
        movement = self._recent.update(rows.time, cells.only(cells.usable))
        if np.count_nonzero(cells.is_outside):
            cells.flags[cells.is_outside & limits.is_guard] |= UNSEEN_STATE

        jumped, stuck, frozen = self._spike_freeze.check(movement)
        if np.count_nonzero(jumped):
            cells.flag(jumped, SPIKE)
            # Tags that jump together are the plant's doing. One that jumps by itself waits a row to be confirmed.
            cells.replace(jumped & (jumped.sum(axis=1) == 1)[:, None], movement.rows_ago(1))
        if np.count_nonzero(stuck) or np.count_nonzero(frozen):
            cells.flag(stuck | frozen, FROZEN)
            cells.reject(frozen)
        flickers = limits.flicker_check.check(movement)
        if np.count_nonzero(flickers):
            flickers &= ~self._agrees_with_others(cells)  # The plant itself may be that steady.
            cells.flag(flickers & (USUAL_MOVEMENT * limits.width > limits.harmless), FROZEN)

        drift = np.zeros(len(rows))
        vouched_for = np.zeros(jumped.shape, bool)
        if limits.cross_check:
            drift, any_unusual = self._cross_check(limits.cross_check, cells, jumped, vouched_for)
            self._stand_in(cells, frozen=frozen, stuck=stuck, any_unusual=any_unusual)
        steps = self.steps.check(rows.time, movement, vouched_for)
        return Validated(cells.as_rows(), cells.flags, cells.error.dot(limits.gain), drift, steps)

    def export_state(self) -> Arrays:
        state = {**self._recent.export_state(), **self._spike_freeze.export_state(), **self.steps.export_state()}
        if self._reconstructor:
            state |= self._reconstructor.export_state()
        return state | VERSION_ARRAY | {"usable_at": self._usable_at, "smoothed_scores": self._smoothed_scores}

    def restore_state(self, state: Arrays) -> None:
        if version_of(state) == 1:
            state = from_version_1(state, self._limits.period)
        self._recent.restore_state(state)
        self._spike_freeze.restore_state(state)
        self.steps.restore_state(state)
        self._usable_at = state["usable_at"]
        self._smoothed_scores = state["smoothed_scores"]
        if self._reconstructor:
            self._reconstructor.restore_state(state)

    def _agrees_with_others(self, cells: "_Cells") -> Bools:
        """Tell which (rows, tags) cells the related tags confirm so closely that a stuck tag would do little harm.

        A stuck tag's true value may be off by its disagreement, and also by the error of what the others say.
        """
        agrees = np.zeros_like(cells.trusted)
        check = self._limits.cross_check
        if check:
            related = self._limits.related_columns
            trusted = cells.trusted[:, related]
            scores = np.abs(check.scores(cells.measured[:, related], trusted))
            possible_errors = np.hypot(scores, Z_95) * check.with_all_known().error * check.spread
            is_close = possible_errors <= WITNESSED_ERRORS * self._limits.harmless[related]
            is_close |= ~self._limits.is_used[related] & (scores <= self._limits.vouching_scores)
            agrees[:, related] = check.is_witnessed(trusted) & (scores <= check.limit) & is_close
        return agrees

    def _cross_check(
        self, check: CrossCheck, cells: "_Cells", jumped: Bools, vouched_for: Bools
    ) -> tuple[Floats, Bools]:
        """Flag the tags that the others contradict, and fill in those that they have `vouched_for`.

        Give the slow drift in each row, and the rows in which any tag is unusual.
        """
        limits = self._limits
        related = limits.related_columns
        values = cells.measured.take(related, axis=1)
        trusted = cells.trusted.take(related, axis=1)
        scores = check.scores(values, trusted)
        is_near_limit = np.abs(scores) > limits.vouching_scores
        vouched_for[:, related] = check.is_witnessed(trusted) & ~is_near_limit
        if np.count_nonzero(jumped):  # A tag that has jumped is not trusted, so it needs a score of its own.
            with_jumps = trusted | jumped[:, related]
            agrees = np.abs(check.scores(values, with_jumps)) <= limits.vouching_scores
            vouched_for[:, related] |= jumped[:, related] & agrees & check.is_witnessed(with_jumps)

        any_unusual = np.zeros(len(values), bool)
        is_any_near_limit = bool(np.count_nonzero(is_near_limit))
        if is_any_near_limit:
            cells.error[:, related], any_unusual = check.residuals(values, trusted)
            excusable = np.minimum(limits.harmless, FAILED_INSTRUMENT * limits.width)
            cells.flags[cells.error > excusable] |= UNUSUAL
        return self._update_drift(check, scores, cells, is_any_near_limit), any_unusual

    def _update_drift(self, check: CrossCheck, scores: Floats, cells: "_Cells", is_any_near_limit: bool) -> Floats:
        """Smooth the scores, and give the slow drift in each row as a share of its limit."""
        # A gross fault is named by the cross-check itself. Limited, it does not pass for drift long after its repair.
        # A row's scores shrink together, since their proportions tell which tag is to blame.
        if is_any_near_limit:
            scores = scores / np.maximum((np.abs(scores) / check.limit).max(axis=1, keepdims=True), 1)
        means = smoothed(self._smoothed_scores, scores)
        self._smoothed_scores = means[-1].copy()
        drift = np.zeros(len(means))
        is_notable = np.abs(means) > self._limits.notable_drift
        if np.count_nonzero(is_notable):
            rows = np.logical_or.reduce(is_notable, axis=1).nonzero()[0]
            drift[rows], blamed = check.blame_drift(means[rows])
            cells.flags[rows[:, None], self._limits.related_columns] |= flag_where(blamed, DRIFTING)
        return drift

    def _stand_in(self, cells: "_Cells", frozen: Bools, stuck: Bools, any_unusual: Bools) -> None:
        """Reconstruct each input that has said nothing for longer than it may be held."""
        assert self._reconstructor
        limits = self._limits
        usable_at = times_of_newest(self._usable_at, cells.time, cells.usable)[1:]
        self._usable_at = usable_at[-1].copy()
        lost = cells.time[:, None] - usable_at > limits.longest_silence
        trusted_values = cells.only(cells.trusted)
        if not np.count_nonzero(lost):
            self._reconstructor.add_rows(trusted_values)
            return
        stand_ins, standard_errors = self._reconstructor.reconstruct(trusted_values, lost)

        # A tag at rest at zero may be a stopped pump's, so it does say something.
        is_absent_or_absurd = ~(np.abs(cells.measured - limits.ranges.low) < ABSURD_WIDTHS * limits.ranges.width)
        silent = is_absent_or_absurd | (frozen & ~stuck & ~cells.is_outside & (cells.measured != 0))
        plant_is_upset = any_unusual | ((cells.is_outside | stuck) & ~silent).any(axis=1)
        substituted = lost & silent & ~np.isnan(stand_ins) & ~plant_is_upset[:, None]
        cells.replace(substituted, stand_ins)
        cells.flags[substituted] |= SUBSTITUTED
        cells.error[substituted] = Z_95 * standard_errors[substituted]


class _Cells:
    """A block of (rows, tags) cells, as the checks work on it. The given rows are never changed."""

    def __init__(self, rows: Rows, ranges: Ranges) -> None:
        self.time: Ints = rows.time
        self.measured = rows.values
        self.is_outside = ranges.is_outside(rows.values)
        self.usable = ranges.is_measurement(rows.values)  # It may go into the estimate.
        self.trusted = self.usable & ~self.is_outside  # It may also speak for other tags.
        self.flags: Flags = np.zeros(rows.values.shape, np.uint16)
        self.error = np.zeros(rows.values.shape)  # how far each flagged value may be off, in its tag's units
        self._values = rows.values
        self._cover = rows.cover

    def only(self, where: Bools) -> Floats:
        """Give the measured values, with NaN elsewhere."""
        return self.measured if np.count_nonzero(where) == where.size else np.where(where, self.measured, np.nan)

    def flag(self, where: Bools, flag: int) -> None:
        self.flags[where] |= flag
        self.trusted &= ~where

    def reject(self, where: Bools) -> None:
        self.usable = self.usable & ~where
        self._values = np.where(where, np.nan, self._values)
        self._cover = self._cover * ~where

    def replace(self, where: Bools, values: Floats) -> None:
        self._values = np.where(where, values, self._values)
        self._cover = np.where(where, 1, self._cover)

    def as_rows(self) -> Rows:
        return Rows(self.time, self._values, self._cover)
