"""`softsense export`"""

from contextlib import suppress
from pathlib import Path

import click

from softsense.cli.options import FILE, check_outputs, config_argument, local_time
from softsense.errors import InputError
from softsense.files import write_lines
from softsense.gateway.config.load import load_config
from softsense.gateway.control_port import NotRunning, ask_gateway
from softsense.sinks.recorder import export
from softsense.sinks.recorder import file as recording


@click.command()
@config_argument
@click.option("--out", type=FILE, required=True, help="The CSV file of tags to write, such as history.csv.")
@click.option("--sensor", help="Also write its estimates and lab results, as *.estimates.csv and *.lab.csv.")
@click.option("--from", "first", metavar="TIME", callback=local_time, help="Such as '2027-01-05 08:00'.")
@click.option("--to", "last", metavar="TIME", callback=local_time)
def command(config: Path, out: Path, sensor: str | None, first: int | None, last: int | None) -> None:
    """Write what the gateway's [recorder] has kept, in the form that `train` reads. The gateway may be running."""
    settings, span = load_config(config), range(first or -(2**62), (last or 2**62) + 1)
    source = settings.state_dir / recording.FILE
    files = {out: export.history(source, span)}
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out is {out}; end its name with .csv.")
    if sensor:
        settings.sensor(sensor)
        files[out.with_suffix(".estimates.csv")] = export.estimates(source, span, sensor)
        files[out.with_suffix(".lab.csv")] = export.lab_results(source, span, sensor)
    check_outputs(list(files), [])
    with suppress(NotRunning):
        ask_gateway(settings, "flush")
    for path, lines in files.items():
        click.echo(f"Wrote {write_lines(path, lines):,} rows to {path}.")
