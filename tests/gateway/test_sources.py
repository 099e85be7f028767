"""The contract that every source keeps, each against an independent peer; then what is particular to each."""

import shutil
import struct
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pymodbus.framer import FramerRTU

from peers.libmodbus import SerialLine
from peers.mosquitto import Subscriber
from peers.node import OpcUaServer
from peers.programs import softsense, wait_for
from peers.wire import Wire
from softsense import InputError
from softsense.errors import import_extra
from softsense.settings.toml import convert
from softsense.sources import PROTOCOLS

NAN = np.nan


@pytest.fixture
def open_source(started):
    def open_source(protocol, settings, tags):
        module = import_extra(PROTOCOLS[protocol], protocol)
        tags = {name: convert({"source": "plc", **tag}, module.Tag) for name, tag in tags.items()}
        source = module.open_source(convert({"protocol": protocol, **settings}, module.Settings), tags)
        started(SimpleNamespace(stop=source.close))
        return source

    return open_source


@pytest.fixture(scope="session")
def opcua_folder(tmp_path_factory):
    """Making the keys is slow, so every test shares them."""
    folder = tmp_path_factory.mktemp("opcua")
    softsense("certificate", "--folder", folder)
    return folder


@pytest.fixture
def opcua(opcua_folder, started):
    return started(OpcUaServer(opcua_folder))


def read(source):
    """Return the values in the order of the tags' names, with None for a failure. Each failure must have a fault."""
    by_tag = {}
    for group, values in source.read():
        by_tag.update(zip(source.groups[group], values, strict=True))
    assert list(source.faults()) == [tag for tag, value in by_tag.items() if np.isnan(value)]
    return [None if np.isnan(by_tag[tag]) else by_tag[tag] for tag in sorted(by_tag)]


def float_at(address, **rest):
    return {"table": "holding", "address": address, "type": "float32", **rest}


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
    peer = {"opcua": opcua_peer, "mqtt": mqtt_peer}.get(protocol, modbus_peer)(protocol, request)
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


def test_units_share_a_serial_bus_and_a_dead_one_costs_only_its_tags(device, tmp_path, started, open_source):
    device.start(line=started(SerialLine(tmp_path)).start().far).set("holding", 5, [40])
    tags = {str(unit): {"table": "holding", "address": 5, "type": "uint16", "unit": unit} for unit in (3, 2, 1)}
    source = open_source("modbus-rtu", {"device": str(tmp_path / "near"), "parity": "none", "timeout": "100ms"}, tags)
    assert [read(source) for _ in range(10)] == [[40, 41, None]] * 10


@pytest.mark.parametrize("lateness", [0.12, 0.2, 0.33])
def test_a_late_serial_reply_is_never_taken_for_the_next_answer(tmp_path, started, open_source, lateness):
    line = started(SerialLine(tmp_path)).start()

    def slow_device():
        """Each register holds its address. The first reply is late, and the rest queue up behind it."""
        with line.far.open("r+b", 0) as port, suppress(OSError, struct.error):
            for delay in (lateness, *[0.01] * 11):
                unit, function, address, count = struct.unpack(">BBHH", port.read(8)[:6])
                time.sleep(delay)
                reply = struct.pack(f">BBB{count}H", unit, function, 2 * count, *range(address, address + count))
                port.write(reply + FramerRTU.compute_CRC(reply).to_bytes(2, "big"))

    threading.Thread(target=slow_device, daemon=True).start()
    tags = {str(address): {"table": "holding", "address": address, "type": "uint16"} for address in (100, 200)}
    source = open_source("modbus-rtu", {"device": str(line.near), "parity": "none", "timeout": "100ms"}, tags)
    readings = []

    def both_are_read():
        readings.append(read(source))
        return readings[-1] == [100, 200]

    wait_for(both_are_read)
    assert all(first in (None, 100) and second in (None, 200) for first, second in readings)


