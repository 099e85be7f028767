"""One series of rows on its way from measured tags to raw estimates."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from softsense.arrays import Arrays, Bools, Flags, Floats, Ints
from softsense.sensor.expression import Expression
from softsense.sensor.features.delay_buffer import DelayBuffer
from softsense.sensor.features.windows import Windows
from softsense.sensor.reasons import FAILED, MISSING, SUBSTITUTED, UNUSUAL
from softsense.sensor.rows import Rows, carry_forward
from softsense.sensor.spec import Spec
from softsense.sensor.validation.range import RangeCheck
from softsense.sensor.validation.validator import InputValidator, ValidationLimits

BLOCK_ROWS = 8_192  # screened at a time, which keeps the screen's many arrays in the processor's cache


class Model(Protocol):
    terms: int

    def __call__(self, features: Floats) -> Floats:
        """(rows, spec.features) to (rows, 1 + terms): the estimate, then the terms whose weights references adapt."""

    def fresh(self) -> "Model":
        """The same model, sharing no cache with this one."""


class RawEstimates(NamedTuple):
    time: Ints
    outputs: Floats  # the model's; NaN where it could not run
    flags: Flags  # (rows, Layout.blamed)
    stopped: Bools
    doubt: Floats


class PipelineSetup:
    """What all lanes share. A row's columns are `tags`: the screened ones, then any more that `running_when` names."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.limits, self.checks = spec, ValidationLimits(spec), RangeCheck(spec.used)
        self.running = Expression(spec.running_when) if spec.running_when else None
        self.conditions: Sequence[str] = self.running.tags if self.running else ()
        self.tags = list(dict.fromkeys([*self.limits.tags, *self.conditions]))
        self.inputs = [entry.tag for entry in spec.used]
        self.windows = Windows(spec.features, self.inputs, spec.grid.period)
        self.measured = slice(int(self.limits.used.sum()))
        self.guards = slice(self.measured.stop, self.measured.stop + len(spec.guards))
        self.blamed = [*self.inputs, *spec.guards, *self.conditions]


class RowPipeline:
    def __init__(self, layout: PipelineSetup, model: Model) -> None:
        self._layout, self._model, self._screen = layout, model, InputValidator(layout.limits)
        self._history = DelayBuffer(layout.windows, len(layout.inputs), layout.spec.grid.period, layout.spec.hold)
        self._doubt = np.zeros(1)

    def __call__(self, rows: Rows) -> list[RawEstimates]:
        return [self._run(rows[start : start + BLOCK_ROWS]) for start in range(0, len(rows), BLOCK_ROWS)]

    def clean_row(self, time: int, values: Floats) -> Floats | None:
        """The short way, which a gateway takes nearly always: the outputs for a whole row with nothing to flag.

        None if that is not plain at a glance. Nothing has then been taken in.
        """
        layout = self._layout
        if layout.checks.derived or not self._history.is_clean_until(time):
            return None
        if layout.running and not abs(layout.running(dict(zip(layout.tags, values, strict=True)))) > 0:
            return None
        if not self._screen.passes(time, values[: len(layout.limits.tags)]):
            return None
        return self._model(self._history.push_clean(time, values[layout.measured]))

    def export_state(self) -> Arrays:
        return {**self._history.export_state(), **self._screen.export_state(), "doubt": self._doubt}

    def restore_state(self, state: Arrays) -> None:
        self._history.restore_state(state)
        self._screen.restore_state(state)
        self._doubt = state["doubt"]

    def _run(self, rows: Rows) -> RawEstimates:
        layout, inputs = self._layout, len(self._layout.inputs)
        flags, doubt = np.zeros((len(rows), len(layout.blamed)), np.uint16), np.zeros(len(rows))
        stopped = np.zeros(len(rows), bool)
        if layout.running:
            rows, stopped = self._while_running(layout.running, rows, flags)
        if len(rows) == 1 and self._screen.passes(rows.time.item(), rows.values[0]):
            rows, cells = rows.columns(layout.measured), flags[:, :inputs]
            if layout.checks.derived:
                rows, cells = layout.checks(rows)
        else:
            rows, found, doubt = self._screen(rows)
            flags[:, inputs : inputs + len(layout.spec.guards)] = found[:, layout.guards]
            rows, cells = layout.checks(rows.columns(layout.measured), found[:, layout.measured])
        outputs, done = np.full((len(rows), 1 + self._model.terms), np.nan), 0
        for features, found in self._history.push(rows, cells):
            piece = slice(done, done := done + len(found))
            flags[piece, :inputs] = found
            usable = (found.max(axis=1) < FAILED) & ~stopped[piece]
            if usable.all():
                outputs[piece] = self._model(features)
            elif usable.any():
                outputs[piece][usable] = self._model(features[usable])
        return RawEstimates(rows.time, outputs, flags, stopped, self._lingering(doubt, flags))

    def _while_running(self, running: Expression, rows: Rows, flags: Flags) -> tuple[Rows, Bools]:
        """The screened tags, without what they read while the plant was stopped. Flags a condition's missing tags."""
        columns = {tag: rows.values[:, self._layout.tags.index(tag)] for tag in running.tags}
        flags[:, -len(columns) :] = MISSING * ~np.isfinite(np.column_stack(list(columns.values())))
        stopped, rows = running(columns) == 0, rows.columns(slice(len(self._layout.limits.tags)))
        return Rows(rows.time, np.where(stopped[:, None], np.nan, rows.values), rows.cover * ~stopped[:, None]), stopped

    def _lingering(self, doubt: Floats, flags: Flags) -> Floats:
        """A doubtful value widens the interval for as long as a window holds it."""
        if not np.count_nonzero(doubted := flags & (SUBSTITUTED | UNUSUAL)):
            return np.zeros(len(doubt))
        kept = carry_forward(self._doubt, doubt[:, None], doubt[:, None] > 0)[1:]
        self._doubt = kept[-1].copy()
        lingering: Floats = kept[:, 0] * doubted.any(axis=1)
        return lingering
