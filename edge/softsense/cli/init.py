"""`softsense init` writes a first config."""

import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, get_args

import click
from msgspec import Meta

from softsense.bundle import load
from softsense.cli.list_options import list_options, parse_list_options
from softsense.cli.options import FILE
from softsense.commission.init.draft import BLANK, NO_BROKER, Site, TagLine, draft, tag_lines
from softsense.commission.init.io_list import IoList, read_io_list
from softsense.commission.init.node_ids import fill_node_ids
from softsense.errors import InputError, choose_from
from softsense.files import write_file
from softsense.settings.network import Name
from softsense.settings.toml import convert_value
from softsense.sources import Order
from softsense.text.table import format_cell, format_table

PlcAddress = Annotated[
    str,
    Meta(
        pattern=r"^(opc\.tcp://\S+|/\S+|(s7://|modbus://)?[\w.:-]+)$",
        description="HOST[:PORT], with or without s7:// or modbus://, a serial port or an opc.tcp:// URL",
    ),
]
BrokerAddress = Annotated[str, Meta(pattern=r"^[\w.:-]+$", description="HOST or HOST:PORT, with no scheme")]

NAME_BYTES = 4  # random ones in a default name; among 1,000 gateways, the chance of a clash is about 1 in 10,000


@click.command()
@click.argument("models", nargs=-1, required=True, type=FILE)
@click.option("--io-list", type=FILE, help="A CSV or xlsx file with each tag's address, type and scale.")
@click.option("--plc", metavar="WHERE", help="HOST[:PORT], s7://HOST, modbus://HOST, a serial port, or opc.tcp://...")
@click.option("--broker", metavar="HOST[:PORT]", help="The address of the MQTT broker, or none if the site has none.")
@click.option("--name", help="The gateway's name in its topics. By default it is random.")
@click.option("--order", type=click.Choice(get_args(Order)), help="The Modbus byte order, if the list gives none.")
@list_options
@click.option("--out", type=FILE, default="gateway.toml", show_default=True, help="The config file to write.")
def command(
    models: tuple[Path, ...],
    io_list: Path | None,
    plc: str | None,
    broker: str | None,
    name: str | None,
    order: str | None,
    out: Path,
    **about_list: Any,
) -> None:
    """Write a commented config with a sensor for each of MODELS, named after its file."""
    if out.exists():
        raise InputError(f"{out} exists already; move it away, or give another --out.")
    paths = _name_sensors(models)
    bundles = {sensor: load(path) for sensor, path in paths.items()}
    layout, conventions = parse_list_options(**about_list)
    wanted = {tag for bundle in bundles.values() for tag in bundle.spec.needed}
    listed = read_io_list(io_list, layout, wanted) if io_list else IoList({}, [], [])
    if name is None:  # a host name would not do, since every new Raspberry Pi has the same
        name = f"gateway-{secrets.token_hex(NAME_BYTES)}"
    site = Site(name, plc=plc, broker=broker, listed=listed.tags, conventions=conventions, order=order)
    _check_options(site)
    lines, node_notes = fill_node_ids(tag_lines(bundles, site), site.plc, out.parent)
    text = draft(bundles, {sensor: _path_from(out, path) for sensor, path in paths.items()}, lines, site)
    write_file(out, text.encode(errors="replace"))
    click.echo(format_table(["Tag", "In the list", "In the config"], [_table_row(line) for line in lines]))
    for note in node_notes:
        click.echo(note)
    if io_list:
        _report_on_list(listed, lines)
    click.echo()
    if broker != NO_BROKER:
        for sensor in bundles:
            click.echo(format_cell(f"The estimates of {sensor} go to the topic softsense/{name}/sensors/{sensor}"))
    has_blanks = any(f'"{BLANK}"' in line for line in text.split("\n") if not line.startswith("#"))
    next_step = f"Replace each {BLANK} in it, then run" if has_blanks else "Next"
    click.echo(f"\nWrote {out}. {next_step}: softsense commission {out}")


def _name_sensors(models: Sequence[Path]) -> dict[str, Path]:
    """Name each sensor after its file, without the characters that are wildcards in an MQTT topic."""
    paths = {re.sub(r"[+#]", "_", path.stem): path for path in models}
    if len(paths) < len(models):
        raise InputError("two of the models have the same name, and so would their sensors; rename one.")
    return paths


def _path_from(config: Path, model: Path) -> str:
    """Write a model's path as seen from the config's folder."""
    try:
        return Path(os.path.relpath(model, config.parent)).as_posix()
    except ValueError:  # on Windows, it is on another drive
        return model.absolute().as_posix()


def _check_options(site: Site) -> None:
    convert_value(site.name, Name, "--name")
    if site.plc is not None:
        convert_value(site.plc, PlcAddress, "--plc")
    if site.broker is not None:
        convert_value(site.broker, BrokerAddress, "--broker")


def _table_row(line: TagLine) -> list[str]:
    if line.keys:
        return [line.tag, line.listed_address, ", ".join(f"{key} {value}" for key, value in line.keys.items())]
    return [line.tag, "", BLANK if line.needed else "left out; it is optional"]


def _report_on_list(listed: IoList, lines: Sequence[TagLine]) -> None:
    """Name the sheets and columns of the I/O list that were not used, and the needed tags that it lacks."""
    if listed.unused_sheets:
        click.echo(format_cell(f"These sheets of the list were not used: {', '.join(listed.unused_sheets)}."))
    unused = [heading for heading in listed.headings if not any(heading in line.used_headings for line in lines)]
    if unused:
        click.echo(format_cell(f"These columns of the list were not used: {', '.join(unused)}."))
    for line in lines:
        if line.needed and not line.keys:
            choices = choose_from(map(repr, listed.tags), repr(line.tag))
            click.echo(format_cell(f"The list has no {line.tag!r}; {choices}."))
