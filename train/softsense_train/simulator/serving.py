"""A playback is served here as a PLC would serve it, with the part of `gateway.toml` that reads it."""

import asyncio
import csv
import io
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any, Literal

import numpy as np
from pymodbus.constants import ExcCodes

from softsense.errors import InputError, import_extra
from softsense.settings.toml import key_path
from softsense.sinks.controller.register_server import serving_registers
from softsense.text.table import as_cell_text
from softsense_train.simulator.playback import Playback

PlcProtocol = Literal["modbus-tcp", "modbus-rtu", "opcua"]
Endpoint = tuple[str, int] | str  # a host and port, or a serial device

REGISTERS_PER_TAG = 2  # a float32, with its high word first
FIRST_HOLDING_REGISTER = 400_001  # as lists number it
SILENCE_POLL = 0.05  # seconds between looks at whether a silence is over


def serving(
    playback: Playback, endpoint: Endpoint, protocol: PlcProtocol = "modbus-tcp"
) -> AbstractAsyncContextManager[None]:
    """Serve the playback while the context lasts.

    Over Modbus, tag `i` is a float32 in the registers `2i` and `2i + 1`. Over OPC UA, it is the node `ns=2;i=i+1`.
    """
    if protocol == "opcua":
        return _serving_nodes(playback, endpoint)
    return serving_registers(endpoint, REGISTERS_PER_TAG * len(playback.table.tags), partial(_registers, playback))


async def _registers(playback: Playback) -> Sequence[int] | ExcCodes:
    """Give the answer to a Modbus request. During a silence, the request waits."""
    values, fault = playback.now()
    while fault == "silent":
        await asyncio.sleep(SILENCE_POLL)
        values, fault = playback.now()
    if fault == "busy":
        return ExcCodes.DEVICE_BUSY
    with np.errstate(over="ignore"):
        registers: list[int] = values.astype(">f4").view(">u2").tolist()
    return registers


@asynccontextmanager
async def _serving_nodes(playback: Playback, endpoint: Endpoint) -> AsyncIterator[None]:
    """Serve over OPC UA, without security. Busy and silent replies become a Bad status."""
    import_extra("softsense.sources.opcua.source", "opcua")  # says what to install if asyncua is missing
    from asyncua import Server, ua

    def read_node(column: int, *_: object) -> Any:
        values, fault = playback.now()
        status = ua.StatusCodes.BadNoCommunication if fault in ("busy", "silent") else ua.StatusCodes.Good
        return ua.DataValue(ua.Variant(float(values[column]), ua.VariantType.Double), ua.StatusCode(status))

    url = _opcua_url(endpoint)
    server = Server()
    await server.init()
    server.set_endpoint(url)
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    server.set_identity_tokens([ua.AnonymousIdentityToken])
    namespace = await server.register_namespace("urn:softsense:simulator")
    for column, tag in enumerate(playback.table.tags):
        node_id = ua.NodeId(column + 1, namespace)
        node = await server.nodes.objects.add_variable(node_id, ua.QualifiedName(tag, namespace), 0.0)
        server.set_attribute_value_callback(node.nodeid, partial(read_node, column))
    try:
        await server.start()
    except OSError as error:
        raise InputError(f"cannot serve {url}: {error.strerror}. Choose another --port or --host.") from None
    try:
        yield
    finally:
        await server.stop()


def config_lines(tags: Sequence[str], endpoint: Endpoint, protocol: PlcProtocol = "modbus-tcp") -> str:
    """Give the `[sources.plc]` and `[tags]` tables with which a gateway reads what `serving` serves."""
    lines = ["[sources.plc]", f'protocol = "{protocol}"', *_source_keys(endpoint, protocol), "", "[tags]"]
    for column, tag in enumerate(tags):
        lines.append(f'{key_path(tag)} = {{ source = "plc", {_tag_keys(column, protocol)} }}')
    return "\n".join(lines) + "\n"


def io_list_of(tags: Sequence[str], protocol: PlcProtocol) -> bytes:
    """Give the same tags as a CSV file, as a plant would list them."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["Tag", *(["Node"] if protocol == "opcua" else ["Address", "Type"]), "Served by"])
    for column, tag in enumerate(tags):
        address = FIRST_HOLDING_REGISTER + REGISTERS_PER_TAG * column
        place = [_node_id(column)] if protocol == "opcua" else [address, "float32"]
        writer.writerow([as_cell_text(tag), *place, "softsense simulate"])
    return text.getvalue().encode("utf-8-sig")


def _node_id(column: int) -> str:
    return f"ns=2;i={column + 1}"


def _source_keys(endpoint: Endpoint, protocol: PlcProtocol) -> list[str]:
    if protocol == "opcua":
        return [f'url = "{_opcua_url(endpoint)}"', 'security = "none"']
    if isinstance(endpoint, str):
        return ['device = "/dev/ttyUSB0"  # the other end of the line', 'parity = "none"']
    host, port = endpoint
    return [f"host = {json.dumps(host)}", f"port = {port}"]


def _tag_keys(column: int, protocol: PlcProtocol) -> str:
    if protocol == "opcua":
        return f'node = "{_node_id(column)}"'
    return f'table = "holding", address = {REGISTERS_PER_TAG * column}, type = "float32"'


def _opcua_url(endpoint: Endpoint) -> str:
    return f"opc.tcp://{endpoint[0]}:{endpoint[1]}"
