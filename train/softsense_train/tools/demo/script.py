"""The demo's steps, and what it says about each."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from softsense.arrays import Floats
from softsense.bundle import Bundle
from softsense.bundle.summary import as_text
from softsense.settings.network import LOOPBACK
from softsense.times import SECOND, Duration
from softsense_train.numerics.metrics import rmse
from softsense_train.progress import progress_bars
from softsense_train.recipe import Recipe
from softsense_train.simulator import PERIOD, simulate
from softsense_train.simulator.playback import Playback
from softsense_train.simulator.serving import config_lines, serving
from softsense_train.tools.demo.pre_alarm import AlarmCommentary, demo_limit, start_before_a_rise
from softsense_train.tools.demo.services import (
    Payload,
    Payloads,
    free_port,
    running_broker,
    running_gateway,
    subscription,
)
from softsense_train.training.pipeline import train

FAST_PERIOD = 100  # ms that stand for one of the plant's rows, so that minutes of dead time pass in a second or two
HISTORY_ROWS = 8_000  # about a day of the plant's time
LIVE_ROWS = 36_000  # an hour of watching before they repeat
SHOW_EVERY = 5  # estimates, which makes two lines a second
AHEAD_ROWS = 12  # two minutes of the plant's time
RECORDING_MB = 50  # A demo that is left running must not fill the folder for temporary files.
PASSWORD_BYTES = 6  # of the page's password, which is new in each run
START_TIMEOUT = 20.0  # seconds for the gateway to start and give its first estimate
NEXT_STEPS = """
Next, with your own history (a CSV file with a time column):
    softsense train history.csv --target TAG --out my.model
    softsense predict my.model history.csv --out estimates.csv
Then describe the PLC and the broker as firmware_config/minimal.toml does, and:
    softsense run gateway.toml
