"""`softsense demo` shows the whole product at work on a simulated plant."""

import asyncio
import signal
from contextlib import suppress

import click

from softsense.cli.options import INTERVAL
from softsense_train.simulator import PLANTS
from softsense_train.tools.demo.script import run_demo


@click.command()
@click.option("--duration", type=INTERVAL, default="30s", show_default=True, help="How long to watch live.")
@click.option(
    "--plant", type=click.Choice(list(PLANTS)), default="scrubber", show_default=True, help="The plant to simulate."
)
@click.option("--keep-running", is_flag=True, help="Then run on until Ctrl-C, so that you can look at its page.")
def command(duration: int, plant: str, keep_running: bool) -> None:
    """Simulate a plant, train a sensor on it, and watch the real gateway publish it over MQTT.

    Only this computer can reach it, and it leaves no files behind.
    """
    # asyncio handles Ctrl-C by unwinding the demo, which stops the gateway. SIGTERM is to do the same.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with suppress(KeyboardInterrupt):
        if not asyncio.run(run_demo(plant, duration, click.echo, keep_running=keep_running)):
            raise SystemExit(1)
