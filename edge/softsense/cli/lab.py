"""`softsense lab` sends a lab result to the running gateway, or retracts one."""

import math
from pathlib import Path

import click

from softsense.cli.asking import ask
from softsense.cli.options import FILE, local_time
from softsense.gateway.config.load import load_config

config_argument = click.argument("config", type=FILE)
sensor_argument = click.argument("sensor")
time_option = click.option(
    "--time",
    "sample_time",
    required=True,
    callback=local_time,
    help="When the sample was taken, such as '2027-01-05 08:00'. Without a UTC offset, it is local time.",
)


def _number(_: click.Context, __: click.Parameter, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise click.BadParameter(f"{text!r} is not a finite number; write it like 21.4, with a point")
    return value


@click.group()
def command() -> None:
    """Give a running gateway a lab result, or take one back."""


@command.command(context_settings={"ignore_unknown_options": True})  # This lets VALUE be negative.
@config_argument
@sensor_argument
@click.argument("value", callback=_number)
@time_option
def add(config: Path, sensor: str, value: float, sample_time: int) -> None:
    """Give SENSOR a result. A second one for the same sample time replaces the first."""
    click.echo(ask(load_config(config), "lab", sensor, sample_time, value))


@command.command()
@config_argument
@sensor_argument
@time_option
def retract(config: Path, sensor: str, sample_time: int) -> None:
    """Take back the result of a sample, as if it had never been given."""
    click.echo(ask(load_config(config), "lab", sensor, sample_time, math.nan))
