"""The whole product on one machine: history, training, a PLC, the gateway, a broker and a subscriber."""

import asyncio
import json
import logging
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from amqtt.broker import Broker
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from softsense.arrays import Floats
from softsense.bundle.summary import as_text
from softsense.settings.network import LOOPBACK
from softsense.times import SECOND
from softsense_train.numerics.metrics import rmse
from softsense_train.progress import progress_bars
from softsense_train.recipe import Recipe
from softsense_train.simulator import PERIOD, simulate
from softsense_train.simulator.playback import Playback
from softsense_train.simulator.serving import config_lines, serving
from softsense_train.training.pipeline import train

ROW = 100  # ms that stand for one of the plant's rows, so that minutes of dead time pass in a second or two
HISTORY_ROWS, LIVE_ROWS = 8_000, 36_000
SHOW_EVERY = 5  # estimates
START_TIME = 20.0  # seconds allowed for the first estimate
NEXT_STEPS = """
Next, with your own history (a CSV file with a time column):
    softsense train history.csv --target TAG --out my.model
    softsense predict my.model history.csv --out estimates.csv
Then describe the PLC and the broker as firmware_config/minimal.toml does, and:
    softsense run gateway.toml
No history at hand? `softsense simulate scrubber --out history.csv` writes some."""

Say = Callable[[str], None]
Payloads = asyncio.Queue[dict[str, Any]]


async def run_demo(plant: str, duration: int, say: Say) -> bool:
    """Give whether estimates arrived."""
    say(f"1. Simulating a {plant}, with its clock running {PERIOD // ROW} times too fast.")
    simulation = simulate(plant, HISTORY_ROWS + LIVE_ROWS)
    table = replace(simulation.table, times=simulation.table.times[0] + np.arange(len(simulation.truth)) * ROW)
    history = replace(table, times=table.times[:HISTORY_ROWS], values=table.values[:HISTORY_ROWS])
    future = replace(table, times=table.times[HISTORY_ROWS:], values=table.values[HISTORY_ROWS:])

    say(f"2. Training on its first {HISTORY_ROWS:,} rows.\n")
    with progress_bars():
        bundle = train(history, Recipe(target=simulation.target)).bundle
    say(as_text(bundle))

    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="softsense-demo-")))
        bundle.save(folder / "demo.model")
        playback = Playback(future)
        await stack.enter_async_context(serving(playback, (LOOPBACK, plc_port := _free_port())))
        await stack.enter_async_context(_broker(broker_port := _free_port()))
        topic = f"softsense/demo/sensors/{simulation.target}"
        payloads = await stack.enter_async_context(_subscriber(broker_port, topic))
        (folder / "gateway.toml").write_text(
            f'[gateway]\nname = "demo"\nscan = "{ROW}ms"\n[sensors.{simulation.target}]\nmodel = "demo.model"\n'
            f'[mqtt]\nhost = "{LOOPBACK}"\nport = {broker_port}\n{config_lines(table.tags, (LOOPBACK, plc_port))}',
            encoding="utf-8",
        )
        await stack.enter_async_context(_gateway(folder))
        say(f"\n3. The gateway reads rows that the model has never seen, over Modbus TCP from {LOOPBACK}:{plc_port}.")
        say(f"   Every {SHOW_EVERY}th message on {topic}, from the broker at {LOOPBACK}:{broker_port}:\n")
        if not await _watch(payloads, playback, simulation.truth[HISTORY_ROWS:], duration, say):
            say(f"No estimate arrived. The gateway said:\n{(folder / 'gateway.log').read_text(errors='replace')}")
            return False
    say(NEXT_STEPS)
    return True


async def _watch(payloads: Payloads, playback: Playback, truth: Floats, duration: int, say: Say) -> bool:
    say(f"{'time (UTC)':<12}{'estimate':>9}{'95% interval':>18}{'true':>8}  quality")
    received, errors = 0, []
    with suppress(TimeoutError):
        async with asyncio.timeout(START_TIME) as limit:
            while payload := await payloads.get():
                if not received:
                    limit.reschedule(asyncio.get_running_loop().time() + duration / SECOND)
                true = truth[playback.row_at(datetime.fromisoformat(payload["time"]).timestamp() * SECOND)]
                if payload["quality"] == "good":
                    errors.append(payload["value"] - true)
                if received % SHOW_EVERY == 0:
                    say(_line(payload, true))
                received += 1
    if errors:
        error = f"{rmse(np.array(errors)):.2f} {payload['unit']}"
        say(f"\n{received} estimates, {len(errors)} of them good, with an RMSE of {error}.")
    return received > 0


def _line(payload: dict[str, Any], true: float) -> str:
    value, interval = "-", "-"
    if payload["value"] is not None:
        value, interval = f"{payload['value']:.1f}", f"{payload['low']:.1f} to {payload['high']:.1f}"
    quality = " ".join([payload["quality"], *payload["reasons"]])
    return f"{payload['time'][11:21]:<12}{value:>9}{interval:>18}{true:>8.1f}  {quality}"


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        port: int = probe.getsockname()[1]
    return port


@asynccontextmanager
async def _broker(port: int) -> AsyncIterator[None]:
    for library in ("amqtt", "transitions"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    anonymous = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}}, "plugins": anonymous})
    await broker.start()
    try:
        yield
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(broker.shutdown(), 3)


@asynccontextmanager
async def _subscriber(port: int, topic: str) -> AsyncIterator[Payloads]:
    loop, payloads = asyncio.get_running_loop(), Payloads()
    client = Client(CallbackAPIVersion.VERSION2, "demo-subscriber")
    client.on_connect = lambda *_: client.subscribe(topic, qos=1)  # type: ignore[assignment]
    client.on_message = lambda _, __, got: loop.call_soon_threadsafe(payloads.put_nowait, json.loads(got.payload))  # type: ignore[assignment]
    client.connect_async(LOOPBACK, port)
    client.loop_start()
    try:
        yield payloads
    finally:
        client.disconnect()
        await asyncio.to_thread(client.loop_stop)


@asynccontextmanager
async def _gateway(folder: Path) -> AsyncIterator[None]:
    with (folder / "gateway.log").open("wb") as log:
        words = [sys.executable, "-m", "softsense", "run", "gateway.toml"]
        process = await asyncio.create_subprocess_exec(*words, cwd=folder, stdout=log, stderr=log)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
