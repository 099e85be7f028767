"""A read-only Modbus server, whose registers are filled as they are asked for."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import cast

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from softsense.errors import InputError
from softsense.sinks.listener import ProtocolFactory, listen_on, serving

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)

READ_FUNCTIONS = (3, 4)  # These Modbus functions read holding registers and input registers.
ANY_UNIT = 0  # pymodbus lets a device with this id answer for every unit.

Words = Callable[[], Awaitable[Sequence[int] | ExcCodes]]


@asynccontextmanager
async def serving_registers(where: tuple[str, int] | str, count: int, words: Words) -> AsyncIterator[None]:
    """Serve `count` registers from address 0, as holding and input registers alike, for any unit id.

    `where` is a host and a port, or the name of a serial device. `words` is called for each request. It gives the
    content of all the registers, or the Modbus exception to answer with.
    """

    async def answer(
        function: int, start: int, address: int, asked: int, registers: list[int], written: object
    ) -> ExcCodes | None:
        if function not in READ_FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        content = await words()
        if isinstance(content, ExcCodes):
            return content
        registers[:count] = content
        return None

    device = SimDevice(ANY_UNIT, [SimData(0, count=count, datatype=DataType.REGISTERS, readonly=True)], action=answer)
    async with _serial_server(device, where) if isinstance(where, str) else _tcp_server(device, *where):
        yield


def _tcp_server(device: SimDevice, host: str, port: int) -> AbstractAsyncContextManager[None]:
    """pymodbus speaks the protocol with each client, but its own listener would take any number of them."""
    server = ModbusTcpServer(device, address=(host, port))
    return serving(listen_on(host, port), cast(ProtocolFactory, server.handle_new_connection))


@asynccontextmanager
async def _serial_server(device: SimDevice, port: str) -> AsyncIterator[None]:
    server = ModbusSerialServer(device, port=port)
    try:
        await server.serve_forever(background=True)
    except RuntimeError:
        raise InputError(f"cannot serve Modbus on {port}; is it in use, or not of this machine?") from None
    try:
        yield
    finally:
        await server.shutdown()
