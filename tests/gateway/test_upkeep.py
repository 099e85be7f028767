"""Lab results, new models, reloads and the recorder, on the real gateway between libmodbus and Mosquitto."""

import json
import random
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from made_up import START, linear
from peers.programs import softsense, wait_for
from site_under_test import holding, is_good, stamp
from softsense.gateway.clock.scan_clock import Scan, monotonic_ms
from softsense.gateway.sensors.running_sensor import RunningSensor
from softsense.sinks.recorder import file as recording
from softsense.times import DAY
from softsense_train import read

PERIOD = 100
OLD = linear({("a", 2, 1): 1}, PERIOD)
NEW = linear({("a", 6, 1): 1, ("b", 0, 3): 2}, PERIOD)  # a longer look-back, and another tag
TAGS = {"a": holding(0), "b": holding(2)}
RULES = {"address": 0, "min": 0, "max": 99, "fallback": 1}


@pytest.fixture
def run(site, device, broker, scada):
    """Give a function that writes the config and starts the gateway. It gives a way to run commands at that site."""
    device.start().set_float(0, 10)
    device.set_float(2, 20)

    def configure(tags=TAGS, *, start=True, **settings):
        site.configure({"y": OLD}, tags, device.port, broker.port, f"{PERIOD}ms", **settings)
        NEW.save(site.folder / "new.model")
        if start:
            site.start()
            wait_for(lambda: sum(map(is_good, scada.on("sensors/y"))) > 8)
        return lambda *words, **rest: softsense(*words, cwd=site.folder, **rest)

    return configure


def assert_unbroken(scada):
    """Assert that no period and no number is missing, and give the estimates in their order."""
    heard = scada.on("sensors/y") + scada.on("sensors/y/history")
    heard = sorted({payload["seq"]: payload for payload in heard}.values(), key=lambda payload: payload["seq"])
    assert set(np.diff([stamp(payload["time"]) for payload in heard])) == {PERIOD}
    assert set(np.diff([payload["seq"] for payload in heard])) == {1}
    return heard


def test_a_swap_and_a_rollback_miss_no_period_and_keep_history_and_each_models_correction(run, scada):
    command = run()
    command("lab", "add", "gateway.toml", "y", "11", "--time", scada.on("sensors/y")[-1]["time"])
    corrected = scada.next_on("sensors/y", lambda payload: payload["value"] > 10)["value"]
    assert NEW.id in command("deploy", "gateway.toml", "y", "new.model").stdout
    assert scada.next_on("sensors/y", lambda payload: payload["model"] == NEW.id)["value"] == 50
    command("deploy", "gateway.toml", "y", "--rollback")
    assert scada.next_on("sensors/y", lambda payload: payload["model"] == OLD.id)["value"] == pytest.approx(corrected)
    before_swap = scada.on("sensors/y")[5]["time"]
    assert "raw estimate of 10" in command("lab", "add", "gateway.toml", "y", "9", "--time", before_swap).stdout
    heard = assert_unbroken(scada)
    assert not any("warming_up" in payload["reasons"] for payload in heard[8:])


@pytest.mark.slow
def test_a_bad_model_is_refused_and_the_old_one_runs_on_even_after_a_restart(run, site, scada):
    command = run()
    place = site.folder / "y.model"
    linear({("c", 0, 1): 1}, PERIOD).save(site.folder / "unwired.model")
    linear({("a", 0, 1): 1}, PERIOD, horizon=PERIOD).save(site.folder / "forecast.model")
    (site.folder / "cut.model").write_bytes((site.folder / "new.model").read_bytes()[:-30])
    for name, cause in {"unwired": "needs 'c'", "forecast": "another target", "cut": "cut short"}.items():
        assert cause in command("deploy", "gateway.toml", "y", f"{name}.model", status=2).stderr
        place.write_bytes((site.folder / f"{name}.model").read_bytes())  # as by a hurried `cp`
        scada.next_on("status", lambda status: cause in status["sensors"]["y"].get("problem", ""))  # noqa: B023
        if name == "forecast":  # A right one can be deployed over it, and what had been running is what is kept.
            command("deploy", "gateway.toml", "y", "new.model")
            assert OLD.id in command("deploy", "gateway.toml", "y", "--rollback").stdout
        OLD.save(place)
    assert {payload["model"] for payload in assert_unbroken(scada)} == {OLD.id, NEW.id}
    site.stop()
    place.write_bytes(b"")
    site.start()
    scada.next_on("status", lambda status: f"{OLD.id} runs instead" in str(status))
    assert scada.next_on("sensors/y", is_good)["value"] == 10


