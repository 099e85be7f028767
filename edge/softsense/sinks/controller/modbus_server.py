"""Estimates served to controllers over Modbus TCP, read-only."""

import asyncio
import threading
from concurrent.futures import Future
from itertools import pairwise

from softsense.errors import InputError
from softsense.settings.network import LOOPBACK, Host, Port
from softsense.settings.record import Record
from softsense.sinks import Context
from softsense.sinks.controller.block import ControllerSink, OutputRules, check_model
from softsense.sinks.controller.register_server import serving_registers
from softsense.sources.modbus.tags import BLOCK_REGISTERS, block_address, block_words

__all__ = ["Settings", "check_model", "open_sink"]


class Settings(Record, frozen=True):
    sensors: dict[str, OutputRules]
    host: Host = LOOPBACK
    port: Port = 5020

    def __post_init__(self) -> None:
        addresses = sorted(map(block_address, self.sensors.values()))
        if not addresses or any(second - first < BLOCK_REGISTERS for first, second in pairwise(addresses)):
            raise InputError(f"list some sensors, with addresses at least {BLOCK_REGISTERS} apart")


class ModbusServer(ControllerSink):
    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings.sensors)
        self._count = max(map(block_address, settings.sensors.values())) + BLOCK_REGISTERS
        self._loop, self._closing, listening = asyncio.new_event_loop(), asyncio.Event(), Future[None]()
        serve = self._serve((settings.host, settings.port), listening)
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=(serve,), name="modbus server", daemon=True
        )
        self._thread.start()
        listening.result()

    def alive(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(1)

    async def _serve(self, where: tuple[str, int], listening: Future[None]) -> None:
        try:
            async with serving_registers(where, self._count, self._words):
                listening.set_result(None)
                await self._closing.wait()
        except InputError as error:
            listening.set_exception(error)

    async def _words(self) -> list[int]:
        words = [0] * self._count
        for feed in self._feeds.values():
            address = block_address(feed.rules)
            words[address : address + BLOCK_REGISTERS] = block_words(feed.block(), feed.rules.order)
        return words


open_sink = ModbusServer