No history at hand? `softsense simulate scrubber --out history.csv` writes some."""

Say = Callable[[str], None]


class DemoPage(NamedTuple):
    port: int
    password: str

    def invitation(self) -> str:
        return f"The gateway's page is at http://{LOOPBACK}:{self.port}/ and its password is {self.password}."


async def run_demo(plant: str, duration: int, say: Say, *, keep_running: bool = False) -> bool:
    """Simulate a plant, train on it, and watch the gateway for `duration` ms. Give whether any estimate arrived.

    With `keep_running`, the site then runs on until the task is cancelled.
    """
    say(f"1. Simulating a {plant}, with its clock running {PERIOD // FAST_PERIOD} times too fast.")
    simulation = simulate(plant, HISTORY_ROWS + LIVE_ROWS)
    fast_times = simulation.table.times[0] + np.arange(len(simulation.truth)) * FAST_PERIOD
    table = replace(simulation.table, times=fast_times)

    say(f"2. Training on its first {HISTORY_ROWS:,} rows, to estimate now and to forecast.\n")
    recipe = Recipe(target=simulation.target, ahead=Duration(AHEAD_ROWS * FAST_PERIOD))
    with progress_bars():
        bundle = train(table[:HISTORY_ROWS], recipe).bundle
    say(as_text(bundle))

    analyser = table.columns([simulation.target])[:, 0]
    limit = demo_limit(analyser[:HISTORY_ROWS])
    live = slice(HISTORY_ROWS + start_before_a_rise(analyser[HISTORY_ROWS:], limit), None)
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="softsense-demo-")))
        playback = Playback(table[live])
        page = DemoPage(port=free_port(), password=secrets.token_hex(PASSWORD_BYTES))
        payloads = await _start_site(stack, folder, bundle, simulation.target, limit, playback, page, say)
        commentary = AlarmCommentary(analyser[live], limit)
        if not await _watch(payloads, playback, simulation.truth[live], commentary, duration, say):
            say(f"No estimate arrived. The gateway said:\n{(folder / 'gateway.log').read_text(errors='replace')}")
            return False
        say(NEXT_STEPS)
        if keep_running:
            say(f"\n{page.invitation()} It runs until you press Ctrl-C.")
            while await payloads.get():  # Messages that nobody takes would pile up.
                pass
    say("To look around the gateway's page for longer, run `softsense demo --keep-running`, or `make demo KEEP=1`.")
    return True


async def _start_site(
    stack: AsyncExitStack,
    folder: Path,
    bundle: Bundle,
    sensor: str,
    limit: float,
    playback: Playback,
    page: DemoPage,
    say: Say,
) -> Payloads:
    """Start a PLC, a broker and the gateway, which all end with `stack`. Give the queue of the sensor's messages."""
    plc_port = free_port()
    await stack.enter_async_context(serving(playback, (LOOPBACK, plc_port)))
    broker_port = free_port()
    await stack.enter_async_context(running_broker(broker_port))
    topic = f"softsense/demo/sensors/{sensor}"
    payloads = await stack.enter_async_context(subscription(broker_port, topic))

    bundle.save(folder / "demo.model")
    (folder / "password").write_text(page.password, encoding="utf-8")
    config = (
        f'[gateway]\nname = "demo"\nscan = "{FAST_PERIOD}ms"\n'
        f'[sensors.{sensor}]\nmodel = "demo.model"\nlimit = {{ high = {limit} }}\n'
        f'[mqtt]\nhost = "{LOOPBACK}"\nport = {broker_port}\nversion = "3.1.1"\n'
        f'[web]\nport = {page.port}\npassword_file = "password"\n'
        f'[recorder]\nevery = "{FAST_PERIOD}ms"\nkeep_mb = {RECORDING_MB}\n'
        f"{config_lines(playback.table.tags, (LOOPBACK, plc_port))}"
    )
    (folder / "gateway.toml").write_text(config, encoding="utf-8")
    await stack.enter_async_context(running_gateway(folder))
    say(f"\n3. The gateway reads rows that the model has never seen, over Modbus TCP from {LOOPBACK}:{plc_port}.")
    say(f"   It watches a limit of {limit:g}. The rows start a little before the plant next passes that.")
    say(f"   {page.invitation()}")
    say(f"   Every {SHOW_EVERY}th message on {topic}, from the broker at {LOOPBACK}:{broker_port}:\n")
    return payloads


async def _watch(
    payloads: Payloads, playback: Playback, truth: Floats, commentary: AlarmCommentary, duration: int, say: Say
) -> bool:
    """Show estimates beside the (rows,) `truth` for `duration` ms from the first. Give whether any arrived."""
    say(f"{'time (UTC)':<12}{'estimate':>9}{'95% interval':>18}{'true':>8}  quality")
    received = 0
    errors = []
    with suppress(TimeoutError):
        async with asyncio.timeout(START_TIMEOUT) as deadline:
            while payload := await payloads.get():
                if not received:
                    deadline.reschedule(asyncio.get_running_loop().time() + duration / SECOND)
                stamp = datetime.fromisoformat(payload["time"]).timestamp() * SECOND
                row = playback.row_at(stamp)
                true_value = truth[row]
                if payload["quality"] == "good":
                    errors.append(payload["value"] - true_value)
                if received % SHOW_EVERY == 0:
                    say(_estimate_line(payload, true_value))
                for event in commentary.events(row, payload):
                    say(event)
                received += 1
    if errors:
        error = f"{rmse(np.array(errors)):.2f} {payload['unit']}"
        say(f"\n{received} estimates, {len(errors)} of them good, with an RMSE of {error}.")
    return received > 0


def _estimate_line(payload: Payload, true_value: float) -> str:
    value = "-"
    interval = "-"
    if payload["value"] is not None:
        value = f"{payload['value']:.1f}"
        interval = f"{payload['low']:.1f} to {payload['high']:.1f}"
    time_of_day = payload["time"][11:21]  # to a tenth of a second
    quality = " ".join([payload["quality"], *payload["reasons"]])
    return f"{time_of_day:<12}{value:>9}{interval:>18}{true_value:>8.1f}  {quality}"