@pytest.mark.slow
def test_a_kill_at_any_moment_of_a_swap_leaves_a_working_sensor(run, site, scada):
    run()
    rng = random.Random(0)
    for bundle, value in [(NEW, 50), (OLD, 10)] * 3:
        bundle.save(site.folder / "next.model")
        place = site.folder / "y.model"
        before = place.stat().st_ino
        words = [sys.executable, "-m", "softsense", "deploy", site.config, "y", site.folder / "next.model"]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as deploy:
            while place.stat().st_ino == before and deploy.poll() is None:
                time.sleep(0.0005)
            time.sleep(rng.uniform(0, 0.015))
            deploy.kill()
            site.stop()
        seen = len(scada.on("sensors/y"))
        site.start()
        first = wait_for(lambda: next(filter(is_good, scada.on("sensors/y")[seen + 1 :]), None))  # noqa: B023
        assert (first["model"], first["value"]) == (bundle.id, value)


@pytest.mark.slow
def test_a_reload_changes_only_what_has_changed_or_else_nothing(run, site, device, scada):
    command = run()
    offline = len([status for status in scada.on("status") if not status["online"]])
    command("reload")
    (site.folder / "draft.toml").write_bytes(site.config.read_bytes())
    assert "gateway.toml" in command("reload", "draft.toml", status=2).stderr
    run(start=False, sensor={"inputs": {"a": {"low": 0, "high": 7}}})
    site.process.send_signal(signal.SIGHUP)
    scada.next_on("sensors/y", lambda payload: payload["reasons"] == ["out_of_range:a"])
    assert site.log.read_text().count("plc reads") == site.log.read_text().count("connected to the broker") == 1
    assert len([status for status in scada.on("status") if not status["online"]]) == offline

    run(start=False, mqtt={"heartbeat": "5s"}, modbus_server={"port": device.port, "sensors": {"y": RULES}})
    assert "modbus_server" in command("reload", status=2).stderr  # its port is taken
    assert scada.next_on("sensors/y")["reasons"] == ["out_of_range:a"]
    run({"a": holding(2), "b": holding(0)}, start=False, mqtt={"heartbeat": "5s"})
    command("reload")
    assert scada.next_on("sensors/y", is_good)["value"] == 20
    wait_for(lambda: scada.on("status")[-1].get("sinks", {}).get("mqtt", {}).get("backlog") == 0)
    assert {payload["value"] for payload in assert_unbroken(scada) if is_good(payload)} == {10, 20}


def test_a_reload_adds_a_shadow_and_the_status_keeps_its_documented_order(run, scada):
    command = run()
    run(start=False, sensor={"shadow": "new.model"})
    command("reload")
    published = wait_for(lambda: [status for status in scada.on("status") if NEW.id in str(status)])[0]
    gateway_keys = ["time", "overruns", "clock_steps", "sources", "sensors", "sinks"]
    assert list(published) == ["online", "version", *gateway_keys, "claim"]
    assert list(json.loads(command("status", "--json").stdout)) == [*gateway_keys, "estimates", "tags"]
    health_keys = ["model", "quality", "reasons", "unwatched", "lab_results"]
    sensor = published["sensors"]["y"]
    assert list(sensor) == [*health_keys, "bias", "last_reference", "model_age_days", "self_test", "shadow"]
    assert list(sensor["shadow"]) == [*health_keys, "value", "rms_difference", "references", "rmse", "live_rmse"]
    assert list(published["sources"]["plc"]) == ["ok", "problems"]
    assert list(published["sinks"]["mqtt"]) == ["connected", "backlog", "dropped"]


