"""One series of rows on its way from measured tags to raw estimates."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from softsense.arrays import Arrays, Bools, Flags, Floats, Ints
from softsense.sensor.expression import Expression
from softsense.sensor.features.delay_buffer import DelayBuffer
from softsense.sensor.features.windows import Windows
from softsense.sensor.reasons import FAILED, MISSING, SUBSTITUTED, UNUSUAL, flag_where
from softsense.sensor.rows import Rows, carry_forward
from softsense.sensor.spec import Spec
from softsense.sensor.validation.range import RangeCheck
from softsense.sensor.validation.validator import InputValidator, ValidationLimits

BLOCK_ROWS = 8_192  # validated at a time, which keeps the validator's many arrays in the processor's cache


class Model(Protocol):
    """What a sensor needs of its model. `softsense.models.ensemble.Ensemble` is the real one."""

    terms: int  # how many terms have weights that references adapt

    def __call__(self, features: Floats) -> Floats:
        """Map (rows, spec.features) to (rows, 1 + terms): the raw estimate, and then the terms."""

    def fresh(self) -> "Model":
        """Give the same model, sharing no cache with this one."""


class RawEstimates(NamedTuple):
    """The model's outputs for some rows, before any correction."""

    time: Ints  # (rows,)
    outputs: Floats  # (rows, 1 + terms), NaN where the model could not run
    flags: Flags  # (rows, PipelineSetup.flag_tags)
    stopped: Bools  # (rows,) where `running_when` was false
    extra_interval: Floats  # (rows,) what doubtful inputs add to the half interval

    @staticmethod
    def merged(blocks: Sequence["RawEstimates"]) -> "RawEstimates":
        """Join blocks from one or more series, in the order of time."""
        if len(blocks) == 1:
            return blocks[0]
        joined = RawEstimates(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))
        if (joined.time[1:] > joined.time[:-1]).all():
            return joined
        order = joined.time.argsort()
        return RawEstimates(*(field[order] for field in joined))  # type: ignore[arg-type]


