"""The OPC UA source, against node-opcua."""

import shutil
from pathlib import Path

import pytest

from peers.programs import wait_for
from peers.wire import Wire
from reading import read
from softsense import InputError

ONE_NODE = {"a": {"node": "ns=1;s=a"}}


def test_opcua_statuses_and_types(opcua, open_source):
    opcua.start().set("BadSensorFailure", a=5)
    opcua.set("UncertainLastUsableValue", b=6)
    source = open_source(
        "opcua",
        {"url": opcua.url, "security": "none", "max_nodes": 3},
        {n: {"node": f"ns=1;s={n}"} for n in ("a", "b", "on", "text")},
    )
    assert read(source) == [None, None, 1, 12]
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
    assert opcua.set()["sessions"] == 1
