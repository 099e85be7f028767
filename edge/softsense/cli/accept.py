"""`softsense accept` gives a person's word for something that the running gateway cannot judge alone."""

from pathlib import Path

import click

from softsense.cli.asking import ask
from softsense.cli.options import FILE
from softsense.gateway.config.load import load_config
from softsense.text.table import format_cell


@click.command()
@click.argument("config", type=FILE)
@click.argument("sensor")
@click.argument("tag", required=False)
@click.option("--lost-state", is_flag=True, help="Clear the reason state_lost instead of a step.")
def command(config: Path, sensor: str, tag: str | None, lost_state: bool) -> None:
    """Tell SENSOR that the step of TAG is real, which ends the reason step:TAG. Check the instrument first."""
    if lost_state == (tag is not None):
        raise click.UsageError("Give either TAG or --lost-state.")
    request = ("accept_lost_state", sensor) if lost_state else ("accept_step", sensor, tag)
    click.echo(format_cell(ask(load_config(config), *request)))
