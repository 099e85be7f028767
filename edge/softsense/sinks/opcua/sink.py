"""The sink that runs the OPC UA server in a thread, and shows each sensor's newest estimate there while it is valid."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from datetime import UTC, datetime
from typing import Any

from softsense.sinks import Context, Message, Offer, Sink
from softsense.sinks.listener import ServerThread, listen_on, serving
from softsense.sinks.opcua.address_space import AddressSpace
from softsense.sinks.opcua.connection import Connection
from softsense.sinks.opcua.server import ReadOnlyServer
from softsense.sinks.opcua.settings import Settings
from softsense.sinks.opcua.trust import TrustedClients, read_identity
from softsense.sinks.opcua.variables import (
    EXPIRED,
    NOT_YET,
    Reading,
    Variable,
    readings_of,
    readings_without_estimate,
    variables_of,
)

__all__ = ["Settings", "open_sink"]

log = logging.getLogger(__name__)


class OpcUaServer(Sink):
    """The scan loop leaves the newest context and estimates here, and wakes the server's thread to show them."""

    def __init__(self, settings: Settings, context: Context) -> None:
        self._settings = settings
        self._identity = read_identity(settings)
        self._context = context
        self._newest: dict[str, Message] = {}
        self._news = asyncio.Event()
        # Only the server's thread uses these three.
        self._arranged_for: Context | None = None
        self._variables: dict[str, dict[str, Variable]] = {}
        self._shown: dict[str, Message | int] = {}  # an estimate, or the status that says why there is none
        self._server = ServerThread("opcua server", self._serving())

    def publish(self, messages: list[Message]) -> None:
        for message in messages:
            self._newest[message.sensor] = message
        self._loop.call_soon_threadsafe(self._news.set)

    def can_keep(self, context: Context) -> bool:
        """The gateway's name is in the namespace, and a renewed certificate needs new connections."""
        is_same_name = context.gateway_name == self._context.gateway_name
        return is_same_name and read_identity(self._settings) == self._identity

    def on_reload(self, context: Context) -> None:
        self._newest = {sensor: message for sensor, message in self._newest.items() if sensor in context.sensors}
        self._context = context
        self._loop.call_soon_threadsafe(self._news.set)

    def is_alive(self) -> bool:
        return self._server.is_alive() and not self._updating.done()

    def close(self) -> None:
        self._server.close()

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        settings = self._settings
        gateway = self._context.gateway_name
        self._loop = asyncio.get_running_loop()
        trusted = TrustedClients(settings.trusted_dir, self._context.state_dir) if settings.is_secured else None
        closing_tasks: list[Any] = []
        with closing(listen_on(settings.host, settings.port)) as listening:  # A taken port fails before the slow part.
            server = ReadOnlyServer()
            await server.prepare(settings, self._identity, gateway)
            space = AddressSpace(server, await server.register_namespace(f"urn:softsense:{gateway}"))
            await self._update(space)
            self._updating = asyncio.create_task(self._keep_updating(space))
            async with serving(listening, lambda: Connection(server, closing_tasks, trusted)):
                yield
            await asyncio.gather(*closing_tasks)  # asyncua counts open sessions for the whole process.

    async def _keep_updating(self, space: AddressSpace) -> None:
        try:
            while True:
                expiries = [shown.expires for shown in self._shown.values() if isinstance(shown, Message)]
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(expiries) - time.monotonic() if expiries else None):
                        await self._news.wait()
                self._news.clear()
                await self._update(space)
        except Exception:  # The values would stand still and look good, so the server must go, whatever the scan does.
            log.exception("opcua_server cannot update its nodes")
            await asyncio.to_thread(self.close)

    async def _update(self, space: AddressSpace) -> None:
        context = self._context
        if context is not self._arranged_for:
            self._variables = {
                sensor: variables_of(bundle.spec, context.offers.get(sensor, Offer()))
                for sensor, bundle in context.sensors.items()
            }
            await space.arrange(self._variables)
            self._arranged_for = context
            self._shown.clear()
        for sensor, bundle in context.sensors.items():
            current = self._current(sensor, bundle.spec.output.unit)
            if current != self._shown.get(sensor):
                await self._show(space, sensor, current, context.offers.get(sensor, Offer()))
                self._shown[sensor] = current

    def _current(self, sensor: str, unit: str) -> Message | int:
        message = self._newest.get(sensor)
        if message is None or message.payload.unit != unit:  # A new model may have another unit.
            return int(NOT_YET)
        return message if time.monotonic() < message.expires else int(EXPIRED)

    async def _show(self, space: AddressSpace, sensor: str, current: Message | int, offer: Offer) -> None:
        if isinstance(current, Message):
            readings = readings_of(current.payload, offer)
            absent = Reading(None, NOT_YET)
            source_time = datetime.fromisoformat(current.payload.time)
        else:
            readings = readings_without_estimate()
            absent = Reading(None, current)
            source_time = datetime.now(UTC)
        for name in self._variables[sensor]:
            await space.write(sensor, name, readings.get(name, absent), source_time)


open_sink = OpcUaServer
