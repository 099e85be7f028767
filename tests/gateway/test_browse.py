"""`softsense browse`, and the node ids that `init` takes from it, against node-opcua."""

import hashlib
import json
import shutil
import ssl
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from made_up import linear
from peers.programs import free_port
from softsense import InputError
from softsense.cli import softsense
from softsense.sources.opcua import walk
from softsense.sources.opcua.browsing import find_nodes


def run(*words, status=0, typed=None):
    result = CliRunner().invoke(softsense, list(map(str, words)), input=typed, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def init(folder, url, tags):
    linear({(tag, 0, 1): 1 for tag in tags}).save(folder / "y.model")
    output = run("init", folder / "y.model", "--plc", url, "--out", folder / "gateway.toml").output
    written = tomllib.loads((folder / "gateway.toml").read_text())["tags"]
    return {tag: written[tag]["node"] for tag in tags}, output


@pytest.mark.slow
def test_every_node_is_found_within_the_limits_of_the_server(opcua, tmp_path, monkeypatch):
    opcua.start(units=["one", "two;2%"], many=1_200, maxNodes=30, hideLimits=True)
    found = json.loads(run("browse", opcua.url, "--folder", tmp_path, "--json").stdout)
    assert found["complete"]
    assert sum(node["path"][0] == "many" for node in found["nodes"]) == 1_200
    assert ("Basic256Sha256", "SignAndEncrypt") in [(entry["security"], entry["mode"]) for entry in found["endpoints"]]

    text = run("browse", opcua.url, "--folder", tmp_path, "--find", "LOA", "--find", "odd").output
    assert "nsu=urn:plant:one;s=Load" in text
    assert "\\x1b[2Jodd" in text
    assert "Found 3, with security none." in text
    below = run("browse", opcua.url, "--folder", tmp_path, "--under", "nsu=urn:plant:two%3B2%25;i=1000").output
    assert "nsu=urn:plant:two%3B2%25;s=Load" in below
    assert "Found 6," in below  # The load and the five nodes of a block.

    login = ("--username", "gateway", "--password-file", tmp_path / "password")
    assert "only over an encrypted link" in run("browse", opcua.url, "--folder", tmp_path, *login, status=1).output

    nodes, output = init(tmp_path, opcua.url, ["ONE.load", "Load", "nothing"])
    assert nodes == {"ONE.load": "nsu=urn:plant:one;s=Load", "Load": "FILL IN", "nothing": "FILL IN"}
    assert "2 nodes called 'Load'" in output
    assert "no node called 'nothing'" in output

    monkeypatch.setattr(walk, "MAX_NODES", 100)
    with pytest.raises(InputError, match="not searched in full"):
        find_nodes(opcua.url, ["a"], tmp_path)
    assert opcua.set()["sessions"] == 0


@pytest.mark.slow
def test_a_certificate_is_pinned_only_once_its_fingerprint_is_confirmed(opcua, opcua_folder, tmp_path):
    opcua.start(modes=["SignAndEncrypt"])
    der = ssl.PEM_cert_to_DER_cert(Path(opcua.certificate).read_text())
    pinned = tmp_path / "server.der"
    browse = ("browse", opcua.url, "--folder", tmp_path)
    for name in ("opcua-cert.der", "opcua-key.pem"):
        shutil.copy(opcua_folder / name, tmp_path)

    output = run(*browse, status=1).output
    assert hashlib.sha256(der).hexdigest() in output
    assert "--pin" in output
    run(*browse, "--pin", typed="n\n", status=1)
    run(*browse, "--fingerprint", "00" * 20, status=2)
    assert not pinned.exists()

    found = json.loads(run(*browse, "--json", "--fingerprint", hashlib.sha1(der).digest().hex(":").upper()).stdout)
    assert pinned.read_bytes() == der
    assert found["security"] == "Basic256Sha256 SignAndEncrypt"
    assert len(find_nodes(opcua.url, ["word"], tmp_path)["word"]) == 1

    shutil.copy(tmp_path / "opcua-cert.der", pinned)
    assert "is not the one in" in run(*browse, status=1).output
    assert "move it away" in run(*browse, "--pin", typed="y\n", status=2).output


def test_a_server_that_is_down_is_named_and_does_not_stop_init(tmp_path):
    url = f"opc.tcp://127.0.0.1:{free_port()}"
    assert "the server is running" in run("browse", url, status=2).output
    nodes, output = init(tmp_path, url, ["load"])
    assert nodes == {"load": "FILL IN"}
    assert "No node ids were filled in" in output
