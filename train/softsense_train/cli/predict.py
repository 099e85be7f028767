"""`softsense predict` replays history through a model."""

from pathlib import Path

import click
import numpy as np

from softsense.bundle import Bundle, load
from softsense.cli.options import FILE, INTERVAL
from softsense.cli.outputs import PREDICTED_ESTIMATES, check_outputs
from softsense.errors import InputError, choose_from
from softsense.gateway.config.load import SensorSettings, load_config
from softsense.sensor.correction.references import Reference
from softsense.sensor.estimates import QUALITY_WORDS, Estimates
from softsense.text.table import format_cell
from softsense_train.cli.options import data_argument, print_notes, read_options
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
@click.option("--sensor", "sensor_name", help="Which of its sensors, where it has several.")
@read_options
def command(
    model: Path,
    data: tuple[Path, ...],
    out: Path,
    reference: Path | None,
    update_every: int | None,
    config: Path | None,
    sensor_name: str | None,
    reading: ReadOptions,
) -> None:
    """Replay DATA through MODEL, just as the gateway would have run it."""
    check_outputs([(out, PREDICTED_ESTIMATES)], [model, *data, reference, config, reading.tags])
    upkeep = _sensor_settings(config, sensor_name) if config else None
    if upkeep and not update_every:
        update_every = upkeep.update_every or None
    bundle = load(model)
    table = read(data, reading)
    references, notes = _read_lab_results(reference, reading, table, bundle.spec.output.tag) if reference else ([], [])
    print_notes([*table.notes, *notes])

    sensor = sensor_for(bundle, table, references, update_every, upkeep)
    estimates = sensor.replay(table.times, table.columns(sensor.tags))
    save_estimates(estimates, out, bundle.spec.horizon)

    click.echo(f"Wrote {len(estimates):,} estimates to {out}: {_quality_shares(estimates)}.")
    fates = sensor.correction.status_counts
    if fates:
        click.echo(f"References: {', '.join(f'{count:,} {fate}' for fate, count in fates.most_common())}.")
    if table.find(bundle.spec.output.tag) and not update_every:
        click.echo(_score_line(bundle, table, estimates))


def _sensor_settings(path: Path, name: str | None) -> SensorSettings:
    """Give a sensor's settings from a gateway's config. The name may be left out if there is only one sensor."""
    config = load_config(path)
    if name is None and len(config.sensors) != 1:
        raise InputError(f"{path} has {len(config.sensors)} sensors; give --sensor, and {choose_from(config.sensors)}.")
    return config.sensor(name or next(iter(config.sensors)))


def _read_lab_results(path: Path, reading: ReadOptions, table: Table, target: str) -> tuple[list[Reference], list[str]]:
    """Give the references and the notes on them, with one more note if none is from the table's time."""
    references, notes = read_references(path, reading, target)
    if references and not any(table.times[0] <= reference.time <= table.times[-1] for reference in references):
        notes.append(f"no sample in {path} was taken during {table.name}, so nothing is corrected.")
    return references, notes


def _quality_shares(estimates: Estimates) -> str:
    shares = np.bincount(estimates.quality, minlength=len(QUALITY_WORDS)) / len(estimates)
    return ", ".join(f"{share:.1%} {word}" for word, share in zip(QUALITY_WORDS, shares, strict=True))


def _score_line(bundle: Bundle, table: Table, estimates: Estimates) -> str:
    spec = bundle.spec
    measured = measured_at(table, spec.output.tag, spec.grid, estimates.time + spec.horizon)
    accuracy = score(estimates.value, measured)
    figures = {"RMSE": accuracy.rmse, "MAE": accuracy.mae, "bias": accuracy.bias, "R2": accuracy.r2}
    listed = ", ".join(f"{name} {format_cell(figure)}" for name, figure in figures.items())
    return f"Against the measured {format_cell(spec.output.tag)}: {listed}."
