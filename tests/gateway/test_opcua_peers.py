"""Servers with limits, with less security, with strict writes and with unusual nodes, all played by node-opcua."""

import shutil
import subprocess
from pathlib import Path

import pytest

from peers.programs import program, wait_for
from peers.wire import Wire
from reading import read
from softsense import InputError
from softsense.sources import ControlBlock, WriteFailed, WriteTarget
from softsense.sources.faults import FaultKind

pytestmark = pytest.mark.slow

ONE_NODE = {"a": {"node": "ns=1;s=a"}}
BLOCK = ControlBlock(value=12.5, quality=2, heartbeat=7, age=3, alarm=1)


def target(prefix="", **changes):
    return WriteTarget(**{f"{name}_node": f"ns=1;s={prefix}{name}" for name in BLOCK._fields} | changes)


def plain(server, **rest):
    return {"url": server.url, "security": "none", **rest}


def ours(folder):
    return {"cert_file": str(folder / "opcua-cert.der"), "key_file": str(folder / "opcua-key.pem")}


def test_elements_bits_text_and_codes_for_no_value(opcua, open_source):
    opcua.start().set(word=-32763, b=-999.9, text=" -1.5e2 ")  # The word is 0x8005.
    cases = [
        ("array", {"element": 1, "scale": 2}, 5),
        ("array", {"element": 3}, None),
        ("array", {}, None),
        ("a", {"element": 0}, None),
        ("word", {"bit": 0}, 1),
        ("word", {"bit": 1}, 0),
        ("word", {"bit": 15}, 1),
        ("word", {"bit": 16}, None),
        ("a", {"bit": 0}, None),
        ("word", {"no_value": [-32763], "scale": 0.1}, None),
        ("word", {"no_value": [0x8005]}, None),
        ("word", {"no_value": [-32768, 0.5, 1e9]}, -32763),
        ("b", {"no_value": [-999.9]}, None),
        ("text", {}, -150),
        ("text", {"no_value": [-150]}, None),
        ("empty_value", {}, None),
    ]
    tags = {f"t{i:02}": {"node": f"ns=1;s={node}", **keys} for i, (node, keys, _) in enumerate(cases)}
    assert read(open_source("opcua", plain(opcua), tags)) == [expected for *_, expected in cases]
    text = open_source("opcua", plain(opcua), {"text": {"node": "ns=1;s=text"}})
    for unclear in ("1,500", "1_0", "inf", "1e999", "12 bar", ""):
        opcua.set(text=unclear)
        assert read(text) == [None]


def test_a_good_status_that_is_forced_or_limited_gives_a_value_and_a_doubt(opcua, open_source):
    source = open_source("opcua", plain(opcua.start()), ONE_NODE)
    for status, doubts in {
        "GoodLocalOverride": {"a": "overridden"},
        "GoodClamped": {"a": "at_limit"},
        "Good InfoTypeDataValue LimitLow": {"a": "at_limit"},
        "Good InfoTypeDataValue LimitHigh": {"a": "at_limit"},
        "Good InfoTypeDataValue Overflow": {},
        "Good": {},
    }.items():
        opcua.set(status, a=5)
        assert (read(source), source.doubts()) == ([5], doubts)
    opcua.set("BadSensorFailure InfoTypeDataValue LimitHigh", a=5)
    assert (read(source), source.doubts()) == ([None], {})
    assert "BadSensorFailure" in source.faults()["a"].text


def test_write_back_sends_only_values_fills_empty_nodes_and_names_what_fails(opcua, open_source):
    source = open_source("opcua", plain(opcua.start(valueOnly=True, maxNodes=1, units=["one"])), ONE_NODE)
    for prefix in ("", "empty_"):
        source.write(target(prefix), lambda: BLOCK)
        nodes = opcua.set()
        assert tuple(nodes[prefix + name] for name in BLOCK._fields) == BLOCK
    for name, message in (
        ("locked", "ns=1;s=locked: BadNotWritable"),
        ("absent", "BadNodeIdUnknown"),
        ("text", "not for a number"),
        ("array", "holds an array"),
    ):
        with pytest.raises(WriteFailed, match=message):
            source.write(target(value_node=f"ns=1;s={name}"), lambda: BLOCK)
    with pytest.raises(WriteFailed, match="cannot hold 1e"):
        source.write(target(), lambda: BLOCK._replace(value=1e39))
    assert opcua.set()["sessionsEver"] == 1
    reader = open_source("opcua", plain(opcua), {"load": {"node": "nsu=urn:plant:one;s=Load"}})
    with pytest.raises(WriteFailed, match="the tag 'load'"):
        reader.write(target(value_node="ns=2;s=Load"), lambda: BLOCK)


