"""`softsense simulate` writes a simulated history, or serves a history as a PLC would."""

import asyncio
import signal
from contextlib import suppress
from pathlib import Path
from typing import get_args

import click

from softsense.cli.options import FILE, INTERVAL
from softsense.cli.outputs import SERVED_IO_LIST, check_outputs, tag_table
from softsense.errors import InputError, choose_from
from softsense.files import write_file
from softsense.settings.network import LOOPBACK
from softsense_train.cli.options import print_notes, read_options
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.simulator import PERIOD, PLANTS, simulate
from softsense_train.simulator.control import CONTROLS
from softsense_train.simulator.playback import Fault, Playback, Timetable
from softsense_train.simulator.serving import Endpoint, PlcProtocol, config_lines, io_list_of, serving


@click.command()
@click.argument("plant")
@click.option("--out", type=FILE, help="Write the history to this CSV file.")
@click.option("--serve", is_flag=True, help="Serve the history as a PLC, in a loop, until Ctrl-C.")
@click.option("--io-list", type=FILE, help="Write the I/O list of the served tags to this file, for `softsense init`.")
@click.option("--duration", type=INTERVAL, default="2d", show_default=True, help="How much history to simulate.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The seed of the random numbers.")
@click.option(
    "--control", type=click.Choice(list(CONTROLS)), help="Let a controller set the dose from the analyser's reading."
)
@click.option("--host", default=LOOPBACK, show_default=True, help="The address to serve on.")
@click.option("--port", type=click.IntRange(1, 65_535), default=5020, show_default=True, help="The port to serve on.")
@click.option(
    "--speed",
    type=click.FloatRange(1e-3, 1e6),
    default=1.0,
    show_default=True,
    help="Run this many times faster than real time.",
)
@click.option(
    "--protocol",
    type=click.Choice(get_args(PlcProtocol)),
    default="modbus-tcp",
    show_default=True,
    help="The protocol to serve.",
)
@click.option("--device", help="The serial port, for modbus-rtu (19200 baud, no parity).")
@click.option(
    "--fault",
    "faults",
    type=click.Choice(get_args(Fault)),
    multiple=True,
    help="Add this fault. Repeat it for more, which take turns.",
)
@click.option(
    "--fault-every", type=INTERVAL, default="1min", show_default=True, help="The time from one fault to the next."
)
@click.option("--fault-for", type=INTERVAL, default="10s", show_default=True, help="How long each fault lasts.")
@read_options
def command(
    plant: str,
    out: Path | None,
    serve: bool,
    io_list: Path | None,
    duration: int,
    seed: int,
    control: str | None,
    host: str,
    port: int,
    speed: float,
    protocol: PlcProtocol,
    device: str | None,
    faults: tuple[Fault, ...],
    fault_every: int,
    fault_for: int,
    reading: ReadOptions,
) -> None:
    """Simulate PLANT: `scrubber` (SO2), `boiler` or `scr` (NOx), or an export to play back."""
    if not (out or serve or io_list):
        raise click.UsageError("Give --out FILE, --serve, or both.")
    if (protocol == "modbus-rtu") != bool(device):
        raise click.UsageError("--protocol modbus-rtu and --device go together.")
    if control and plant not in PLANTS:
        raise click.UsageError("--control is for a simulated plant: scrubber or scr.")
    if plant in PLANTS:
        period = reading.period or PERIOD
        simulation = simulate(plant, duration // period, period, seed, CONTROLS[control] if control else None)
        table = simulation.table
        next_step = f" Next: softsense train {out} --target {simulation.target} --out {plant}.model"
    elif Path(plant).exists():
        table = read(plant, reading)
        next_step = ""
        print_notes(table.notes)
    else:
        raise InputError(f"{plant!r} is neither a file nor a plant; {choose_from(PLANTS)}.")
    if out:
        check_outputs([(out, tag_table(table.tags, from_gateway=False))], [plant, reading.tags])
        table.save(out)
        # While it serves, standard output holds only the lines for gateway.toml.
        click.echo(f"Wrote {len(table.times):,} rows to {out}.{next_step}", err=serve)
    if io_list:
        check_outputs([(io_list, SERVED_IO_LIST)], [plant, reading.tags, out])
        write_file(io_list, io_list_of(table.tags, protocol))
    if serve:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            playback = Playback(table, speed, Timetable(faults, every=fault_every, length=fault_for))
            asyncio.run(_serve(playback, device or (host, port), protocol))


async def _serve(playback: Playback, endpoint: Endpoint, protocol: PlcProtocol) -> None:
    async with serving(playback, endpoint, protocol):
        config = config_lines(playback.table.tags, endpoint, protocol)
        click.echo(f"# Serving until Ctrl-C. For gateway.toml:\n{config}")
        await asyncio.Event().wait()
