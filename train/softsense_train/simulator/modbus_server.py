"""A table served over Modbus TCP, as a PLC would."""

import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import numpy as np
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from softsense.errors import InputError
from softsense.times import SECOND
from softsense.toml_records import key_path
from softsense_train.historian.grid import usual_step
from softsense_train.historian.table import Table


class Playback:
    """Plays a table's samples against the clock, over and over, at `speed` times their own pace."""

    def __init__(self, table: Table, speed: float = 1.0) -> None:
        self.table = table
        step = usual_step(table.times)
        # Gaps are skipped, and each sample is shown from half a step early, so a scan on the grid never races it.
        self._step = step / speed
        self._start = (time.time() * SECOND // self._step + 0.5) * self._step

    def row_at(self, stamp: float) -> int:
        return max(int((stamp - self._start) // self._step), 0) % len(self.table.times)


@asynccontextmanager
async def serving(playback: Playback, host: str, port: int) -> AsyncIterator[None]:
    """Serve tag `i` as a float32 in registers `2i` and `2i + 1`, holding and input alike, for any unit id."""

    async def refresh(
        function: int, start: int, address: int, count: int, registers: list[int], written: object
    ) -> None:
        with np.errstate(over="ignore"):
            words = playback.table.values[playback.row_at(time.time() * SECOND)].astype(">f4").view(">u2")
        registers[: len(words)] = words.tolist()

    block = SimData(0, count=2 * len(playback.table.tags), datatype=DataType.REGISTERS, readonly=True)
    server = ModbusTcpServer(SimDevice(0, [block], action=refresh), address=(host, port))
    try:
        await server.serve_forever(background=True)
    except RuntimeError:
        raise InputError(f"cannot listen on {host}:{port}; is it in use? Choose another --port or --host.") from None
    try:
        yield
    finally:
        await server.shutdown()


def config_lines(tags: Sequence[str], host: str, port: int) -> str:
    """The part of `gateway.toml` that reads what `serving` serves."""
    source = f'[sources.plc]\nprotocol = "modbus-tcp"\nhost = {json.dumps(host)}\nport = {port}\n\n[tags]\n'
    return source + "".join(
        f'{key_path(tag)} = {{ source = "plc", table = "holding", address = {2 * i}, type = "float32" }}\n'
        for i, tag in enumerate(tags)
    )
