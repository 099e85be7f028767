"""The contract that every sink keeps. One gateway runs them all, and an independent reader looks at each."""

import csv
import re
import socket
import struct
import subprocess
import time
import urllib.request
from contextlib import closing

import pytest

from made_up import linear
from peers.programs import free_port, program, softsense, wait_for
from site_under_test import holding
from softsense.sinks import Context, Message, Payload, metrics
from softsense.sinks.kinds import SINKS
from softsense.sinks.recorder import sink as recorder

RULES = {"min": 0, "max": 100, "fallback": 0, "address": 100}


class Plant:
    """A gateway that gives y = a to every kind of sink."""

    def __init__(self, site, device, broker, scada, dcs):
        self.dcs = dcs
        self.site = site
        self.device = device.start()
        self.scada = scada
        self.ports = {"modbus_server": free_port(), "metrics": free_port(), "write_back": device.port}
        self.ports["web"] = free_port()
        self.ports["opcua_server"] = free_port()
        self.value = 10.25
        site.configure(
            {"y": linear({("a", 0, 1): 1.0}, period=200)},
            {"a": holding(0)},
            device.port,
            broker.port,
            sparkplug={"host": "127.0.0.1", "port": broker.port, "group": "plant"},
            modbus_server={"port": self.ports["modbus_server"], "sensors": {"y": RULES}},
            write_back={"sensors": {"y": RULES | {"source": "plc"}}},
            metrics={"port": self.ports["metrics"]},
            opcua_server={"port": self.ports["opcua_server"], "security": "none"},
            recorder={},
            web={"port": self.ports["web"]},
        )

    def move(self):
        """Give the tag a value that it has not had before."""
        self.value += 1
        self.device.set_float(0, self.value)
        return self.value

    def assert_delivers(self, kinds):
        value = self.move()
        for kind in kinds:
            wait_for(lambda: self.has_got(kind, value))  # noqa: B023

    def has_got(self, kind, value):
        if kind == "mqtt":
            return value in [payload["value"] for payload in self.published()]
        if kind == "sparkplug":  # Protocol Buffers write a double as its eight bytes.
            data = [message.payload for message in list(self.scada.heard) if message.topic.startswith("spBv1.0/")]
            return any(struct.pack("<d", value) in payload for payload in data)
        if kind == "recorder":
            return value in [float(row["value"] or "nan") for row in self.recorded()]
        if kind == "web":
            return f'"value":{value},' in scrape(self.ports[kind], "api/sensors")
        if kind == "opcua_server":
            return self.dcs.value_at(self.ports[kind], "y.value") == value
        if kind == "metrics":
            return f'softsense_estimate{{sensor="y"}} {value}' in scrape(self.ports[kind])
        words = [program("mbpoll"), "-0", "-1", "-B", "-t", "4:float", "-r", "100", "-p", str(self.ports[kind])]
        return f"\t{value}\n" in subprocess.run([*words, "127.0.0.1"], capture_output=True, text=True).stdout

    def published(self):
        return self.scada.on("sensors/y") + self.scada.on("sensors/y/history")

    def recorded(self):
        if softsense("export", "--out", "all.csv", "--sensor", "y", cwd=self.site.folder, status=(0, 2)).returncode:
            return []
        with (self.site.folder / "all.estimates.csv").open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    def problem(self, kind):
        status = self.site.status()
        return status and status["sinks"].get(kind, {}).get("problem")


def scrape(port, path="metrics"):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}", timeout=5) as answer:
            return answer.read().decode()
    except OSError:
        return ""


@pytest.fixture
def plant(site, device, broker, scada, dcs):
    return Plant(site, device, broker, scada, dcs)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SINKS)
def test_a_sink_fails_alone_is_shown_and_comes_back_with_what_it_missed(plant, kind):
    site = plant.site.start_breakable()
    plant.assert_delivers([kind])

    (site.folder / f"raise-{kind}").touch()
    wait_for(lambda: "a planted bug" in (plant.problem(kind) or ""))
    plant.assert_delivers([other for other in SINKS if other != kind])
    missed = plant.value
    assert not plant.has_got(kind, missed)
    assert f"WARNING {kind}: it failed unexpectedly" in site.logged()

    plant.move()
    (site.folder / f"raise-{kind}").unlink()
    plant.assert_delivers([kind])
    wait_for(lambda: not plant.problem(kind))
    wait_for(lambda: f"{kind} is working" in site.logged())
    if SINKS[kind].keeps_history:
        wait_for(lambda: plant.has_got(kind, missed), timeout=40)
    assert not site.status()["sinks"][kind].get("dropped")

    (site.folder / f"dead-{kind}").touch()
    wait_for(lambda: "threads has stopped" in (plant.problem(kind) or ""))
    (site.folder / f"dead-{kind}").unlink()
    plant.assert_delivers([kind])

    site.process.terminate()
    assert site.process.wait(timeout=20) == 0


