"""The programs that the demo runs on loopback: an MQTT broker, a subscriber and the real gateway."""

import asyncio
import json
import logging
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from amqtt.broker import Broker
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from softsense.settings.network import LOOPBACK

SHUTDOWN_TIMEOUT = 3  # seconds; a broker that is slow to stop must not keep the demo from ending

Payload = dict[str, Any]
Payloads = asyncio.Queue[Payload]


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        port: int = probe.getsockname()[1]
    return port


@asynccontextmanager
async def running_broker(port: int) -> AsyncIterator[None]:
    """Run a broker that asks for no login, in this process and without its log."""
    for library in ("amqtt", "transitions"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    anonymous = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}}, "plugins": anonymous})
    await broker.start()
    try:
        yield
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(broker.shutdown(), SHUTDOWN_TIMEOUT)


@asynccontextmanager
async def subscription(port: int, topic: str) -> AsyncIterator[Payloads]:
    """Give a queue that receives the JSON payload of each message on a topic."""
    loop = asyncio.get_running_loop()
    payloads = Payloads()
    client = Client(CallbackAPIVersion.VERSION2, "demo-subscriber")

    def on_connect(*_: object) -> None:
        client.subscribe(topic, qos=1)

    def on_message(_client: Client, _userdata: object, message: MQTTMessage) -> None:
        loop.call_soon_threadsafe(payloads.put_nowait, json.loads(message.payload))

    client.on_connect = on_connect
    client.on_message = on_message
    client.connect_async(LOOPBACK, port)
    client.loop_start()
    try:
        yield payloads
    finally:
        client.disconnect()
        await asyncio.to_thread(client.loop_stop)


@asynccontextmanager
async def running_gateway(folder: Path) -> AsyncIterator[None]:
    """Run `softsense run` on the folder's `gateway.toml`, with its output going to `gateway.log` there."""
    command = [sys.executable, "-m", "softsense", "run", "gateway.toml"]
    with (folder / "gateway.log").open("wb") as log:
        process = await asyncio.create_subprocess_exec(*command, cwd=folder, stdout=log, stderr=log)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
