"""Replaying history through the very sensor that the gateway runs."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import structs

from softsense.arrays import Floats, Ints
from softsense.bundle import Bundle
from softsense.sensor.correction.references import Reference
from softsense.sensor.estimates import (
    ADVICE_COLUMNS,
    ADVICE_WORDS,
    ALARM_WORDS,
    LIMIT_FIGURES,
    QUALITY_WORDS,
    Estimates,
    LimitStatus,
    joined_estimates,
)
from softsense.sensor.expression import condition_tags
from softsense.sensor.row_pipeline import BLOCK_ROWS
from softsense.sensor.rows import reduce_samples, row_end
from softsense.sensor.sensor import Sensor
from softsense.sensor.spec import Grid, Spec
from softsense.sensor.upkeep import Upkeep
from softsense.tag_names import mode_word
from softsense.times import Interval
from softsense_train.historian.grid import phase_of
from softsense_train.historian.modes import code_column, with_made_up_codes, words_in
from softsense_train.historian.table import Table, write_csv
from softsense_train.progress import track

MAX_BLOCK_SAMPLES = 4 * BLOCK_ROWS
FORECASTS_A_BLOCK = 100_000  # samples times leads; each takes about 600 bytes while it is being made


def predict(
    bundle: Bundle,
    table: Table,
    references: Sequence[Reference] = (),
    update_every: int | None = None,
    upkeep: Upkeep | None = None,
    *,
    ahead: int = 0,
    explain: bool = False,
) -> Estimates:
    """Estimate each period that has data, or forecast `ahead` of it.

    The target's column plays no part, unless it is made the analyser.
    """
    sensor = sensor_for(bundle, table, references, update_every, upkeep, ahead=ahead, explain=explain)
    return replayed(sensor, table).at_lead(ahead)


def replayed(sensor: Sensor, table: Table) -> Estimates:
    """Give the sensor's estimates for a whole table. It works in blocks, to bound its memory and show progress."""
    times = table.times
    samples = samples_for(sensor, table)
    block_samples = min(FORECASTS_A_BLOCK // (1 + len(sensor.leads)) + 1, MAX_BLOCK_SAMPLES)
    if len(times) <= block_samples:
        return sensor.replay(times, samples)

    blocks = []
    for start in track(range(0, len(times), block_samples), "Replaying"):
        stop = start + block_samples
        if stop < len(times):
            sensor.add_samples(times[start:stop], samples[start:stop])
            estimates = sensor.advance(times[stop] - 1)
        else:
            estimates = sensor.replay(times[start:], samples[start:])
        if len(estimates):
            # A view of the forecasts or effects would keep all of the model's outputs in memory.
            is_plain = estimates.forecast is None and estimates.effects is None
            blocks.append(estimates if is_plain else deepcopy(estimates))
    return joined_estimates(blocks)


def sensor_for(
    bundle: Bundle,
    table: Table,
    references: Sequence[Reference] = (),
    update_every: int | None = None,
    upkeep: Upkeep | None = None,
    *,
    ahead: int = 0,
    explain: bool = False,
) -> Sensor:
    """Make a sensor on the table's own grid, which asks for no guard or spare that the table lacks.

    It forecasts only `ahead`, or else the leads that `upkeep` names, or its usual path where a limit needs that.
    """
    present = [tag for tag in bundle.spec.tags if table.find(tag) or words_in(table, tag)]
    upkeep = _with_mode_codes(upkeep or Upkeep(), bundle.spec)
    if ahead:
        upkeep = structs.replace(upkeep, leads=(Interval(ahead),), limit=None, advice=None)
    elif upkeep.leads is None and not upkeep.limit:
        upkeep = structs.replace(upkeep, leads=())
    sensor = bundle.sensor(update_every, phase_of(table.times, bundle.spec.grid.period), upkeep, present, explain)
    for reference in references:
        sensor.add_reference(reference)
    return sensor


def samples_for(sensor: Sensor, table: Table) -> Floats:
    """Give the table's (samples, sensor.tags) values, with each operating mode as its code."""
    codes = {tag: sensor.mode_codes[tag] for tag in sensor.tags if tag in sensor.mode_codes and not table.find(tag)}
    if not codes:
        return table.columns(sensor.tags)
    return np.column_stack(
        [code_column(table, tag, codes[tag]) if tag in codes else table.columns([tag]) for tag in sensor.tags]
    )


def _with_mode_codes(upkeep: Upkeep, spec: Spec) -> Upkeep:
    conditions = [spec.running_when, upkeep.running_when, upkeep.analyser.valid_when if upkeep.analyser else None]
    tags = [*spec.tags, *(tag for condition in conditions for tag in condition_tags(condition))]
    modes = dict(upkeep.modes)
    for mode in spec.modes:
        named = [word for tag in tags if (word := mode_word(tag, mode.tag)) is not None]
        modes[mode.tag] = with_made_up_codes([*mode.words, *named], modes.get(mode.tag, {}))
    return structs.replace(upkeep, modes=modes)


def after_their_rows(references: Sequence[Reference], grid: Grid) -> list[Reference]:
    """Hold each reference back until the row of its sample has been estimated, so that it can score that row."""
    row_ends = row_end(np.array([reference.time for reference in references], np.int64), grid.period, grid.phase)
    return [
        replace(reference, reported=max(reference.reported, end + 1))
        for reference, end in zip(references, row_ends.tolist(), strict=True)
    ]


def measured_at(table: Table, tag: str, grid: Grid, times: Ints) -> Floats:
    """Give a tag's rows that end at `times`, with NaN where it has none."""
    stamps, values = table.logged(tag)
    rows = reduce_samples(row_end(stamps, grid.period, int(times[0])), values[:, None], grid)
    return at_times(rows.time, rows.values[:, 0], times) if len(rows) else np.full(len(times), np.nan)


def at_times(times: Ints, values: Floats, wanted: Ints) -> Floats:
    """Give the values whose times are exactly the wanted ones, with NaN where there is none."""
    places = np.minimum(times.searchsorted(wanted), len(times) - 1)
    return np.where(times[places] == wanted, values[places], np.nan)


def save_estimates(estimates: Estimates, path: Path, horizon: int, model: str) -> None:
    """Write the CSV file of `softsense predict`."""
    write_csv(path, estimates.time, estimate_columns(estimates, horizon, model))


def estimate_columns(estimates: Estimates, horizon: int, model: str = "") -> dict[str, Floats | pl.Series]:
    """Give the columns that follow `time` in a table of estimates."""
    columns: dict[str, Floats | pl.Series] = {
        "value": estimates.value,
        "low": estimates.low,
        "high": estimates.high,
        "quality": pl.Series(QUALITY_WORDS).gather(estimates.quality),
        "reasons": pl.Series([";".join(words) or None for words in estimates.reasons], dtype=pl.String),
        "raw": estimates.raw,
    }
    if horizon:
        columns["for_time"] = pl.Series(estimates.time + horizon).cast(pl.Datetime("ms"))
    if model:
        columns["model"] = pl.repeat(model, len(estimates), eager=True)
    if estimates.limit:
        columns |= _limit_columns(estimates.limit)
    if estimates.advice:
        states = pl.Series(ADVICE_WORDS).gather(estimates.advice.state)
        columns.update(zip(ADVICE_COLUMNS, (states, estimates.advice.dose, estimates.advice.present), strict=True))
    if estimates.effects is not None:
        columns |= {f"effect:{tag}": effect for tag, effect in zip(estimates.inputs, estimates.effects.T, strict=True)}
    return columns


def _limit_columns(limit: LimitStatus) -> dict[str, Floats | pl.Series]:
    figures = {name: getattr(limit, name) for name in LIMIT_FIGURES}
    return {"alarm": pl.Series(ALARM_WORDS).gather(limit.state), **figures}
