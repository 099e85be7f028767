"""`softsense init`"""

import os
import re
from pathlib import Path
from typing import Annotated, get_args

import click
from msgspec import Meta

from softsense.bundle import load
from softsense.cli.options import FILE
from softsense.commission.init.draft import BLANK, Site, draft, tag_lines
from softsense.commission.init.io_list import read_io_list
from softsense.errors import InputError, choose_from
from softsense.files import write_file
from softsense.settings.network import Name
from softsense.settings.toml import convert_value
from softsense.sources.modbus.tags import Type
from softsense.text.table import format_cell, format_table

Where = Annotated[
    str,
    Meta(pattern=r"^(opc\.tcp://\S+|/\S+|[\w.:-]+)$", description="HOST[:PORT], a serial port or an opc.tcp:// URL"),
]
Broker = Annotated[str, Meta(pattern=r"^[\w.:-]+$", description="HOST or HOST:PORT, with no scheme")]


@click.command()
@click.argument("models", nargs=-1, required=True, type=FILE)
@click.option("--io-list", type=FILE, help="CSV or xlsx, with columns such as tag, address, type and scale.")
@click.option("--plc", metavar="WHERE", help="HOST[:PORT], a serial port, or an opc.tcp:// URL.")
@click.option("--broker", metavar="HOST[:PORT]")
@click.option("--name", default="unit1", show_default=True, help="The gateway's name in its topics.")
@click.option("--first-address", type=click.IntRange(0, 1), help="What the list's plain addresses count from.")
@click.option("--type", "kind", type=click.Choice(get_args(Type)[1:]), help="For registers that the list gives none.")
@click.option("--encoding", default="utf-8", show_default=True, help="Of a CSV list.")
@click.option("--out", type=FILE, default="gateway.toml", show_default=True)
def command(
    models: tuple[Path, ...],
    io_list: Path | None,
    plc: str | None,
    broker: str | None,
    name: str,
    first_address: int | None,
    kind: str | None,
    encoding: str,
    out: Path,
) -> None:
    """Write a commented config with a sensor for each of MODELS, named after its file."""
    if out.exists():
        raise InputError(f"{out} exists already; move it away, or give another --out.")
    paths = {re.sub(r"[+#]", "_", path.stem): path for path in models}
    if len(paths) < len(models):
        raise InputError("two of the models have the same name, and so would their sensors; rename one.")
    bundles = {sensor: load(path) for sensor, path in paths.items()}
    site = Site(name, plc, broker, read_io_list(io_list, encoding) if io_list else {}, first_address, kind)
    lines = tag_lines(bundles, site)
    text = draft(bundles, {sensor: _from(out, path) for sensor, path in paths.items()}, lines, site)
    for key, kind_of, given in (("name", Name, name), ("plc", Where, plc), ("broker", Broker, broker)):
        if given is not None:
            convert_value(given, kind_of, f"--{key}")
    write_file(out, text.encode(errors="replace"))
    rows = [
        [line.tag, line.written, ", ".join(f"{key} {own}" for key, own in line.keys.items())]
        if line.keys
        else [line.tag, "", BLANK if line.needed else "left out; it is optional"]
        for line in lines
    ]
    click.echo(format_table(["Tag", "In the list", "In the config"], rows))
    if unread := dict.fromkeys(name for found in site.listed.values() for name in found[0].unread):
        click.echo(format_cell(f"These columns of the list were not used: {', '.join(unread)}."))
    for line in lines if site.listed else ():
        if line.needed and not line.keys:
            click.echo(
                format_cell(f"The list has no {line.tag!r}; {choose_from(map(repr, site.listed), repr(line.tag))}.")
            )
    blanks = any(f'"{BLANK}"' in line for line in text.split("\n") if not line.startswith("#"))
    click.echo(
        f"\nWrote {out}. {f'Replace each {BLANK} in it, then run' if blanks else 'Next'}: softsense commission {out}"
    )


def _from(config: Path, model: Path) -> str:
    try:
        return Path(os.path.relpath(model, config.parent)).as_posix()
    except ValueError:  # another drive
        return model.absolute().as_posix()
