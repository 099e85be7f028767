"""The command line, as a user meets it."""

import json
import subprocess
import sys
import tomllib
import urllib.request
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd
import pytest

from made_up import linear, planted, table, wander
from peers.libmodbus import SerialLine
from peers.programs import free_port, is_listening, program, softsense, wait_for
from softsense_train.simulator.serving import config_lines


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    planted(rows=1000).save(folder / "history.csv")
    softsense("train", "history.csv", "--target", "y", "--out", "y.model", "--exclude", "idle[01]", cwd=folder)
    return folder


def test_show_gives_the_inputs_with_their_dead_times(folder):
    shown = json.loads(softsense("show", "y.model", "--json", cwd=folder).stdout)
    assert {entry["tag"]: entry["delay_s"] for entry in shown["inputs"]} == {"a": 30, "b": 110, "c": 240}
    assert list(shown["training"]["scores"]) == ["model", "pls", "mean", "recent level"]
    assert "110s" in softsense("show", "y.model", cwd=folder).stdout


def test_the_saved_recipe_reproduces_the_model_byte_for_byte(folder):
    softsense("train", "history.csv", "--recipe", "y.recipe.toml", "--out", "again.model", cwd=folder)
    assert (folder / "again.model").read_bytes() == (folder / "y.model").read_bytes()


def test_predict_keeps_the_stamps_needs_no_target_and_follows_the_lab(folder):
    history = planted(seed=1, rows=400)
    history = replace(history, times=history.times + 3_500)
    replace(history, tags=history.tags[:-1], values=history.values[:, :-1]).save(folder / "inputs.csv")
    stamps = pd.to_datetime(history.times, unit="ms", utc=True)
    truth = history.values[:, -1] + 1
    pd.DataFrame({"time": stamps, "value": truth})[::10].to_csv(folder / "lab.csv", index=False)
    softsense("predict", "y.model", "inputs.csv", "--out", "out.csv", "--reference", "lab.csv", cwd=folder)
    estimates = pd.read_csv(folder / "out.csv", parse_dates=["time"])
    assert list(estimates) == ["time", "value", "low", "high", "quality", "reasons", "raw", "model"]
    assert estimates.time.tolist() == stamps.tolist()
    assert (truth - estimates.raw)[200:].mean() == pytest.approx(1, abs=0.1)
    assert (truth - estimates.value)[200:].mean() == pytest.approx(0, abs=0.1)


@pytest.mark.slow
def test_a_model_without_skill_is_written_but_exits_1(tmp_path):
    rng = np.random.default_rng(0)
    table({"a": wander(rng, 800), "y": rng.normal(size=800)}).save(tmp_path / "noise.csv")
    shown = softsense("train", "noise.csv", "--target", "y", "--out", "y.model", cwd=tmp_path, status=1).stdout
    assert "no skill" in shown
    assert "Skill needs 5% less" in shown
    assert (tmp_path / "y.model").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train history.csv --target y --out history.csv", "would be lost"),
        ("train history.csv --target y --out no/y.model", "no folder"),
        ("train absent.csv --target y --out z.model", "absent.csv cannot be read"),
        ("train y.model --target y --out z.model", "y.model"),
        ("predict history.csv history.csv --out z.csv", "not a softsense model"),
        ("run history.csv", "not valid TOML"),
        ("simulate kiln --out z.csv", "choose scrubber, boiler or scr"),
    ],
)
def test_bad_input_exits_2_with_its_cause(folder, line, message):
    assert message in softsense(*line.split(), cwd=folder, status=2).stderr


