"""A read-only Modbus server, whose registers are filled as they are asked for."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from softsense.errors import InputError

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)

READS = (3, 4)
Words = Callable[[], Awaitable[Sequence[int] | ExcCodes]]


@asynccontextmanager
async def serving_registers(where: tuple[str, int] | str, count: int, words: Words) -> AsyncIterator[None]:
    """Serve `count` registers from 0, holding and input alike, for any unit id, on a host and port or a device."""

    async def answer(
        function: int, start: int, address: int, asked: int, registers: list[int], written: object
    ) -> ExcCodes | None:
        found = await words() if function in READS else ExcCodes.ILLEGAL_FUNCTION
        if isinstance(found, ExcCodes):
            return found
        registers[:count] = found
        return None

    device = SimDevice(0, [SimData(0, count=count, datatype=DataType.REGISTERS, readonly=True)], action=answer)
    server = (
        ModbusSerialServer(device, port=where) if isinstance(where, str) else ModbusTcpServer(device, address=where)
    )
    try:
        await server.serve_forever(background=True)
    except RuntimeError:
        place = where if isinstance(where, str) else f"{where[0]}:{where[1]}"
        raise InputError(f"cannot serve Modbus on {place}; is it in use, or not of this machine?") from None
    try:
        yield
    finally:
        await server.shutdown()  # type: ignore[no-untyped-call]