class PipelineSetup:
    """What all of a sensor's pipelines share. None of it changes while the sensor runs."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.limits = ValidationLimits(spec)
        self.range_check = RangeCheck(spec.used)
        self.running_when = Expression(spec.running_when) if spec.running_when else None
        condition_tags = self.running_when.tags if self.running_when else []
        input_tags = [entry.tag for entry in spec.used]
        self.windows = Windows(spec.features, input_tags, spec.grid.period)

        # The columns of a row: measured inputs, guards, spares, and any more tags that `running_when` names.
        self.tags = list(dict.fromkeys([*self.limits.tags, *condition_tags]))
        self.validated_columns = slice(len(self.limits.tags))
        self.measured_columns = slice(int(self.limits.is_used.sum()))
        self.guard_columns = slice(self.measured_columns.stop, self.measured_columns.stop + len(spec.guards))

        # The columns of its flags: measured and derived inputs, guards, and the tags of `running_when`.
        self.flag_tags = [*input_tags, *spec.guards, *condition_tags]
        self.input_flags = slice(len(input_tags))
        self.guard_flags = slice(len(input_tags), len(input_tags) + len(spec.guards))
        self.condition_flags = slice(self.guard_flags.stop, None)


class RowPipeline:
    """Validates one series of rows, keeps its past, and runs the model on it."""

    def __init__(self, setup: PipelineSetup, model: Model) -> None:
        spec = setup.spec
        self._setup = setup
        self._model = model
        self._validator = InputValidator(setup.limits)
        self._delay_buffer = DelayBuffer(setup.windows, len(spec.used), spec.grid.period, spec.hold)
        self._last_extra_interval = np.zeros(1)

    def run(self, rows: Rows) -> list[RawEstimates]:
        """Take the next rows, with the columns of `PipelineSetup.tags`, and give their raw estimates in blocks."""
        return [self._run_block(rows[start : start + BLOCK_ROWS]) for start in range(0, len(rows), BLOCK_ROWS)]

    def try_fast_path(self, time: int, values: Floats) -> Floats | None:
        """Take one full row if nothing about it needs a flag, and give the model's (1, 1 + terms) outputs.

        On None, the row has not been taken in, and must go through `run`.
        """
        setup = self._setup
        if setup.range_check.derived or not self._delay_buffer.is_clean_until(time):
            return None
        if setup.running_when and not abs(setup.running_when(dict(zip(setup.tags, values, strict=True)))) > 0:
            return None
        if not self._validator.try_fast_path(time, values[setup.validated_columns]):
            return None
        return self._model(self._delay_buffer.push_clean(time, values[setup.measured_columns]))

    def export_state(self) -> Arrays:
        return {
            **self._delay_buffer.export_state(),
            **self._validator.export_state(),
            "doubt": self._last_extra_interval,
        }

    def restore_state(self, state: Arrays) -> None:
        self._delay_buffer.restore_state(state)
        self._validator.restore_state(state)
        self._last_extra_interval = state["doubt"]

    def _run_block(self, rows: Rows) -> RawEstimates:
        setup = self._setup
        flags = np.zeros((len(rows), len(setup.flag_tags)), np.uint16)

        stopped = np.zeros(len(rows), bool)
        if setup.running_when:
            stopped, flags[:, setup.condition_flags] = self._test_running(setup.running_when, rows)
            rows = _without_stopped(rows.columns(setup.validated_columns), stopped)

        validated = self._validator.validate(rows)
        flags[:, setup.guard_flags] = validated.flags[:, setup.guard_columns]
        measured = validated.rows.columns(setup.measured_columns)
        inputs, cell_flags = setup.range_check.apply(measured, validated.flags[:, setup.measured_columns])

        outputs, flags[:, setup.input_flags] = self._run_model(inputs, cell_flags, stopped)
        extra_interval = self._while_in_a_window(validated.extra_interval, flags)
        return RawEstimates(rows.time, outputs, flags, stopped, extra_interval)

    def _test_running(self, running_when: Expression, rows: Rows) -> tuple[Bools, Flags]:
        """Give the rows in which the plant was stopped, and flags for the condition's tags that had no value."""
        columns = {tag: rows.values[:, self._setup.tags.index(tag)] for tag in running_when.tags}
        is_missing = ~np.isfinite(np.column_stack(list(columns.values())))
        return running_when(columns) == 0, flag_where(is_missing, MISSING)

    def _run_model(self, inputs: Rows, cell_flags: Flags, stopped: Bools) -> tuple[Floats, Flags]:
        """Make each row's features, run the model where they are usable, and give its outputs and the flags."""
        outputs = np.full((len(inputs), 1 + self._model.terms), np.nan)
        flags = np.empty_like(cell_flags)
        done = 0
        for features, window_flags in self._delay_buffer.push(inputs, cell_flags):
            piece = slice(done, done + len(features))
            done = piece.stop
            flags[piece] = window_flags
            usable = (window_flags.max(axis=1) < FAILED) & ~stopped[piece]
            if usable.all():
                outputs[piece] = self._model(features)
            elif usable.any():
                outputs[piece][usable] = self._model(features[usable])
        return outputs, flags

    def _while_in_a_window(self, extra_interval: Floats, flags: Flags) -> Floats:
        """Keep up the extra interval of a doubtful value for as long as any window holds that value."""
        doubtful = flags & (SUBSTITUTED | UNUSUAL)
        if not np.count_nonzero(doubtful):
            return np.zeros(len(extra_interval))
        column = extra_interval[:, None]
        newest = carry_forward(self._last_extra_interval, column, column > 0)[1:]
        self._last_extra_interval = newest[-1].copy()
        return np.where(doubtful.any(axis=1), newest[:, 0], 0.0)


def _without_stopped(rows: Rows, stopped: Bools) -> Rows:
    """Blank what the tags read while the plant was stopped, so that no window holds it after the restart."""
    blank = stopped[:, None]
    return Rows(rows.time, np.where(blank, np.nan, rows.values), rows.cover * ~blank)
