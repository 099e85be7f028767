"""Training sees its rows through the sensor's own input checks, so a model learns from what it will be given."""

from dataclasses import replace

import numpy as np

from softsense.sensor.rows import Rows
from softsense.sensor.spec import Input
from softsense.sensor.validation.validator import InputValidator, ValidationLimits
from softsense_train.calibration.spike_freeze import with_own_limits
from softsense_train.cleaning.instrument_checks import instrument_checks
from softsense_train.dataset.dataset import Dataset


def with_validated_inputs(dataset: Dataset) -> Dataset:
    """Learn each measured tag's range and limits, and give the rows as the sensor's validator leaves them.

    Spikes are replaced and frozen values are blanked. The cross-check comes later, since it depends on which tags
    are selected; it changes no value that a model would learn from.
    """
    if not dataset.tags:
        return dataset
    without_checks = _without_instrument_checks(dataset)
    period = dataset.grid.period
    described = {}
    for entry in without_checks.inputs(dataset.tags):
        if entry.tag in dataset.mode_tags:  # A mode has no spikes, and may last for any time.
            described[entry.tag] = entry
            continue
        described[entry.tag] = with_own_limits(entry, dataset.rows.time, without_checks.running(entry.tag), period)
    return replace(without_checks, rows=_validated(without_checks, list(described.values())), described=described)


def _without_instrument_checks(dataset: Dataset) -> Dataset:
    rows = dataset.rows
    is_check = np.column_stack(
        [instrument_checks(dataset.running(tag), dataset.present_target) for tag in dataset.tags]
    )
    is_check[:, [tag in dataset.mode_tags for tag in dataset.tags]] = False
    if not is_check.any():
        return dataset
    dropped = {}
    for tag, count in zip(dataset.tags, is_check.sum(axis=0).tolist(), strict=True):
        if count:
            dropped[f"{count:,} rows of {tag}"] = "look like a zero or span check"
    blanked = Rows(rows.time, np.where(is_check, np.nan, rows.values), rows.cover * ~is_check)
    return replace(dataset, rows=blanked, dropped_cells=dropped)


def _validated(dataset: Dataset, inputs: list[Input]) -> Rows:
    limits = ValidationLimits(inputs, (), period=dataset.grid.period, hold=dataset.hold, look_back=0, half_interval=0)
    validator = InputValidator(limits)
    values = np.empty_like(dataset.rows.values)
    cover = np.empty_like(dataset.rows.cover)
    for block in dataset.blocks():
        validated = validator.validate(dataset.rows[block]).rows
        values[block] = validated.values
        cover[block] = validated.cover
    return Rows(dataset.rows.time, values, cover)
