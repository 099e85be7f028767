"""The contract that every source keeps, each against an independent peer."""

from types import SimpleNamespace

import numpy as np
import pytest

from peers.libmodbus import SerialLine
from peers.mosquitto import Subscriber
from peers.programs import wait_for
from peers.s7 import S7Cpu
from reading import float_at, read
from softsense.sources import PROTOCOLS

NAN = np.nan


def modbus_peer(protocol, request):
    """Each peer has the tags a, absent and b. `set` gives a and b their raw values."""
    device = request.getfixturevalue("device")
    folder = request.getfixturevalue("tmp_path")
    settings = {"host": "127.0.0.1", "port": device.port, "timeout": "200ms"}
    line = None
    if protocol == "modbus-rtu":
        line = SerialLine(folder)
        settings = {"device": str(folder / "near"), "parity": "none", "timeout": "200ms"}
    elif protocol == "modbus-rtu-over-tcp":
        line = SerialLine(folder, device.port)
    if line:
        request.getfixturevalue("started")(line)

    def up():
        device.start(line=line.start().far if line else None)

    def down():
        device.stop()
        if line:
            line.stop()  # the adapter is unplugged

    def set_values(a, b):
        device.set_float(0, a)
        device.set_float(2, b)

    return SimpleNamespace(
        settings=settings,
        tags={"a": float_at(0, scale=2, offset=1), "absent": float_at(2000), "b": float_at(2)},
        up=up,
        down=down,
        set=set_values,
    )


def s7_peer(protocol, request):
    cpu = request.getfixturevalue("started")(S7Cpu())
    return SimpleNamespace(
        settings={"host": "127.0.0.1", "port": cpu.port},
        tags={
            "a": {"address": "DB11.DBD0", "type": "float32", "scale": 2, "offset": 1},
            "absent": {"address": "DB11.DBD8", "type": "float32"},
            "b": {"address": "DB11.DBD4", "type": "float32"},
        },
        up=cpu.start,
        down=cpu.stop,
        set=lambda a, b: cpu.set("DB11", 0, ">2f", a, b),
    )


def opcua_peer(protocol, request):
    server = request.getfixturevalue("opcua")
    return SimpleNamespace(
        settings={"url": server.url, "security": "none"},
        tags={
            "a": {"node": "ns=1;s=a", "scale": 2, "offset": 1},
            "absent": {"node": "ns=1;s=x"},
            "b": {"node": "ns=1;s=b"},
        },
        up=server.start,
        down=server.stop,
        set=lambda a, b: server.set(a=None if np.isnan(a) else a, b=b),
    )


def mqtt_peer(protocol, request):
    broker = request.getfixturevalue("broker")

    def publish(a, b):
        publisher = Subscriber(broker.port)
        publisher.publish("plant/a", str(a))
        publisher.publish("plant/b", f'{{"data": {{"b": {b}}}}}')
        publisher.stop()

    tags = {
        "a": {"topic": "plant/a", "scale": 2, "offset": 1},
        "absent": {"topic": "x"},
        "b": {"topic": "plant/b", "field": "data.b"},
    }
    return SimpleNamespace(
        settings={"host": "127.0.0.1", "port": broker.port}, tags=tags, up=broker.start, down=broker.stop, set=publish
    )


@pytest.mark.parametrize(
    "protocol", [pytest.param(name, marks=pytest.mark.slow) if name == "opcua" else name for name in PROTOCOLS]
)
def test_the_contract(protocol, request, open_source):
    peer = {"s7": s7_peer, "opcua": opcua_peer, "mqtt": mqtt_peer}.get(protocol, modbus_peer)(protocol, request)
    source = open_source(protocol, peer.settings, peer.tags)

    def settles_at(a, b, expected):
        def set_and_read():
            peer.set(a, b)
            return read(source)

        wait_for(lambda: set_and_read() == expected)

    assert read(source) == [None] * 3  # it starts with its peer down
    peer.up()
    settles_at(1.5, 7, [4, None, 7])  # one missing tag costs no other
    settles_at(NAN, 8, [None, None, 8])
    peer.down()
    wait_for(lambda: read(source) == [None] * 3, timeout=1)  # no last value keeps flowing
    peer.up()
    settles_at(2.5, 9, [6, None, 9])
