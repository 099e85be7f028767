"""Finding the tags that have failed while still giving a number, and standing in for those that are lost.

Only a tag that says nothing is stood in for: one that is absent, absurd, or frozen where it was. A tag that has moved,
however oddly, may be telling the truth about a trip. So it is flagged and then believed or given up, never replaced.
"""

from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Flags, Floats, Ints
from softsense.sensor.reasons import FROZEN, SPIKE, SUBSTITUTED, UNSEEN_STATE, UNUSUAL, flag_where
from softsense.sensor.rows import BEFORE_ANY_STAMP, Rows, carry_forward
from softsense.sensor.spec import Spec
from softsense.sensor.validation.cross_check import CrossCheck
from softsense.sensor.validation.range import Ranges
from softsense.sensor.validation.reconstruction import Reconstructor
from softsense.sensor.validation.spike_freeze import SpikeFreezeCheck

ABSURD_WIDTHS = 100.0  # of the trained range; no plant gets there, so such a value is an error code
Z_95 = 1.96  # standard errors in half of a 95% interval
_PLAINLY_INSIDE = 0.999  # The fast path leaves a row near a limit to the general way, which rounds differently.
_ONE = np.ones(1)


class Validated(NamedTuple):
    rows: Rows  # NaN where a value is not to be used, and reconstructed values where a tag is lost
    flags: Flags  # (rows, tags)
    extra_interval: Floats  # (rows,) what the flagged inputs add to the half interval


class ValidationLimits:
    """What the validators of one sensor share. The columns are `tags`: measured inputs, then guards, then spares."""

    def __init__(self, spec: Spec) -> None:
        measured = [entry for entry in spec.inputs if entry.expression is None]
        self.inputs = sorted(measured, key=lambda entry: (entry.spare, entry.guard))
        self.tags = [entry.tag for entry in self.inputs]
        self.period = spec.grid.period
        self.hold = spec.hold
        self.ranges = Ranges(self.inputs)
        self.is_guard = np.array([entry.guard for entry in self.inputs])
        self.is_used = np.array([not (entry.guard or entry.spare) for entry in self.inputs])
        self.gain = np.array([entry.gain for entry in self.inputs]) * self.is_used
        self.cross_check = CrossCheck(spec.relations, spec.spares) if spec.relations else None
        self.related_columns = np.array([self.tags.index(relation.tag) for relation in spec.relations], np.int64)
        self.fast_path_tests = self._linear_tests()

    def _linear_tests(self) -> Floats:
        """Give the range, spike and cross-checks as one matrix, to multiply `[row, row before, 1]` by.

        All is well with the row if every product lies between -1 and 1.
        """
        ranges = self.ranges
        zeros = np.zeros((len(self.tags), len(self.tags)))
        half_width = np.maximum((ranges.high - ranges.low) / 2, 1e-100)
        range_offset = -(ranges.high + ranges.low) / 2 / half_width
        step = np.diag([1 / (entry.spike or np.inf) for entry in self.inputs])
        scoring = zeros[:, self.related_columns]
        score_offset = np.zeros(len(self.related_columns))
        if self.cross_check:
            check = self.cross_check
            scoring[self.related_columns] = check.with_all_known().scoring / check.spread[:, None] / check.limit
            score_offset = -check.mean @ scoring[self.related_columns]
        tests = np.block([[np.diag(1 / half_width), step, scoring], [zeros, -step, 0 * scoring]])
        return np.vstack((tests, np.concatenate((range_offset, zeros[0], score_offset))))


