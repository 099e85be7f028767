"""The block that a controller gets, read back by mbpoll and node-opcua."""

import struct
import subprocess
import time
from typing import NamedTuple

import pytest

from made_up import linear
from peers.node import OpcUaServer
from peers.programs import free_port, program, softsense, wait_for
from peers.quirky_device import WRITE_REGISTERS, QuirkyDevice
from site_under_test import holding, is_good
from softsense.bundle.manifest import Training

Y = {"y": linear({("a", 0, 1): 1}, 200)}
TAGS = {"a": holding(0)}
RULES = {"min": 5, "max": 60, "fallback": 33}


def mbpoll(port, *words):
    return subprocess.run(
        [program("mbpoll"), "-0", "-1", "-p", str(port), "127.0.0.1", *words], capture_output=True, text=True
    )


class Block(NamedTuple):
    value: float | None = None
    quality: int | None = None
    heartbeat: int | None = None
    age: int | None = None


def block_at(port):
    """Read the block at address 100, whose float has the order CDAB. It is empty if the server does not answer."""
    lines = mbpoll(port, "-r", "100", "-c", "5").stdout.splitlines()
    words = [int(line.split()[1]) for line in lines if line.startswith("[")]
    if not words:
        return Block()
    low_word, high_word, quality, heartbeat, age = words
    (value,) = struct.unpack(">f", struct.pack(">2H", high_word, low_word))
    return Block(value, quality, heartbeat, age)


@pytest.mark.parametrize(
    ("section", "when_bad", "bad_value"), [("modbus_server", "hold", 60), ("write_back", "fallback", 33)]
)
def test_value_quality_heartbeat_and_age(site, device, wire, section, when_bad, bad_value):
    device.start().set_float(0, 10)
    rules = RULES | {"address": 100, "order": "CDAB", "when_bad": when_bad}
    if section == "modbus_server":
        port = free_port()
        site.configure(Y, TAGS, wire.port, free_port(), modbus_server={"port": port, "sensors": {"y": rules}})
    else:
        port = device.port
        site.configure(Y, TAGS, port, free_port(), write_back={"sensors": {"y": rules | {"source": "plc"}}})
    site.start()

    def becomes(tag_value, value, quality):
        def matching_block():
            block = block_at(port)
            return block if (block.value, block.quality) == (value, quality) else None

        device.set_float(0, tag_value)
        return wait_for(matching_block)

    first = becomes(10, value=10, quality=2)
    assert first.age == 0
    becomes(140, value=10, quality=1)  # This is out of range, so it is uncertain, and the last value is held.
    assert becomes(80, value=60, quality=1).heartbeat > first.heartbeat  # This is good, but clamped.
    becomes(float("nan"), value=bad_value, quality=0)
    wait_for(lambda: block_at(port).age >= 1)
    becomes(20, value=20, quality=2)
    if section == "modbus_server":
        assert mbpoll(port, "-r", "100", "7").returncode
    else:
        site.process.terminate()
        site.process.wait()
        last = block_at(port)
        assert (last.value, last.quality) == (33, 0)


@pytest.mark.slow
def test_write_back_to_opcua_nodes_of_their_own_types(site, tmp_path, started):
    server = started(OpcUaServer(tmp_path)).start()
    server.set(a=12.5)
    node_keys = {f"{name}_node": f"ns=1;s={name}" for name in ("value", "quality", "heartbeat", "age")}
    target = RULES | {"source": "ua"} | node_keys
    sources = {"ua": {"protocol": "opcua", "url": server.url, "security": "none"}}
    tags = {"a": {"source": "ua", "node": "ns=1;s=a"}}
    site.configure(Y, tags, free_port(), free_port(), sources=sources, write_back={"sensors": {"y": target}}).start()

    def nodes_when_good():
        nodes = server.set()
        return nodes if nodes["quality"] == 2 else None

    first = wait_for(nodes_when_good)
    assert (first["value"], first["age"]) == (12.5, 0)
    wait_for(lambda: server.set()["heartbeat"] > first["heartbeat"])


def test_by_default_nothing_is_written(site, device, wire, broker, scada):
    site.configure(Y, TAGS, wire.port, broker.port).start()
    device.start().set_float(0, 10)
    scada.next_on("sensors/y", is_good)
    time.sleep(0.5)
    assert {request.function for request in wire.requests} == {3}


LOOPED = Y["y"].with_training(Training(0, 0, 0, 0, True, 1.0, {}, None, 1.0, {}, closed_loop=("a",)))


@pytest.mark.parametrize(
    ("bundle", "changes", "message"),
    [
        (LOOPED, {}, "'a' follows the target"),
        (Y["y"], {"address": 1}, "would overwrite the tag 'a'"),
        (Y["y"], {"fallback": 99}, "in that order"),
        (Y["y"], {"source": "dcs"}, "choose plc"),
    ],
)
def test_an_unsafe_write_back_is_refused(site, bundle, changes, message):
    target = RULES | {"source": "plc", "address": 100} | changes
    site.configure({"y": bundle}, TAGS, free_port(), free_port(), write_back={"sensors": {"y": target}})
    assert message in softsense("run", site.config, status=2).stderr


def test_two_blocks_may_not_overlap(site):
    targets = {name: RULES | {"source": "plc", "address": address} for name, address in (("y", 100), ("z", 104))}
    site.configure({"y": Y["y"], "z": Y["y"]}, TAGS, free_port(), free_port(), write_back={"sensors": targets})
    message = "gateway.toml: write_back.sensors.z: it would overwrite the block of 'y'"
    assert message in softsense("run", site.config, status=2).stderr


@pytest.mark.parametrize("protocol", ["modbus-rtu", "modbus-rtu-over-tcp"])
def test_a_gateway_that_would_broadcast_its_block_writes_nothing_to_the_line(site, started, protocol):
    device = started(QuirkyDevice().start(protocol))
    sources = {"plc": {"protocol": protocol, **device.settings}}
    target = RULES | {"source": "plc", "address": 100, "unit": 0}
    site.configure(Y, TAGS, free_port(), free_port(), sources=sources, write_back={"sensors": {"y": target}})
    assert "every device obeys" in softsense("run", site.config, status=2).stderr
    assert WRITE_REGISTERS not in [request[1] for request in device.requests]


@pytest.mark.slow
def test_a_write_that_an_opcua_server_refuses_is_logged_with_its_node(site, tmp_path, started):
    server = started(OpcUaServer(tmp_path)).start()
    node_keys = {f"{name}_node": f"ns=1;s={name}" for name in ("quality", "heartbeat", "age")}
    target = RULES | {"source": "ua", "value_node": "ns=1;s=locked"} | node_keys
    sources = {"ua": {"protocol": "opcua", "url": server.url, "security": "none"}}
    tags = {"a": {"source": "ua", "node": "ns=1;s=a"}}
    site.configure(Y, tags, free_port(), free_port(), sources=sources, write_back={"sensors": {"y": target}}).start()
    wait_for(
        lambda: "WARNING write_back: y: the server refused to write ns=1;s=locked: BadNotWritable" in site.logged()
    )
