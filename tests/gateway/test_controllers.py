"""The block that a controller gets, read back by mbpoll and node-opcua."""

import struct
import subprocess
import time

import pytest

from made_up import linear
from peers.node import OpcUaServer
from peers.programs import free_port, program, softsense, wait_for
from site_under_test import holding
from softsense.bundle.manifest import Training

Y, TAGS = {"y": linear({("a", 0, 1): 1}, 200)}, {"a": holding(0)}
RULES = {"min": 5, "max": 60, "fallback": 33}


def mbpoll(port, *words):
    return subprocess.run(
        [program("mbpoll"), "-0", "-1", "-p", str(port), "127.0.0.1", *words], capture_output=True, text=True
    )


def block_at(port):
    words = [
        int(line.split()[1])
        for line in mbpoll(port, "-r", "100", "-c", "5").stdout.splitlines()
        if line.startswith("[")
    ]
    return (struct.unpack(">f", struct.pack(">2H", *words[1::-1]))[0], *words[2:]) if words else (None,) * 4


@pytest.mark.parametrize(
    ("section", "when_bad", "bad_value"), [("modbus_server", "hold", 60), ("write_back", "fallback", 33)]
)
def test_value_quality_heartbeat_and_age(site, device, wire, section, when_bad, bad_value):
    device.start().set_float(0, 10)
    rules, port = RULES | {"address": 100, "order": "CDAB", "when_bad": when_bad}, free_port()
    sections = {
        "modbus_server": {"port": port, "sensors": {"y": rules}},
        "write_back": {"sensors": {"y": rules | {"source": "plc"}}},
    }
    site.configure(
        Y, TAGS, wire.port if section == "modbus_server" else device.port, free_port(), **{section: sections[section]}
    ).start()
    port = port if section == "modbus_server" else device.port

    def becomes(a, value, quality):
        device.set_float(0, a)
        return wait_for(lambda: (block := block_at(port))[:2] == (value, quality) and block)

    first = becomes(10, 10, 2)
    assert first[3] == 0
    becomes(140, 10, 1)  # out of range, so uncertain, so held
    assert becomes(80, 60, 1)[2] > first[2]  # good, but clamped
    becomes(float("nan"), bad_value, 0)
    wait_for(lambda: block_at(port)[3] >= 1)
    becomes(20, 20, 2)
    if section == "modbus_server":
        assert mbpoll(port, "-r", "100", "7").returncode
    else:
        site.process.terminate()
        site.process.wait()
        assert block_at(port)[:2] == (33, 0)


def test_write_back_to_opcua_nodes_of_their_own_types(site, tmp_path, started):
    server = started(OpcUaServer(tmp_path)).start()
    server.set(a=12.5)
    target = (
        RULES
        | {"source": "ua"}
        | {f"{name}_node": f"ns=1;s={name}" for name in ("value", "quality", "heartbeat", "age")}
    )
    sources, tags = (
        {"ua": {"protocol": "opcua", "url": server.url, "security": "none"}},
        {"a": {"source": "ua", "node": "ns=1;s=a"}},
    )
    site.configure(Y, tags, free_port(), free_port(), sources=sources, write_back={"sensors": {"y": target}}).start()
    first = wait_for(lambda: (nodes := server.set())["quality"] == 2 and nodes)
    assert (first["value"], first["age"]) == (12.5, 0)
    wait_for(lambda: server.set()["heartbeat"] > first["heartbeat"])


def test_by_default_nothing_is_written(site, device, wire, broker, scada):
    site.configure(Y, TAGS, wire.port, broker.port).start()
    device.start().set_float(0, 10)
    scada.next_on("sensors/y", lambda payload: payload["quality"] == "good")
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
    assert "would overwrite the block of 'y'" in softsense("run", site.config, status=2).stderr