@pytest.mark.slow
def test_a_reload_neither_thaws_a_frozen_tag_nor_forgets_history_for_a_new_timeout(run, scada):
    frozen = {"inputs": {"a": {"frozen_after": "2s"}}}
    command = run(sensor=frozen)
    scada.next_on("sensors/y", lambda payload: payload["quality"] == "bad")
    seen = len(scada.on("sensors/y"))
    run(start=False, sensor=frozen | {"correction": {"max_step": 1}}, source={"timeout": "2s"})
    command("reload")
    scada.next_on("sensors/y")
    scada.next_on("sensors/y")
    assert {tuple(payload["reasons"]) for payload in scada.on("sensors/y")[seen:]} == {("frozen:a",)}


@pytest.mark.slow
def test_lab_results_over_mqtt_are_answered_scored_for_a_shadow_and_survive_a_kill(run, site, scada):
    command = run(mqtt={"accept_lab": ["y"]}, sensor={"shadow": "new.model"})

    def send(**result):
        seen = len(scada.on("lab/y/answer"))
        scada.publish("softsense/unit1/lab/y", json.dumps(result))
        return wait_for(lambda: scada.on("lab/y/answer")[seen:])[0]

    when = scada.next_on("sensors/y")["time"]
    for result, cause in [
        ({"time": when, "value": "11,5"}, "Expected `float"),
        ({"time": when[:-1], "value": 11}, "offset"),
        ({"time": when, "value": 11, "unit": "ppm"}, "unit"),
        ({"time": "2999" + when[4:], "value": 11}, "ahead"),
        ({"time": "2001" + when[4:], "value": 11}, "no usable estimate"),
        ({"time": when, "retract": True}, "holds no result"),
    ]:
        answer = send(**result)
        assert answer["taken"] is False
        assert cause in answer["message"]
    assert send(time=when, value=11, unit="mg/m3", sample="A17")["taken"]
    corrected = scada.next_on("sensors/y", lambda payload: payload["value"] > 10)
    assert corrected["raw"] == 10
    assert corrected["value"] < 11
    status = json.loads(command("status", "--json").stdout)["sensors"]["y"]
    assert status["last_reference"] == {"time": when, "value": 11}
    assert status["bias"] == pytest.approx(corrected["value"] - 10)
    assert [status["shadow"][key] for key in ("value", "references", "rmse", "live_rmse")] == [50, 1, 39, 1]
    assert NEW.id in command("status").stdout
    assert "lab result 11" in site.log.read_text()

    site.stop()
    site.start()
    scada.next_on("status", lambda status: status["online"])
    assert scada.next_on("sensors/y", is_good)["value"] == pytest.approx(corrected["value"])
    command("lab", "retract", "gateway.toml", "y", "--time", when)
    scada.next_on("sensors/y", lambda payload: payload["value"] == 10)


def test_by_default_no_lab_result_is_taken_from_the_broker(run, scada):
    run()
    scada.publish("softsense/unit1/lab/y", json.dumps({"time": scada.next_on("sensors/y")["time"], "value": 11}))
    assert {scada.next_on("sensors/y")["value"] for _ in range(5)} == {10}


