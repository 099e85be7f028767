"""`softsense export` writes the gateway's recording as CSV files."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import click

from softsense.cli.options import FILE, config_argument, local_time
from softsense.cli.outputs import RECORDED_ESTIMATES, RECORDED_LAB_RESULTS, Kind, check_outputs, tag_table
from softsense.cli.recording import flushed_recording, stamps_between
from softsense.errors import InputError
from softsense.files import write_lines
from softsense.gateway.config.load import load_config
from softsense.sinks.recorder import export


@click.command()
@config_argument
@click.option("--out", type=FILE, required=True, help="The CSV file of tags to write, such as history.csv.")
@click.option("--sensor", help="Also write this sensor's *.estimates.csv and *.lab.csv.")
@click.option(
    "--from", "first", metavar="TIME", callback=local_time, help="Start at this time, such as '2027-01-05 08:00'."
)
@click.option("--to", "last", metavar="TIME", callback=local_time, help="End at this time.")
def command(config: Path, out: Path, sensor: str | None, first: int | None, last: int | None) -> None:
    """Write what the gateway's [recorder] has kept, in the form that `train` reads. The gateway may be running."""
    settings = load_config(config)
    span = stamps_between(first, last)
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out is {out}; end its name with .csv.")
    if sensor:
        settings.sensor(sensor)  # This refuses an unknown name.
    recording_path = flushed_recording(settings)
    history = export.history(recording_path, span)
    header = next(history)
    tags = [*settings.tags, *map(str, header)]
    files: list[tuple[Path, Kind, Iterator[export.Line]]] = [
        (out, tag_table(tags, from_gateway=True), chain([header], history))
    ]
    if sensor:
        estimates = export.estimates(recording_path, span, sensor)
        lab_results = export.lab_results(recording_path, span, sensor)
        files.append((out.with_suffix(".estimates.csv"), RECORDED_ESTIMATES, estimates))
        files.append((out.with_suffix(".lab.csv"), RECORDED_LAB_RESULTS, lab_results))
    check_outputs([(path, kind) for path, kind, _ in files], [config])
    for path, _, lines in files:
        row_count = write_lines(path, lines)
        click.echo(f"Wrote {row_count:,} rows to {path}.")
