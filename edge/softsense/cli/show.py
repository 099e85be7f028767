"""`softsense show`"""

from pathlib import Path

import click
import msgspec

from softsense.bundle import load
from softsense.cli.options import FILE
from softsense.summary import as_json, as_text


@click.command()
@click.argument("model", type=FILE)
@click.option("--json", "json", is_flag=True, help="Print JSON, for scripts.")
def command(model: Path, json: bool) -> None:
    """Check MODEL, and describe its inputs, dead times and scores."""
    bundle = load(model)
    click.echo(msgspec.json.format(msgspec.json.encode(as_json(bundle))) if json else as_text(bundle))
