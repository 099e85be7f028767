"""`softsense reload` has the running gateway read its config again."""

from pathlib import Path

import click

from softsense.cli.asking import ask
from softsense.cli.options import config_argument
from softsense.gateway.config.load import load_config
from softsense.text.table import format_cell


@click.command()
@config_argument
def command(config: Path) -> None:
    """Make the gateway read CONFIG again. Unchanged parts keep running. If any part is refused, nothing changes."""
    models = ask(load_config(config), "reload")
    click.echo(f"The gateway has taken up {config}.")
    problems = [format_cell(f"{sensor}: {problem}") for sensor, (_, problem) in models.items() if problem]
    if problems:
        raise click.ClickException("\n".join(problems))
