"""`softsense show` describes a model file."""

from pathlib import Path

import click

from softsense.bundle import load
from softsense.bundle.summary import as_json, as_text
from softsense.cli.options import FILE, json_option, json_text


@click.command()
@click.argument("model", type=FILE)
@json_option
def command(model: Path, json: bool) -> None:
    """Check MODEL, and describe its inputs, dead times and scores."""
    bundle = load(model)
    click.echo(json_text(as_json(bundle)) if json else as_text(bundle))
