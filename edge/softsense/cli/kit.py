"""`softsense kit` builds an offline installer."""

from pathlib import Path

import click

from softsense.kit.build import build_kit
from softsense.kit.targets import BOARDS, EXTRAS, SYSTEMS, Target


@click.command()
@click.option(
    "--out", type=click.Path(path_type=Path), default="softsense-kit", show_default=True, help="The folder to create."
)
@click.option(
    "--board",
    type=click.Choice(list(BOARDS)),
    default="aarch64",
    show_default=True,
    help="aarch64 for a 64-bit Raspberry Pi OS, armv7 for a 32-bit one.",
)
@click.option(
    "--os",
    "system",
    type=click.Choice(list(SYSTEMS)),
    help="Build for this system only. By default, the kit works on both.",
)
@click.option(
    "--extra", "extras", type=click.Choice(EXTRAS), multiple=True, help="Add this optional part. Repeat it for more."
)
@click.option("--debian", metavar="URL", default="", help="A Debian mirror, from which armv7 gets its numpy.")
@click.option(
    "--wheels",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of Python packages (wheels) that pip cannot find.",
)
def command(
    out: Path, board: str, system: str | None, extras: tuple[str, ...], debian: str, wheels: Path | None
) -> None:
    """Build a folder that installs this softsense on a gateway with no network, from a USB stick."""
    systems = [system] if system else list(SYSTEMS)
    targets = [Target(board, name) for name in systems]
    # Every kit gets the xlsx extra, so that `softsense init` can read an I/O list on site.
    size = build_kit(out, targets, [*extras, "xlsx"], mirror_url=debian, local_wheels=wheels, say=click.echo)
    click.echo(f"Wrote {out} ({size / 1e6:.0f} MB). Copy it to the gateway, and in it run: sudo sh install.sh")
