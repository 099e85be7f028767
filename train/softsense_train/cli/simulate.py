"""`softsense simulate`"""

import asyncio
import signal
from contextlib import suppress
from pathlib import Path

import click

from softsense.addresses import LOOPBACK
from softsense.cli.options import FILE, INTERVAL
from softsense.errors import InputError, choose_from
from softsense_train.cli.options import check_outputs, read_options, tell
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.simulator import PERIOD, PLANTS, simulate
from softsense_train.simulator.modbus_server import Playback, config_lines, serving


@click.command()
@click.argument("plant")
@click.option("--out", type=FILE, help="Write the history to this CSV file.")
@click.option("--serve", is_flag=True, help="Serve it over Modbus TCP until Ctrl-C, repeating it at its end.")
@click.option("--duration", type=INTERVAL, default="2d", show_default=True, help="How much history to simulate.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--host", default=LOOPBACK, show_default=True, help="The address to serve on.")
@click.option("--port", type=click.IntRange(1, 65_535), default=5020, show_default=True)
@click.option("--speed", type=click.FloatRange(1e-3, 1e6), default=1.0, show_default=True, help="Times real time.")
@read_options
def command(
    plant: str,
    out: Path | None,
    serve: bool,
    duration: int,
    seed: int,
    host: str,
    port: int,
    speed: float,
    reading: ReadOptions,
) -> None:
    """Simulate PLANT: `scrubber` (SO2), `boiler` (NOx), or a CSV file to play back."""
    if not out and not serve:
        raise click.UsageError("Give --out FILE, --serve, or both.")
    check_outputs([out] if out else [], [Path(plant)])
    if plant in PLANTS:
        period = reading.period or PERIOD
        simulation = simulate(plant, duration // period, period, seed)
        table, next_step = (
            simulation.table,
            f" Next: softsense train {out} --target {simulation.target} --out {plant}.model",
        )
    elif Path(plant).exists():
        table, next_step = read(plant, reading), ""
        tell(table.notes)
    else:
        raise InputError(f"{plant!r} is neither a file nor a plant; {choose_from(PLANTS)}.")
    if out:
        table.save(out)
        click.echo(f"Wrote {len(table.times):,} rows to {out}.{next_step}", err=serve)
    if serve:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            asyncio.run(_serve(Playback(table, speed), host, port))


async def _serve(playback: Playback, host: str, port: int) -> None:
    async with serving(playback, host, port):
        click.echo(f"# Serving until Ctrl-C. For gateway.toml:\n{config_lines(playback.table.tags, host, port)}")
        await asyncio.Event().wait()