def test_simulate_writes_history_and_serves_it_to_another_modbus_client(tmp_path):
    mbpoll = program("mbpoll")
    port = free_port()
    softsense("simulate", "boiler", "--duration", "1h", "--out", "boiler.csv", cwd=tmp_path)
    history = pd.read_csv(tmp_path / "boiler.csv")
    assert len(history) == 360
    command = [sys.executable, "-m", "softsense", "simulate", "boiler.csv", "--serve", "--port", str(port)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            wait_for(lambda: is_listening(port))
            words = [mbpoll, "-0", "-1", "-B", "-r", "0", "-c", "10", "-t", "4:float", "-p", str(port), "127.0.0.1"]
            lines = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()
        finally:
            server.terminate()
        assert list(tomllib.loads(server.stdout.read())["tags"]) == list(history)[1:]
    assert server.returncode == 0
    served = [float(line.split()[1]) for line in lines if line.startswith("[")]
    assert np.isclose(history.iloc[:3, 1:], served, rtol=1e-5).all(axis=1).any()


@pytest.mark.slow
def test_the_demo_shows_good_estimates_near_the_truth_and_a_pre_alarm_and_ends():
    output = softsense("demo", "--duration", "22s").stdout
    good = [line.split() for line in output.splitlines() if line.endswith("  good")]
    assert len(good) >= 2
    assert all(abs(float(words[1]) - float(words[-2])) < 4 for words in good)
    assert output.index("Pre-alarm") < output.index("The analyser passes the limit only now")
    assert "softsense train" in output


@pytest.mark.slow
def test_the_demo_keeps_its_page_running_until_it_is_stopped():
    words = [sys.executable, "-m", "softsense", "demo", "--duration", "1s", "--keep-running"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as demo:
        try:
            invitation = next(line for line in demo.stdout if "Ctrl-C" in line)
            (url,) = (word for word in invitation.split() if word.startswith("http://127.0.0.1:"))
            with urllib.request.urlopen(f"{url}api/sensors", timeout=20) as answer:
                assert b'"gateway":"demo"' in answer.read()
        finally:
            demo.terminate()
    assert demo.returncode == 0
    with pytest.raises(OSError, match="refused"):
        urllib.request.urlopen(url, timeout=20)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["opcua", "modbus-rtu"])
def test_the_gateway_reads_what_simulate_serves_and_sees_its_faults(tmp_path, site, broker, scada, started, protocol):
    line = started(SerialLine(tmp_path)).start()
    words = ["--device", line.far] if protocol == "modbus-rtu" else ["--port", str(free_port())]
    words += ["--protocol", protocol, "--fault", "busy", "--fault", "nan"]
    words += ["--fault-every", "3s", "--fault-for", "1500ms"]
    command = [sys.executable, "-m", "softsense", "simulate", "boiler", "--serve", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            printed = "".join(takewhile(lambda line: not line.startswith("nox"), server.stdout))
            served = tomllib.loads(printed.replace("/dev/ttyUSB0", str(line.near)))
            site.configure(
                {"y": linear({("load", 0, 1): 1}, 200, high=700)},
                served["tags"],
                1,
                broker.port,
                sources=served["sources"],
            )
            site.start()
            for _ in range(2):
                assert 300 < scada.next_on("sensors/y", lambda payload: payload["quality"] == "good")["value"] < 700
                scada.next_on("sensors/y", lambda payload: payload["reasons"] == ["missing:load"])
        finally:
            server.terminate()


@pytest.mark.parametrize(("protocol", "plc"), [("modbus-tcp", "127.0.0.1:1"), ("opcua", "opc.tcp://127.0.0.1:1")])
def test_the_simulator_lists_its_tags_for_init_and_the_recorder_suits_the_model(tmp_path, protocol, plc):
    table({"x": np.arange(50), "a": np.arange(50) % 7}, 1000).save(tmp_path / "h.csv")
    linear({("a", 0, 1): 1}, 4000).save(tmp_path / "y.model")
    for _ in range(2):  # It may replace its own list.
        softsense("simulate", "h.csv", "--io-list", "list.csv", "--protocol", protocol, cwd=tmp_path)
    softsense("init", "y.model", "--io-list", "list.csv", "--plc", plc, "--broker", "none", cwd=tmp_path)
    config = tomllib.loads((tmp_path / "gateway.toml").read_text(encoding="utf-8"))
    assert config["tags"]["a"] == tomllib.loads(config_lines(["x", "a"], ("", 1), protocol))["tags"]["a"]
    assert (config["recorder"], "mqtt" in config) == ({"every": "2s"}, False)