class InputValidator:
    """Runs the spike, freeze, guard and cross-checks on one series of rows, and reconstructs lost inputs."""

    def __init__(self, limits: ValidationLimits) -> None:
        self._limits = limits
        self._spike_freeze = SpikeFreezeCheck(limits.inputs, limits.period)
        self._usable_at = np.full(len(limits.tags), BEFORE_ANY_STAMP)  # when each tag last had a usable value
        self._all_usable_at = BEFORE_ANY_STAMP  # when a row last took the fast path
        self._reconstructor = None
        if limits.cross_check:
            self._reconstructor = Reconstructor(limits.cross_check, limits.related_columns, len(limits.tags))

    def validate(self, rows: Rows) -> Validated:
        """Take the next rows, with the columns of `ValidationLimits.tags`."""
        if len(rows) == 1 and self.try_fast_path(rows.time.item(), rows.values[0]):
            return Validated(rows, np.zeros(rows.values.shape, np.uint16), np.zeros(1))
        limits = self._limits
        values = rows.values
        is_measurement = limits.ranges.is_measurement(values)
        is_outside = limits.ranges.is_outside(values)
        jumped, stuck, frozen = self._spike_freeze.check(rows.time, np.where(is_measurement, values, np.nan))
        flags = flag_where(jumped, SPIKE) | flag_where(stuck | frozen, FROZEN)
        flags |= flag_where(is_outside & limits.is_guard, UNSEEN_STATE)

        # Tags that jump together are the plant's doing. One that jumps by itself waits a row to be confirmed.
        jumped_alone = jumped & (jumped.sum(axis=1) == 1)[:, None]
        rejected = frozen | jumped_alone
        validated = np.where(rejected, np.nan, values)
        cover = rows.cover * ~rejected
        usable = is_measurement & ~rejected
        lost = (self._update_time_unusable(rows.time, usable) > limits.hold) & limits.is_used

        input_error = np.zeros(values.shape)  # how far each flagged value may be off, in its tag's units
        if limits.cross_check and self._reconstructor:
            related = limits.related_columns
            trusted = usable & ~is_outside & ~stuck & ~jumped
            input_error[:, related], any_unusual = limits.cross_check.residuals(values[:, related], trusted[:, related])
            flags |= flag_where(input_error > 0, UNUSUAL)
            stand_ins, standard_errors = self._reconstructor.reconstruct(np.where(trusted, values, np.nan), lost)
            if lost.any():
                silent = self._is_silent(values, frozen_in_range=frozen & ~stuck & ~is_outside)
                plant_is_upset = any_unusual | ((is_outside | stuck) & ~silent).any(axis=1)
                substituted = lost & silent & ~np.isnan(stand_ins) & ~plant_is_upset[:, None]
                validated[substituted] = stand_ins[substituted]
                cover[substituted] = 1
                input_error[substituted] = Z_95 * standard_errors[substituted]
                flags[substituted] |= SUBSTITUTED
        return Validated(Rows(rows.time, validated, cover), flags, input_error @ limits.gain)

    def try_fast_path(self, time: int, values: Floats) -> bool:
        """Take one row if all is plainly well with it. On False, the row has not been taken in."""
        if not abs(sum(values.tolist())) < 1e100:  # The product below would warn of NaN or overflow.
            return False
        tests = np.concatenate((values, self._spike_freeze.newest_row, _ONE)).dot(self._limits.fast_path_tests)
        if np.count_nonzero(np.abs(tests) < _PLAINLY_INSIDE) < len(tests):
            return False
        if not self._spike_freeze.try_fast_path(time, values):
            return False
        self._all_usable_at = time
        if self._reconstructor:
            self._reconstructor.add_clean_row(values)
        return True

    def export_state(self) -> Arrays:
        state = {**self._spike_freeze.export_state()}
        if self._reconstructor:
            state |= self._reconstructor.export_state()
        return state | {"usable_at": np.maximum(self._usable_at, self._all_usable_at)}

    def restore_state(self, state: Arrays) -> None:
        self._spike_freeze.restore_state(state)
        self._usable_at = state["usable_at"]
        if self._reconstructor:
            self._reconstructor.restore_state(state)

    def _update_time_unusable(self, times: Ints, usable: Bools) -> Ints:
        """Take which cells are usable, and give for each cell the time since its tag last was."""
        cell_times = np.broadcast_to(times[:, None], usable.shape)
        usable_at = carry_forward(np.maximum(self._usable_at, self._all_usable_at), cell_times, usable)[1:]
        self._usable_at = usable_at[-1].copy()
        elapsed: Ints = cell_times - usable_at
        return elapsed

    def _is_silent(self, values: Floats, frozen_in_range: Bools) -> Bools:
        """Tell which cells say nothing about the plant. A tag at rest at zero may be a stopped pump's, so it does."""
        ranges = self._limits.ranges
        is_absent_or_absurd = ~(np.abs(values - ranges.low) < ABSURD_WIDTHS * ranges.width)
        silent: Bools = is_absent_or_absurd | (frozen_in_range & (values != 0))
        return silent
