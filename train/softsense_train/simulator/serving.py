"""A playback served as a PLC would, and the part of `gateway.toml` that reads it."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Literal

import numpy as np
from pymodbus.constants import ExcCodes

from softsense.errors import InputError, import_extra
from softsense.settings.toml import key_path
from softsense.sinks.controller.register_server import serving_registers
from softsense_train.simulator.playback import Playback

Protocol = Literal["modbus-tcp", "modbus-rtu", "opcua"]
Where = tuple[str, int] | str  # a host and port, or a serial device


def serving(playback: Playback, where: Where, protocol: Protocol = "modbus-tcp") -> AbstractAsyncContextManager[None]:
    """Over Modbus, tag `i` is a float32 in registers `2i` and `2i + 1`; over OPC UA, it is the node `ns=2;i=i+1`."""

    async def words() -> Sequence[int] | ExcCodes:
        while (now := playback.now())[1] == "silent":
            await asyncio.sleep(0.05)
        with np.errstate(over="ignore"):
            served: list[int] = now[0].astype(">f4").view(">u2").tolist()
        return ExcCodes.DEVICE_BUSY if now[1] == "busy" else served

    if protocol == "opcua":
        return _serving_nodes(playback, where)
    return serving_registers(where, 2 * len(playback.table.tags), words)


@asynccontextmanager
async def _serving_nodes(playback: Playback, where: Where) -> AsyncIterator[None]:
    import_extra("softsense.sources.opcua.source", "opcua")
    from asyncua import Server, ua

    def reader(column: int) -> Any:
        def read(*_: object) -> Any:
            values, fault = playback.now()
            status = ua.StatusCodes.BadNoCommunication if fault in ("busy", "silent") else ua.StatusCodes.Good
            return ua.DataValue(ua.Variant(float(values[column]), ua.VariantType.Double), ua.StatusCode(status))

        return read

    server = Server()
    await server.init()
    server.set_endpoint(_url(where))
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    server.set_identity_tokens([ua.AnonymousIdentityToken])
    namespace = await server.register_namespace("urn:softsense:simulator")
    for column, tag in enumerate(playback.table.tags):
        node = await server.nodes.objects.add_variable(
            ua.NodeId(column + 1, namespace), ua.QualifiedName(tag, namespace), 0.0
        )
        server.set_attribute_value_callback(node.nodeid, reader(column))
    try:
        await server.start()
    except OSError as error:
        raise InputError(f"cannot serve {_url(where)}: {error.strerror}. Choose another --port or --host.") from None
    try:
        yield
    finally:
        await server.stop()


def config_lines(tags: Sequence[str], where: Where, protocol: Protocol = "modbus-tcp") -> str:
    if protocol == "opcua":
        source, places = (
            f'url = "{_url(where)}"\nsecurity = "none"',
            [f'node = "ns=2;i={i + 1}"' for i in range(len(tags))],
        )
    else:
        serial = 'device = "/dev/ttyUSB0"  # the other end of the line\nparity = "none"'
        source = serial if isinstance(where, str) else f"host = {json.dumps(where[0])}\nport = {where[1]}"
        places = [f'table = "holding", address = {2 * i}, type = "float32"' for i in range(len(tags))]
    lines = [f'{key_path(tag)} = {{ source = "plc", {place} }}\n' for tag, place in zip(tags, places, strict=True)]
    return f'[sources.plc]\nprotocol = "{protocol}"\n{source}\n\n[tags]\n{"".join(lines)}'


def _url(where: Where) -> str:
    return f"opc.tcp://{where[0]}:{where[1]}"
