"""The history is replayed twice through the sensor, as it was and with the change, and the two are compared."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from softsense.arrays import Bools, Floats, Ints
from softsense.bundle import Bundle
from softsense.errors import InputError
from softsense.sensor.estimates import Estimates, Quality
from softsense.sensor.row_pipeline import BLOCK_ROWS, ESTIMATE, Model
from softsense.sensor.sensor import Sensor
from softsense.sensor.spec import Spec
from softsense.sensor.upkeep import Upkeep
from softsense_train.calibration.responses import step_response
from softsense_train.historian.table import Table
from softsense_train.progress import track
from softsense_train.replaying import samples_for, sensor_for
from softsense_train.tools.what_if.doubts import doubts_about

RESPONSE_ROWS = 1_000  # spread evenly; the response over time is a mean over about this many
VARIES = (0.1, 0.9)
_LEAVES_THE_REGION = ("out_of_range", "unfamiliar", "unusual", "unseen_state")
_NO_ANSWER = ("substituted", "warming_up")  # The change does not reach such an estimate, or not all of it.


@dataclass(frozen=True)
class WhatIf:
    """Changes of the estimate, in the target's unit."""

    change: float  # where it settles, as a mean over the history
    varies: tuple[float, float]  # It lay between these in eight rows out of ten.
    times: Ints  # ms since the change
    response: Floats  # the mean change by each of those times
    outside: float  # the share of the rows that the change takes out of the trained region
    doubts: tuple[str, ...]  # why the answer should not be trusted, if it should not


def what_if(bundle: Bundle, table: Table, changes: Mapping[str, str | float]) -> WhatIf:
    """Each change is a lasting step in the tag's unit, such as 1 or "-0.5", or a share of its value, such as "+10%"."""
    spelled = {_measured_tag(bundle.spec, table, tag): change for tag, change in changes.items()}
    values = table.values.copy()
    for tag, change in spelled.items():
        column = table.tags.index(table.require(tag))
        values[:, column] = _changed(values[:, column], tag, str(change))
    as_it_was = _Replay(bundle, table)
    changed = _Replay(bundle, replace(table, values=values))

    differences = []
    before = []
    after = []
    rows = 0
    rows_outside = 0
    table_rows = len(np.unique(table.times // bundle.spec.grid.period))  # A row may hold many samples.
    stride = table_rows // RESPONSE_ROWS + 1
    for start in track(range(0, len(table.times), BLOCK_ROWS), "Replaying"):
        old, old_features = as_it_was.next_block(start)
        new, new_features = changed.next_block(start)
        has_value = (old.quality != Quality.BAD) & ~_has_reason(old, _NO_ANSWER)
        is_answered = has_value & (new.quality != Quality.BAD) & ~_has_reason(new, _NO_ANSWER)
        has_left = _has_reason(new, _LEAVES_THE_REGION) & ~_has_reason(old, _LEAVES_THE_REGION)
        rows += int(has_value.sum())
        rows_outside += int((has_value & (has_left | ~is_answered)).sum())
        differences.append((new.raw - old.raw)[is_answered])
        before.append(old_features[is_answered][::stride])
        after.append(new_features[is_answered][::stride])

    difference = np.concatenate(differences)
    if not rows:
        raise InputError(f"no row of {table.name} has a settled estimate; give a longer history with all the inputs.")
    if not len(difference):
        raise InputError("the change takes the plant so far from the trained range that the model gives no estimate.")
    times, response = step_response(bundle.spec, bundle.ensemble(), np.concatenate(before), np.concatenate(after))
    least, most = np.quantile(difference, VARIES).tolist()
    outside = rows_outside / rows
    doubts = tuple(doubts_about(bundle, list(spelled), outside))
    return WhatIf(float(difference.mean()), (least, most), times, response, outside, doubts)


def _measured_tag(spec: Spec, table: Table, tag: str) -> str:
    """Spell a tag as the model does, or refuse one that cannot be changed by an amount."""
    for entry in spec.inputs:
        if entry.tag == tag and entry.expression:
            raise InputError(f"{tag!r} is derived as {entry.expression}; change one of those tags.")
    if any(mode.tag == spec.wired_as(tag) for mode in spec.modes):
        raise InputError(f"{tag!r} is an operating mode, and cannot change by an amount.")
    in_table = table.require(tag)
    return next((known for known in spec.tags if table.find(known) == in_table), in_table)


def _changed(values: Floats, tag: str, change: str) -> Floats:
    try:
        amount = float(change.strip().removesuffix("%"))
    except ValueError:
        amount = math.nan
    if not math.isfinite(amount):
        raise InputError(f"the change of {tag!r} is {change!r}; write it like +1, -0.5 or +10%.")
    return values * (1 + amount / 100) if change.strip().endswith("%") else values + amount


def _has_reason(estimates: Estimates, words: tuple[str, ...]) -> Bools:
    matching = {reasons for reasons in set(estimates.reasons) if any(reason.startswith(words) for reason in reasons)}
    return np.array([reasons in matching for reasons in estimates.reasons], bool)


class _Replay:
    """A history on its way through a sensor. It is that sensor's `Model`, so that it can see the features too."""

    def __init__(self, bundle: Bundle, table: Table) -> None:
        plain = sensor_for(bundle, table)
        self._model = plain.model
        self.features = plain.model.features
        self.terms = plain.model.terms
        self.outputs = plain.model.outputs
        self.typical = plain.model.typical
        self._seen: list[Floats] = []
        self._times = table.times
        self._samples = samples_for(plain, table)
        self._sensor = Sensor(plain.spec, self, phase=plain.grid.phase, upkeep=Upkeep(modes=plain.mode_codes, leads=()))

    def __call__(self, features: Floats) -> Floats:
        outputs = self._model(features)
        self._seen.append(features[np.isfinite(outputs[:, ESTIMATE])])
        return outputs

    def fresh(self) -> Model:
        return self

    def next_block(self, start: int) -> tuple[Estimates, Floats]:
        """Give the estimates of a block of samples, and their (rows, features), with NaN where one is bad."""
        block = slice(start, start + BLOCK_ROWS)
        self._seen = [np.empty((0, len(self.features)))]
        self._sensor.add_samples(self._times[block], self._samples[block])
        estimates = self._sensor.advance(int(self._times[block][-1]))
        features = np.full((len(estimates), len(self.features)), np.nan)
        features[estimates.quality != Quality.BAD] = np.concatenate(self._seen)
        return estimates, features