ONE_NODE = {"a": {"node": "ns=1;s=a"}}


def test_opcua_statuses_and_types(opcua, open_source):
    opcua.start().set("BadSensorFailure", a=5)
    opcua.set("UncertainLastUsableValue", b=6)
    source = open_source(
        "opcua",
        {"url": opcua.url, "security": "none", "max_nodes": 3},
        {n: {"node": f"ns=1;s={n}"} for n in ("a", "b", "on", "text")},
    )
    assert read(source) == [None, None, 1, None]
    assert "BadSensorFailure" in source.faults()["a"].text
    source.close()
    assert opcua.set()["sessions"] == 0


@pytest.mark.slow
def test_opcua_encryption_trust_and_logins(opcua, opcua_folder, tmp_path, open_source, monkeypatch):
    opcua.start().set(a=5)
    ours = {
        "url": opcua.url,
        "cert_file": str(opcua_folder / "opcua-cert.der"),
        "key_file": str(opcua_folder / "opcua-key.pem"),
    }
    pinned = {"server_cert_file": opcua.certificate}
    user = {"username": "gateway", "password_env": "WORD"}
    for folder, certificate in (("trusted", opcua.certificate), ("others", ours["cert_file"])):
        (tmp_path / folder).mkdir()
        shutil.copy(certificate, tmp_path / folder)
    monkeypatch.setenv("WORD", "s3cret-word")
    monkeypatch.setenv("WRONG", "guess")
    ways = [
        (pinned, 5),
        (pinned | user | {"security": "Aes256Sha256RsaPss"}, 5),
        (pinned | {"user_cert_file": ours["cert_file"], "user_key_file": ours["key_file"]}, 5),
        ({"trusted_dir": str(tmp_path / "trusted")}, 5),
        ({"trusted_dir": str(tmp_path / "others")}, None),
        ({"server_cert_file": ours["cert_file"]}, None),
        (pinned | user | {"password_env": "WRONG"}, None),
    ]
    assert [read(open_source("opcua", ours | settings, ONE_NODE))[0] for settings, _ in ways] == [
        value for _, value in ways
    ]
    assert Path(ours["key_file"]).stat().st_mode & 0o077 == 0
    for settings, message in (
        (ours, "server_cert_file"),
        ({"url": opcua.url, "security": "none"} | user, "unencrypted"),
    ):
        with pytest.raises(InputError, match=message):
            open_source("opcua", settings, ONE_NODE)


@pytest.mark.slow
def test_opcua_recovers_from_packet_loss_within_its_deadline(opcua, started, open_source):
    opcua.start().set(a=5)
    wire = started(Wire(opcua.port))
    source = open_source(
        "opcua", {"url": f"opc.tcp://127.0.0.1:{wire.port}", "security": "none", "timeout": "500ms"}, ONE_NODE
    )
    wait_for(lambda: read(source) == [5])
    wire.silent = True
    assert [read(source) for _ in range(2)] == [[None]] * 2
    wire.silent = False
    wait_for(lambda: read(source) == [5])
    assert opcua.set()["sessions"] <= 2  # the one whose goodbye was lost times out


def test_mqtt_tags_must_be_new_and_good(broker, scada, open_source):
    scada.publish("old", "1", retain=True)
    tags = {"brief": {"topic": "t", "field": "value", "max_age": "500ms"}, "retained": {"topic": "old"}}
    source = open_source("mqtt", {"host": "127.0.0.1", "port": broker.port, "version": "5"}, tags)

    def publish_and_read(quality):
        scada.publish("t", f'{{"value": 3, "quality": "{quality}"}}')
        return read(source)

    def bad_quality_is_the_fault():
        publish_and_read("bad")
        return "no good" in source.faults()["brief"].text

    wait_for(lambda: publish_and_read("good") == [3, None])
    wait_for(lambda: read(source) == [None, None], timeout=2)
    wait_for(bad_quality_is_the_fault)