def test_what_a_failed_sink_had_not_got_at_a_kill_is_counted_after_the_restart(plant):
    site = plant.site
    (site.folder / "raise-recorder").touch()
    site.start_breakable()
    wait_for(lambda: plant.problem("recorder") and site.status()["sinks"]["recorder"]["backlog"] >= 5)
    site.stop()
    missed = len({payload["seq"] for payload in plant.published()})
    (site.folder / "raise-recorder").unlink()
    site.start_breakable()
    dropped = wait_for(lambda: site.status() and site.status()["sinks"].get("recorder", {}).get("dropped"))
    assert dropped == pytest.approx(missed, abs=2)


def test_a_reload_that_changes_nothing_disturbs_no_sink(plant):
    site = plant.site.start()
    plant.assert_delivers(SINKS)
    wait_for(lambda: not any(map(plant.problem, SINKS)))
    with socket.create_connection(("127.0.0.1", plant.ports["modbus_server"])) as controller:
        lines_before = len(site.logged())
        softsense("reload", site.config)
        plant.assert_delivers(SINKS)
        controller.sendall(struct.pack(">3H2B2H", 1, 0, 6, 1, 3, 102, 1))
        assert controller.recv(100)[-2:] == struct.pack(">H", 2)
    assert not re.search("WARNING|connected to", site.logged()[lines_before:])


@pytest.mark.parametrize("kind", ["modbus_server", "opcua_server", "metrics", "web"])
def test_a_taken_port_fails_only_its_sink_until_it_is_free(plant, kind):
    with socket.create_server(("127.0.0.1", plant.ports[kind])):
        site = plant.site.start()
        plant.assert_delivers(["mqtt", "write_back"])
        assert wait_for(lambda: plant.problem(kind)).endswith(f"{plant.ports[kind]}: Address already in use")
        assert f"WARNING {kind}: it cannot listen" in site.logged()
        softsense("reload", site.config)
    plant.assert_delivers([kind])


def test_a_reload_to_a_taken_port_is_refused_and_the_old_port_comes_back(plant):
    site = plant.site.start()
    plant.assert_delivers(["metrics"])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        text = site.config.read_text(encoding="utf-8")
        changed = text.replace(f"port = {plant.ports['metrics']}", f"port = {taken.getsockname()[1]}")
        site.config.write_text(changed, encoding="utf-8")
        assert "cannot listen" in softsense("reload", site.config, status=2).stderr
    plant.assert_delivers(["metrics"])


def test_each_change_of_quality_and_each_failing_write_is_logged(plant):
    site = plant.site.start()
    plant.assert_delivers(["write_back"])
    before = len(site.logged())
    plant.device.set_float(0, 140)
    wait_for(lambda: "WARNING y: now uncertain (out_of_range:a)" in site.logged()[before:])
    plant.device.stop()
    wait_for(lambda: "WARNING y: now bad" in site.logged()[before:])
    wait_for(lambda: "WARNING write_back: y: " in site.logged()[before:])
    plant.device.start()
    plant.assert_delivers(["write_back"])
    wait_for(lambda: "write_back is working" in site.logged()[before:])
    assert re.findall(r" y: now (\w+)", site.logged()[before:])[:2] == ["uncertain", "bad"]
    assert re.findall(r" y: now (\w+)", site.logged())[-1] == "good"


def context_in(folder):
    sensors = {"y": linear({("a", 0, 1): 1.0})}
    unused = dict.fromkeys(("submit", "add_lab_result"))
    return Context(gateway_name="unit1", state_dir=folder, scan=1000, tags=["a"], sensors=sensors, sources={}, **unused)


def good_estimate(valid_for):
    numbers = dict.fromkeys(("value", "low", "high", "raw"), 7.0)
    payload = Payload(time="", valid_until="", seq=0, unit="", quality="good", reasons=(), model="", **numbers)
    return Message("y", payload, created=time.monotonic(), expires=time.monotonic() + valid_for)


@pytest.mark.parametrize(("valid_for", "value", "quality"), [(60, "7.0", "2.0"), (0, "NaN", "0.0")])
def test_a_scrape_shows_no_estimate_that_has_expired(tmp_path, valid_for, value, quality):
    port = free_port()
    with closing(metrics.open_sink(metrics.Settings(port=port), context_in(tmp_path))) as sink:
        sink.publish([good_estimate(valid_for)])
        page = scrape(port)
    assert f'softsense_estimate{{sensor="y"}} {value}' in page
    assert f'softsense_quality{{sensor="y"}} {quality}' in page


def test_a_recorder_that_cannot_write_counts_each_estimate_that_it_drops(tmp_path):
    (tmp_path / "file").touch()
    with closing(recorder.open_sink(recorder.Settings(), context_in(tmp_path / "file"))) as sink:
        for _ in range(recorder.MAX_UNWRITTEN_BATCHES + 2):
            sink.publish([good_estimate(60) for _ in range(3)])
            sink.flush().result()
        assert sink.health().problem
        assert sink.health().dropped == 6
