"""`softsense support` writes one file for whoever must help with a gateway."""

from pathlib import Path

import click

from softsense.cli.options import DURATION, FILE, config_argument
from softsense.cli.outputs import SUPPORT_FILE, check_outputs
from softsense.errors import InputError
from softsense.support.archive import write_support_file
from softsense.text.table import format_cell


@click.command()
@config_argument
@click.option("--out", type=FILE, default="softsense-support.zip", show_default=True)
@click.option("--log", "logs", type=FILE, multiple=True, help="A log file to add, if systemd does not run the gateway.")
@click.option("--recent", type=DURATION, default="1h", show_default=True, help="Of the recording; 0s for none.")
def command(config: Path, out: Path, logs: tuple[Path, ...], recent: int) -> None:
    """Write the config, versions, logs, status and recent data of a gateway to one file, without its secrets.

    The gateway may be running or stopped, and CONFIG may be broken.
    """
    if not config.exists():
        raise InputError(f"there is no {config}; name the gateway's config.")
    check_outputs([(out, SUPPORT_FILE)], [config, *logs])
    for omission in write_support_file(out, config, logs, recent):
        click.echo(format_cell(omission))
    click.echo(f"Wrote {out}. Passwords and keys are left out, but it names your tags and hosts.")