def test_only_a_model_signed_by_a_trusted_key_runs(run, site, scada):
    command = run(start=False, gateway={"name": "unit1", "scan": "100ms", "trusted_keys": ["plant.key.pub"]})
    command("sign", "new.model", "--key", "plant.key", "--new-key")
    assert "not signed" in command("run", "gateway.toml", status=2).stderr
    command("sign", "y.model", "--key", "other.key", "--new-key")
    assert "no trusted key" in command("run", "gateway.toml", status=2).stderr
    assert (site.folder / "plant.key").stat().st_mode & 0o077 == 0
    command("deploy", "gateway.toml", "y", "new.model")
    site.start()
    assert scada.next_on("sensors/y", is_good)["model"] == NEW.id


@pytest.mark.slow
def test_predict_makes_of_an_export_what_the_gateway_made_of_the_plant(run, site, device, scada):
    sensor = {"analyser": {"tag": "=b"}, "correction": {"max_step": 0.5}}
    device.set_float(2, 10.8)  # An analyser that reads far from the estimate would keep it from being good.
    command = run({"a": holding(0), "=b": holding(2)}, sensor=sensor, recorder={"every": "100ms"})
    for value in (11, 11.5, 10.5, 11.2):
        device.set_float(2, value)
        scada.next_on("sensors/y")
        scada.next_on("sensors/y")
    command("lab", "add", "gateway.toml", "y", "10.4", "--time", scada.on("sensors/y")[5]["time"])
    scada.next_on("sensors/y")
    command("export", "--out", "plant.csv", "--sensor", "y")
    assert read(site.folder / "plant.csv").tags == ("a", "=b")
    words = ["plant.csv", "--reference", "plant.lab.csv", "--config", "gateway.toml", "--out", "again.csv"]
    command("predict", "y.model", *words)
    live = pd.read_csv(site.folder / "plant.estimates.csv")
    again = pd.read_csv(site.folder / "again.csv")
    assert live.value.nunique() > 4
    pd.testing.assert_frame_equal(live, again, atol=1e-9)


def test_a_site_with_no_model_and_no_broker_can_record(site, device):
    device.start().set_float(0, 10)
    source = f'[sources.plc]\nprotocol = "modbus-tcp"\nhost = "127.0.0.1"\nport = {device.port}\n'
    tags = '[tags]\n"负荷" = { source = "plc", table = "holding", address = 0, type = "float32" }\n'
    site.config.write_text(f'[gateway]\nname = "u"\nscan = "50ms"\n{source}{tags}[recorder]\nevery = "200ms"\n')
    site.start()
    wait_for(lambda: "is scanning" in site.log.read_text())
    time.sleep(1)
    site.process.terminate()
    site.process.wait()
    softsense("export", "--out", "plant.csv", cwd=site.folder)
    table = read(site.folder / "plant.csv")
    assert table.tags == ("负荷",)
    assert set(np.diff(table.times)) == {200}
    assert set(table.values[:, 0]) == {10}


def test_the_recording_stays_within_its_limit_by_dropping_the_oldest(tmp_path):
    path = tmp_path / "recording.db"
    rng = np.random.default_rng(0)
    for number in range(60):
        recording.append(path, recording.Batch(["a"], [number], [rng.bytes(50_000)]), 2**20)
    numbers = [batch.times[0] for batch in recording.batches(path)]
    assert numbers == list(range(numbers[0], 60))
    assert len(numbers) > 15
    assert path.stat().st_size < 1.05 * 2**20


def test_weights_that_go_bad_in_memory_fail_the_daily_self_test():
    sensor = RunningSensor("y", linear({("a", 0, 1): 1}), scan=1000, columns={"a": 0})
    scan = Scan(START, monotonic_ms(), 0)
    sensor.process(scan, np.array([5.0]), lambda _: 0)
    sensor._guarded.sensor.model._mixing[-1, 0] = 1.001
    a_day_later = replace(scan, stamp=START + 1000, start=scan.start + DAY)
    (message,) = sensor.process(a_day_later, np.array([5.0]), lambda _: 0)
    assert (message.payload.value, message.payload.reasons) == (None, ("self_test_failed",))