@pytest.mark.parametrize("hidden", [False, True])
def test_reads_keep_within_a_limit_that_is_stated_or_only_enforced(opcua, open_source, hidden):
    opcua.start(many=350, maxNodes=100, hideLimits=hidden)
    source = open_source("opcua", plain(opcua), {f"t{i:03}": {"node": f"ns=1;i={100_000 + i}"} for i in range(350)})
    for _ in range(3):
        assert read(source) == list(range(350))
    assert opcua.set()["sessionsEver"] == 1


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_link_that_keeps_breaking_leaves_no_sessions(opcua, opcua_folder, started, open_source, encrypted):
    opcua.start().set(a=5)
    wire = started(Wire(opcua.port))
    security = ours(opcua_folder) | {"server_cert_file": opcua.certificate} if encrypted else {"security": "none"}
    source = open_source("opcua", {"url": f"opc.tcp://127.0.0.1:{wire.port}", **security}, ONE_NODE)
    for _ in range(4):
        wire.cut()
        wait_for(lambda: read(source) == [5])
    nodes = opcua.set()
    assert (nodes["sessions"], nodes["sessionsEver"]) == (1, 4)


def test_a_server_that_is_frozen_or_not_running_gives_no_values(opcua, open_source):
    opcua.start().set(a=5)
    source = open_source("opcua", plain(opcua, timeout="500ms"), ONE_NODE)
    wait_for(lambda: read(source) == [5])
    with opcua.frozen():
        assert read(source) == [None]
    wait_for(lambda: read(source) == [5])
    opcua.set(serverState="Suspended")
    assert read(source) == [None]
    assert "Suspended" in source.faults()["a"].text
    opcua.set(serverState="Running")
    wait_for(lambda: read(source) == [5])
    assert opcua.set()["sessions"] == 1


def test_a_server_that_only_signs_is_named_and_used_only_when_asked(opcua, opcua_folder, tmp_path, open_source):
    opcua.start(modes=["Sign"]).set(a=5)
    pem_in_crt = tmp_path / "trusted" / "server.crt"
    pem_in_crt.parent.mkdir()
    link = {"url": opcua.url, **ours(opcua_folder)}
    for settings in (link | {"server_cert_file": opcua.certificate}, plain(opcua)):
        source = open_source("opcua", settings, ONE_NODE)
        assert read(source) == [None]
        assert source.faults()["a"].kind is FaultKind.SECURITY_NOT_OFFERED
        assert 'security = "Basic256Sha256" with mode = "Sign"' in source.faults()["a"].text

    link["mode"] = "Sign"
    source = open_source("opcua", link | {"trusted_dir": str(pem_in_crt.parent)}, ONE_NODE)
    assert read(source) == [None]
    assert "holds no certificate" in source.faults()["a"].text
    shutil.copy(opcua.certificate, pem_in_crt)
    pem_in_crt.with_name("readme.pem").write_text("Put certificates here.")
    wait_for(lambda: read(source) == [5])

    link["key_file"] = shutil.copy(link["key_file"], str(tmp_path / "ours.key"))
    link["server_cert_file"] = str(pem_in_crt)
    assert read(open_source("opcua", link, ONE_NODE)) == [5]
    for changes, message in (
        ({"username": "gateway", "password_env": "PATH"}, "unencrypted"),
        ({"server_cert_file": link["key_file"]}, "holds no certificate"),
        ({"cert_file": str(pem_in_crt)}, "key of another certificate"),
    ):
        with pytest.raises(InputError, match=message):
            open_source("opcua", link | changes, ONE_NODE)


def test_openssl_finds_in_our_certificate_what_the_specification_asks(opcua_folder):
    words = [program("openssl"), "x509", "-inform", "DER", "-noout", "-text", "-nameopt", "RFC2253"]
    der = Path(opcua_folder / "opcua-cert.der").read_bytes()
    text = subprocess.run(words, input=der, capture_output=True, check=True).stdout.decode()
    for expected in (
        "Subject: CN=softsense,O=softsense",
        "CA:FALSE",
        "Digital Signature, Non Repudiation, Key Encipherment, Data Encipherment, Certificate Sign\n",
        "Client Authentication",
        "Authority Key Identifier",
        "URI:urn:",
        "DNS:",
    ):
        assert expected in text
