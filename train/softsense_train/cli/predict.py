"""`softsense predict`"""

from pathlib import Path

import click
import numpy as np
from msgspec.structs import replace

from softsense.bundle import Bundle, load
from softsense.cli.options import FILE, INTERVAL, check_outputs
from softsense.errors import InputError, choose_from
from softsense.gateway.config.load import SensorSettings, load_config
from softsense.sensor.estimates import QUALITY_WORDS, Estimates
from softsense.text.table import format_cell
from softsense_train.cli.options import data_argument, read_options, tell
from softsense_train.historian.lab_results import read_references
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.historian.table import Table
from softsense_train.numerics.metrics import score
from softsense_train.predict import measured_at, save_estimates, sensor_for


@click.command()
@click.argument("model", type=FILE)
@data_argument
@click.option("--out", type=FILE, required=True, help="The CSV file to write.")
@click.option("--reference", type=FILE, help="Lab results to correct by: time,value,reported.")
@click.option("--update-every", type=INTERVAL, help="Estimate this often; a divisor of the model's period.")
@click.option("--config", type=FILE, help="A gateway.toml whose checks, analyser and correction are to apply.")
@click.option("--sensor", "name", help="Which of its sensors, where it has several.")
@read_options
def command(
    model: Path,
    data: tuple[Path, ...],
    out: Path,
    reference: Path | None,
    update_every: int | None,
    config: Path | None,
    name: str | None,
    reading: ReadOptions,
) -> None:
    """Replay DATA through MODEL, just as the gateway would have run it."""
    check_outputs([out], [model, *data, reference, config, reading.tags])
    upkeep = _settings(config, name) if config else None
    update_every = update_every or (upkeep and upkeep.update_every) or None
    bundle, table = load(model), read(data, reading)
    references, notes = read_references(reference, replace(reading, period=None)) if reference else ([], [])
    if references and not any(table.times[0] <= own.time <= table.times[-1] for own in references):
        notes.append(f"no sample in {reference} was taken during {table.name}, so nothing is corrected.")
    tell([*table.notes, *notes])
    sensor = sensor_for(bundle, table, references, update_every, upkeep)
    estimates = sensor.replay(table.times, table.columns(sensor.tags))
    save_estimates(estimates, out, bundle.spec.horizon)
    shares = np.bincount(estimates.quality, minlength=len(QUALITY_WORDS)) / len(estimates)
    qualities = ", ".join(f"{share:.1%} {word}" for word, share in zip(QUALITY_WORDS, shares, strict=True))
    click.echo(f"Wrote {len(estimates):,} estimates to {out}: {qualities}.")
    if fates := sensor.correction.status_counts:
        click.echo(f"References: {', '.join(f'{count:,} {fate}' for fate, count in fates.most_common())}.")
    if table.find(bundle.spec.output.tag) and not update_every:
        click.echo(_score_line(bundle, table, estimates))


def _settings(path: Path, name: str | None) -> SensorSettings:
    config = load_config(path)
    if name is None and len(config.sensors) != 1:
        raise InputError(f"{path} has {len(config.sensors)} sensors; give --sensor, and {choose_from(config.sensors)}.")
    return config.sensor(name or next(iter(config.sensors)))


def _score_line(bundle: Bundle, table: Table, estimates: Estimates) -> str:
    spec = bundle.spec
    found = score(estimates.value, measured_at(table, spec.output.tag, spec.grid, estimates.time + spec.horizon))
    figures = {"RMSE": found.rmse, "MAE": found.mae, "bias": found.bias, "R2": found.r2}
    listed = ", ".join(f"{name} {format_cell(figure)}" for name, figure in figures.items())
    return f"Against the measured {format_cell(spec.output.tag)}: {listed}."
