"""Finding the tags that have failed while still giving a number, and standing in for those that are lost.

Only a tag that says nothing is stood in for: one that is absent, absurd, or frozen where it was. A tag that has moved,
however oddly, may be telling the truth about a trip, so it is flagged and then believed or given up, never replaced.
"""

from typing import NamedTuple

import numpy as np

from softsense.arrays import Arrays, Bools, Flags, Floats
from softsense.sensor.reasons import FROZEN, SPIKE, SUBSTITUTED, UNSEEN, UNUSUAL
from softsense.sensor.rows import Rows, carry_forward
from softsense.sensor.spec import Spec
from softsense.sensor.validation.cross_check import CrossCheck
from softsense.sensor.validation.range import Ranges
from softsense.sensor.validation.reconstruction import Reconstructor
from softsense.sensor.validation.spike_freeze import SpikeFreezeCheck

ABSURD = 100.0  # widths of the trained range; no plant gets there
Z_95 = 1.96
_PLAINLY_INSIDE, _ONE = 0.999, np.ones(1)


class Screened(NamedTuple):
    rows: Rows  # NaN where a value is not to be used
    flags: Flags  # (rows, tags)
    doubt: Floats  # (rows,) what the flagged inputs add to the half interval


class ValidationLimits:
    """What the screens of all lanes share. The columns are `tags`: the measured inputs, then guards, then spares."""

    def __init__(self, spec: Spec) -> None:
        self.inputs = sorted((own for own in spec.inputs if own.expression is None), key=lambda e: (e.spare, e.guard))
        self.tags, self.bounds = [entry.tag for entry in self.inputs], Ranges(self.inputs)
        self.period, self.hold = spec.grid.period, spec.hold
        self.guard = np.array([entry.guard for entry in self.inputs])
        self.used = np.array([not (entry.guard or entry.spare) for entry in self.inputs])
        self.gain = np.array([entry.gain for entry in self.inputs]) * self.used
        self.relations = CrossCheck(spec.relations, spec.spares) if spec.relations else None
        self.related = np.array([self.tags.index(own.tag) for own in spec.relations], np.int64)
        self.tests = self._linear_tests()

    def _linear_tests(self) -> Floats:
        """Ranges, steps and scores as one product with a row, the row before and a 1: all is well inside -1 to 1."""
        bounds, nothing = self.bounds, np.zeros((len(self.tags),) * 2)
        half = np.maximum((bounds.high - bounds.low) / 2, 1e-100)
        step = np.diag([1 / (entry.spike or np.inf) for entry in self.inputs])
        scoring, offset = nothing[:, self.related], np.zeros(len(self.related))
        if own := self.relations:
            scoring[self.related] = own.pattern(bytes([1] * len(offset))).scoring / own.spread[:, None] / own.limit
            offset = -own.mean @ scoring[self.related]
        tests = np.block([[np.diag(1 / half), step, scoring], [nothing, -step, 0 * scoring]])
        return np.vstack((tests, np.concatenate((-(bounds.high + bounds.low) / 2 / half, nothing[0], offset))))


class InputValidator:
    """One lane's."""

    def __init__(self, limits: ValidationLimits) -> None:
        self._limits, self._habits = limits, SpikeFreezeCheck(limits.inputs, limits.period)
        self._usable_at = np.full(len(limits.tags), -(2**62))  # when each tag last was
        self._passed_at = -(2**62)  # when all of them last were, by the short way
        self._stand_ins = limits.relations and Reconstructor(limits.relations, limits.related, len(limits.tags))

    def passes(self, time: int, values: Floats) -> bool:
        """Take one row, if all is plainly well with it. If not, call the screen."""
        limits = self._limits
        if not abs(sum(values.tolist())) < 1e100:  # the product would warn
            return False
        found = np.concatenate((values, self._habits.newest, _ONE)).dot(limits.tests)
        if np.count_nonzero(np.abs(found) < _PLAINLY_INSIDE) < len(found) or not self._habits.step(time, values):
            return False
        self._passed_at = time
        if self._stand_ins:
            self._stand_ins.note(values)
        return True

    def __call__(self, rows: Rows) -> Screened:
        limits, bounds, values = self._limits, self._limits.bounds, rows.values
        measured = (values >= bounds.lowest) & (values <= bounds.highest)
        outside = np.isfinite(values) & ((values < bounds.low) | (values > bounds.high))
        jumped, stuck, frozen = self._habits(rows.time, np.where(measured, values, np.nan))
        flags = jumped * np.uint16(SPIKE) | (stuck | frozen) * np.uint16(FROZEN)
        flags |= (outside & limits.guard) * np.uint16(UNSEEN)
        # Tags that jump together are the plant's doing. One by itself waits a row to be confirmed.
        failed = frozen | (jumped & (jumped.sum(axis=1) == 1)[:, None])
        screened, cover, doubt = np.where(failed, np.nan, values), rows.cover * ~failed, np.zeros(values.shape)
        usable, times = measured & ~failed, np.broadcast_to(rows.time[:, None], values.shape)
        usable_at = carry_forward(np.maximum(self._usable_at, self._passed_at), times, usable)[1:]
        self._usable_at = usable_at[-1].copy()
        if limits.relations and self._stand_ins:
            related, known = limits.related, usable & ~outside & ~stuck & ~jumped
            doubt[:, related], odd = limits.relations.out_of_step(values[:, related], known[:, related])
            flags |= (doubt > 0) * np.uint16(UNUSUAL)
            lost = (times - usable_at > limits.hold) & limits.used
            guesses, errors = self._stand_ins(np.where(known, values, np.nan), lost)
            if lost.any():
                silent = self._silent(values, frozen & ~stuck & ~outside)
                lost &= silent & ~np.isnan(guesses) & ~(odd | ((outside | stuck) & ~silent).any(axis=1))[:, None]
                screened[lost], cover[lost], doubt[lost] = guesses[lost], 1, Z_95 * errors[lost]
                flags[lost] |= SUBSTITUTED
        return Screened(Rows(rows.time, screened, cover), flags, doubt @ limits.gain)

    def export_state(self) -> Arrays:
        stand_ins = self._stand_ins.export_state() if self._stand_ins else {}
        return {**self._habits.export_state(), **stand_ins, "usable_at": np.maximum(self._usable_at, self._passed_at)}

    def restore_state(self, state: Arrays) -> None:
        self._habits.restore_state(state)
        self._usable_at = state["usable_at"]
        if self._stand_ins:
            self._stand_ins.restore_state(state)

    def _silent(self, values: Floats, frozen: Bools) -> Bools:
        """A tag that has come to rest at zero may be a stopped pump's."""
        bounds = self._limits.bounds
        silent: Bools = ~(np.abs(values - bounds.low) < ABSURD * bounds.width) | (frozen & (values != 0))
        return silent
