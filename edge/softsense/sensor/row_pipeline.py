"""One series of rows on its way from measured tags to raw estimates."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from softsense.arrays import Arrays, Bools, Flags, Floats, Ints, joined
from softsense.sensor.expression import Expression
from softsense.sensor.features.delay_buffer import DelayBuffer
from softsense.sensor.features.windows import Windows
from softsense.sensor.reasons import DRIFTING, FAILED, MISSING, SPIKE, SUBSTITUTED, UNUSUAL, flag_where
from softsense.sensor.rows import Rows, carry_forward
from softsense.sensor.spec import Feature, Spec
from softsense.sensor.validation.range import RangeCheck
from softsense.sensor.validation.steps import StepCheck, StepDoubt
from softsense.sensor.validation.validator import InputValidator, ValidationLimits

# Most flags last for as long as a window holds their row. These do not: a spike has been replaced or confirmed one
# row later, and drift is already a mean over many rows.
_MOMENTARY = np.uint16(SPIKE | DRIFTING)
BLOCK_ROWS = 8_192  # validated at a time, which keeps the validator's many arrays in the processor's cache


# The columns of a model's outputs
ESTIMATE = 0
MEMBER_SPREAD = 1  # the weighted standard deviation of the members' estimates
LEVERAGE = 2  # the distance of the inputs from those that were fitted, in standard deviations
FIRST_TERM = 3  # From here on come the terms whose weights references adapt.


class Model(Protocol):
    """What a sensor needs of its model. `softsense.models.ensemble.Ensemble` is the real one."""

    features: Sequence[Feature]
    terms: int
    outputs: int  # at least FIRST_TERM + terms; a forecast and effects add more
    typical: Mapping[str, float]  # a usual value of each input

    def __call__(self, features: Floats) -> Floats:
        """Map (rows, features) to (rows, outputs)."""

    def fresh(self) -> "Model":
        """Give the same model, sharing no cache with this one."""


class RawEstimates(NamedTuple):
    """The model's outputs for some rows, before any correction."""

    time: Ints  # (rows,)
    outputs: Floats  # (rows, Model.outputs), NaN where the model could not run
    flags: Flags  # (rows, PipelineSetup.flag_tags)
    stopped: Bools  # (rows,) where `running_when` was false
    extra_interval: Floats  # (rows,) what doubtful inputs add to the half interval
    drift: Floats  # (rows,) the slow drift among the tags, as a share of its limit
    steps: list[StepDoubt]  # with the columns of `flags`

    @staticmethod
    def merged(blocks: Sequence["RawEstimates"]) -> "RawEstimates":
        """Join blocks from one or more series, in the order of time."""
        if len(blocks) == 1:
            return blocks[0]
        *arrays, steps = zip(*blocks, strict=True)
        fields = [np.concatenate(parts) for parts in arrays]
        times = fields[0]
        if not (times[1:] > times[:-1]).all():
            order = times.argsort()
            fields = [array[order] for array in fields]
        return RawEstimates._make([*fields, list(chain(*steps))])


class PipelineSetup:
    """What all of a sensor's pipelines share. None of it changes while the sensor runs."""

    def __init__(self, spec: Spec, features: Sequence[Feature]) -> None:
        self.spec = spec
        self.limits = ValidationLimits(
            spec.inputs,
            spec.relations,
            period=spec.grid.period,
            hold=spec.hold,
            look_back=spec.look_back,
            half_interval=spec.output.interval,
        )
        self.range_check = RangeCheck(spec.used, spec.output.interval)
        self.flag_column_of = list(self.range_check.measured_columns.values())  # for each measured input
        self.running_when = Expression(spec.running_when) if spec.running_when else None
        condition_tags = self.running_when.tags if self.running_when else []
        input_tags = [entry.tag for entry in spec.used]
        self.windows = Windows(features, input_tags, spec.grid.period)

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
        self._delay_buffer = DelayBuffer(setup.windows, spec.used, spec.grid.period, spec.hold, spec.output.interval)
        self._last_extra_interval = np.zeros(1)

    def run(self, rows: Rows) -> list[RawEstimates]:
        """Take the next rows, with the columns of `PipelineSetup.tags`, and give their raw estimates in blocks."""
        if len(rows) <= BLOCK_ROWS:
            return [self._run_block(rows)]
        return [self._run_block(rows[start : start + BLOCK_ROWS]) for start in range(0, len(rows), BLOCK_ROWS)]

    @property
    def steps(self) -> StepCheck:
        """The steps that stand, by the columns of `PipelineSetup.tags`."""
        return self._validator.steps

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

        momentary = cell_flags & _MOMENTARY
        outputs, window_flags = self._run_model(inputs, cell_flags ^ momentary, stopped)
        flags[:, setup.input_flags] = window_flags | momentary
        extra_interval = self._held_extra_interval(validated.extra_interval, flags)
        steps = [doubt._replace(column=setup.flag_column_of[doubt.column]) for doubt in validated.steps]
        return RawEstimates(rows.time, outputs, flags, stopped, extra_interval, validated.drift, steps)

    def _test_running(self, running_when: Expression, rows: Rows) -> tuple[Bools, Flags]:
        """Give the rows in which the plant was stopped, and flags for the condition's tags that had no value."""
        columns = {tag: rows.values[:, self._setup.tags.index(tag)] for tag in running_when.tags}
        is_missing = ~np.isfinite(np.column_stack(list(columns.values())))
        return running_when(columns) == 0, flag_where(is_missing, MISSING)

    def _run_model(self, inputs: Rows, cell_flags: Flags, stopped: Bools) -> tuple[Floats, Flags]:
        """Make each row's features, run the model where they are usable, and give its outputs and the flags."""
        outputs = []
        flags = []
        done = 0
        for features, window_flags in self._delay_buffer.push(inputs, cell_flags):
            outputs.append(self._outputs_where_usable(features, window_flags, stopped[done : done + len(features)]))
            flags.append(window_flags)
            done += len(features)
        return joined(outputs), joined(flags)

    def _outputs_where_usable(self, features: Floats, flags: Flags, stopped: Bools) -> Floats:
        has_failed_input = np.count_nonzero(flags) and np.count_nonzero(flags >= FAILED)
        if not (has_failed_input or np.count_nonzero(stopped)):
            return self._model(features)
        outputs = np.full((len(features), self._model.outputs), np.nan)
        usable = (flags.max(axis=1) < FAILED) & ~stopped
        if usable.any():
            outputs[usable] = self._model(features[usable])
        return outputs

    def _held_extra_interval(self, extra_interval: Floats, flags: Flags) -> Floats:
        """Keep up the extra interval of a doubtful value for as long as any window holds that value."""
        doubtful = flags & (SUBSTITUTED | UNUSUAL)
        if not (np.count_nonzero(doubtful) or np.count_nonzero(extra_interval)):
            return extra_interval
        column = extra_interval[:, None]
        newest = carry_forward(self._last_extra_interval, column, column > 0)[1:]
        self._last_extra_interval = newest[-1].copy()
        return np.where(doubtful.any(axis=1), newest[:, 0], extra_interval)


def _without_stopped(rows: Rows, stopped: Bools) -> Rows:
    """Blank what the tags read while the plant was stopped, so that no window holds it after the restart."""
    blank = stopped[:, None]
    return Rows(rows.time, np.where(blank, np.nan, rows.values), rows.cover * ~blank)
