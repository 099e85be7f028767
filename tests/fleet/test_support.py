"""Secrets of every kind are planted, and none may be in the support file."""

import base64
import json
import os
import zipfile
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from made_up import linear
from peers.certificates import issue
from peers.programs import softsense, wait_for
from site_under_test import holding
from softsense.support.scrubber import Scrubber

# Each secret holds "zq", which nothing else in the file does.
FILE_PASSWORD = 'zq fïle "zq/1'
LOGGED = f"""\
the broker refused {FILE_PASSWORD} and {json.dumps(FILE_PASSWORD)}
and {FILE_PASSWORD.encode()} and {quote(FILE_PASSWORD, "")}
a login with zqvariable2 as zquser3, and the stray zqambient4
dialling mqtts://someone:zq@url5@broker.example:8883/ and https://broker.example/x?sig=zqquery6 and me:zqbare7@host
Environment=OTHER_PASSWORD=zq service zq8
{{"api_key": "zqjson9"}}
Authorization: Basic zqheader10
sent eyJhbGciOiJIUzI1NiJ9.zqpayload.zqsignature
-----BEGIN PRIVATE KEY-----
zqforeignkey11
-----END PRIVATE KEY-----
WARNING plc: this line must survive
"""
MISTAKES = {
    "password": '[sparkplug]\nhost = "h"\npassword = "zqinline"\npin = 90817263',
    "as its file": '[sparkplug]\nhost = "h"\npassword_file = "zqmistaken"\npassword_env = "zqmistaken2"',
    "unknown key": '[cloud]\nsas = "zqunknown"\nlist = [{ a = ["zqnested"] }]',
    "table": '[credentials]\nname = "zqtable"',
    "url": '[sources.dcs]\nprotocol = "opcua"\nurl = "opc.tcp://me:zq/ \\"zq@dcs:4840/zqpath1?t=zqquery1"',
    "host": '[sparkplug]\ngroup = "g"\nhost = "zqtokenalone@broker"',
    "long": f'[sparkplug]\ngroup = "g"\nhost = "broker;{"zq-long-" * 40}"',
    "not toml": 'password = zqunquoted\npassword_file = "zqunclosed\nkey = """\nzqcontinued\n"""',
}


@pytest.fixture
def planted(site, device, broker, monkeypatch):
    folder = site.folder
    issue(folder, "client")
    (folder / "mqtt.password").write_text(FILE_PASSWORD + "\n", encoding="utf-8")
    login = {"username": "zquser3", "allow_unencrypted_password": True}
    bus = {"protocol": "mqtt", "host": "127.0.0.1", "port": broker.port, **login}
    sources = {
        "bus": bus | {"password_env": "BUS_LOGIN"},
        "tls": bus | {"cert_file": "client.pem", "key_file": "client.key"},
    }
    mqtt = login | {"password_file": "mqtt.password"}
    bundles = {"y": linear({("a", 0, 1): 1.0}, period=200)}
    recorder = {"every": "200ms"}
    site.configure(bundles, {"a": holding(0)}, device.port, broker.port, mqtt=mqtt, sources=sources, recorder=recorder)
    site.config.write_text("# the password was zqcomment\n" + site.config.read_text() + "# zqcomment\n")
    key_line = (folder / "client.key").read_text().splitlines()[-2]
    encoded = base64.b64encode(FILE_PASSWORD.encode()).decode()
    (folder / "old.log").write_text(f"{key_line} {encoded}\n{LOGGED}", encoding="utf-8")
    (folder / "journalctl").write_text(f"#!/bin/sh\ncat '{folder}/old.log'\n")
    (folder / "journalctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("BUS_LOGIN", "zqvariable2")
    monkeypatch.setenv("CLOUD_TOKEN", "zqambient4")
    monkeypatch.setenv("HARMLESS_NAME", "zqunnamed")
    return ["zq", "90817263", key_line, encoded[:12]]


def support(site, secrets):
    printed = softsense("support", "--log", "old.log", "--log", "gateway.log", cwd=site.folder).stdout
    with zipfile.ZipFile(site.folder / "softsense-support.zip") as archive:
        entries = {name: archive.read(name).decode() for name in archive.namelist()}
    lines = "\n".join([printed, *entries, *entries.values()]).splitlines()
    assert [line for line in lines if any(secret in line for secret in secrets)] == []
    assert "this line must survive" in entries["log-1.txt"]
    assert "this line must survive" in entries["journal.txt"]
    return {name: json.loads(text) if name.endswith(".json") else text for name, text in entries.items()}


@pytest.mark.slow
def test_the_file_has_every_part_and_no_secret_while_running_broken_and_stopped(site, device, broker, planted):
    device.start().set_float(0, 10.25)
    broker.start()
    site.start()
    wait_for(lambda: site.status() and site.status()["estimates"]["y"])
    wait_for(lambda: site.status()["estimates"]["y"]["seq"] > 3)
    control_key = (site.folder / "state/control.key").read_text().split()[1]
    (site.folder / "old.log").write_bytes(control_key.encode() + b"\n" + (site.folder / "old.log").read_bytes())
    entries = support(site, [*planted, control_key])
    assert entries["config.json"]["mqtt"]["password_file"] == "mqtt.password"
    assert entries["config.json"]["tags"]["a"] == holding(0)
    assert entries["status.json"]["tags"] == {"a": 10.25}
    assert entries["models.json"]["y"]["id"] == entries["status.json"]["sensors"]["y"]["model"]
    assert "numpy" in entries["versions.json"]["libraries"]

    site.config.write_text(site.config.read_text() + "[broken")
    assert support(site, planted)["status.json"]["tags"] == {"a": 10.25}
    site.stop()
    entries = support(site, planted)
    assert "no gateway is running" in entries["softsense-support.txt"]
    assert "not valid TOML" in entries["softsense-support.txt"]
    assert 10.25 in [value for batch in entries["recent.json"] for value in batch["tags"]["a"]]
    assert 10.25 in [row["value"] for batch in entries["recent.json"] for row in batch["estimates"]]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_secret_in_the_wrong_place_is_left_out_of_the_config_and_of_the_error_about_it(site, planted, mistake):
    site.config.write_text(site.config.read_text() + MISTAKES[mistake])
    site.log.write_text(softsense("run", site.config, status=2).stderr)
    assert mistake != "url" or "zq/" not in site.logged()
    entries = support(site, planted)
    assert "modbus-tcp" in json.dumps(entries["config.json"])
    assert "gateway.toml" in entries["log-2.txt"]


def test_it_replaces_no_other_file(site, planted):
    assert "would be lost" in softsense("support", "--out", "y.model", cwd=site.folder, status=2).stderr


@given(st.text(max_size=40), st.text(max_size=40), st.sampled_from([str, repr, json.dumps]))
def test_a_known_secret_is_hidden_however_a_message_spells_it(start, end, spell):
    secret = f"{start}zqzqzq{end}"
    assert "zq" not in Scrubber([secret]).text(f"it said {spell(secret)} at noon")
