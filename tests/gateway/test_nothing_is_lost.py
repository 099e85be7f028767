"""Models, doubts and answers on the real gateway, when a deploy, a disk or an instrument goes wrong."""

import json
import logging
import resource
import shutil
from dataclasses import replace

import numpy as np
import pytest

from made_up import START, linear
from peers.programs import free_port, softsense, wait_for
from site_under_test import holding, is_good
from softsense.files import sole_writer
from softsense.gateway.clock.scan_clock import Scan, monotonic_ms
from softsense.gateway.sensors.running_sensor import RunningSensor
from softsense.gateway.sensors.shadow import SensorWithShadow
from softsense.sensor.upkeep import AnalyserSettings, InputOverrides, Upkeep

PERIOD = 100
OLD = linear({("a", 0, 1): 1}, PERIOD)
NEW = linear({("b", 0, 1): 1}, PERIOD)
TAGS = {"a": holding(0), "b": holding(2)}
pytestmark = pytest.mark.slow


@pytest.fixture
def run(site, device, broker, scada):
    """Give a function that starts the gateway. It gives a way to run commands at that site."""
    device.start().set_float(0, 10)
    device.set_float(2, 20)

    def start(tags=TAGS, **settings):
        site.configure({"y": OLD}, tags, device.port, broker.port, f"{PERIOD}ms", **settings)
        NEW.save(site.folder / "new.model")
        site.start()
        wait_for(lambda: sum(map(is_good, scada.on("sensors/y"))) > 12)
        return lambda *words, **rest: softsense(*words, cwd=site.folder, **rest)

    return start


def model_files(site):
    return {path.name: path.read_bytes() for path in site.folder.glob("*model*")}


def restart(site, scada, meanwhile=lambda: None):
    """Kill the gateway and start it. Give an estimate from after it has warmed up."""
    site.stop()
    wait_for(lambda: not scada.on("status")[-1]["online"])
    meanwhile()
    site.start()
    wait_for(lambda: scada.on("status")[-1]["online"])
    return scada.next_on("sensors/y", lambda payload: payload["value"] and "warming_up" not in payload["reasons"])


def test_a_model_without_skill_is_not_taken_up_even_after_a_restart(run, site, scada):
    run()
    NEW.with_verdicts("no_skill", "no_skill").save(site.folder / "y.model")
    scada.next_on("status", lambda status: "has no skill" in str(status))
    assert restart(site, scada)["model"] == OLD.id
    assert "has no skill" in scada.on("status")[-1]["sensors"]["y"]["problem"]
    assert site.log.read_text().count("has no skill") == 2


def test_a_deploy_or_rollback_that_the_gateway_refuses_leaves_every_file_as_it_was(run, site):
    command = run({"a": holding(0)})
    site.config.write_text(site.config.read_text() + '[tags.b]\nsource="plc"\ntable="holding"\naddress=2\ntype="int16"')
    NEW.save(site.folder / "y.model.previous")  # The file has its tag, but the gateway has not read the file again.
    before = model_files(site)
    for words in ("--rollback", "new.model"):
        assert "did not take it" in command("deploy", "gateway.toml", "y", words, status=1).stderr
        assert model_files(site) == before


def test_a_deploy_is_refused_while_another_is_under_way(run, site):
    command = run()
    before = model_files(site)
    with sole_writer(site.folder / "y.model"):
        assert "another command" in command("deploy", "gateway.toml", "y", "new.model", status=2).stderr
    assert model_files(site) == before
    assert NEW.id in command("deploy", "gateway.toml", "y", "new.model").stdout
    assert set(model_files(site)) == {*before, "y.model.previous"}


def test_lab_add_says_what_became_of_each_result(run, scada):
    command = run()
    times = [payload["time"] for payload in scada.on("sensors/y")[-3:]]

    def add(value, when, **rest):
        return command("lab", "add", "gateway.toml", "y", value, "--time", when, **rest)

    assert add("10.5", times[0]).stdout.endswith("It is used in full.\n")
    assert "It is repeated" in add("10.5", times[0]).stdout
    slipped = add("100", times[1]).stdout
    assert "It is doubted" in slipped
    assert "now uncertain" in slipped
    assert "reference_disagrees" in scada.next_on("sensors/y")["reasons"]
    assert "max_late" in add("10", "2001-01-01 08:00", status=2).stderr
    soon = np.datetime64(scada.on("sensors/y")[-1]["time"][:-1]) + np.timedelta64(50, "s")
    assert "yet to be made" in add("10", f"{soon}Z").stdout


def test_a_step_stands_through_a_kill_until_a_person_accepts_it(run, site, device, scada):
    command = run(sensor={"inputs": {"a": {"spike": 5}}})
    assert "no step" in command("accept", "gateway.toml", "y", "a", status=2).stderr
    device.set_float(0, 40)
    for _ in range(25):
        scada.next_on("sensors/y", lambda payload: payload["reasons"] == ["step:a"])
    assert "softsense accept gateway.toml y a" in command("status").stdout
    assert restart(site, scada)["reasons"] == ["step:a"]
    command("accept", "gateway.toml", "y", "a")
    assert "accepted the step of a" in site.log.read_text()
    assert is_good(restart(site, scada))


def test_a_state_that_cannot_be_saved_is_shown_retried_and_not_forgotten_in_silence(run, site, scada):
    command = run()

    def limit_files(size):
        resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def fail_to_save(value):
        limit_files(8192)  # The log still fits, and the state file does not.
        command("lab", "add", "gateway.toml", "y", value, "--time", scada.on("sensors/y")[-1]["time"])
        wait_for(lambda: "state.db cannot be written" in command("status").stdout)

    fail_to_save("11")
    assert "state.db cannot be written" in site.log.read_text()
    limit_files(resource.RLIM_INFINITY)
    wait_for(lambda: "problem" not in json.loads(command("status", "--json").stdout)["sensors"]["y"])
    estimate = restart(site, scada)
    assert is_good(estimate)
    assert estimate["value"] > 10

    fail_to_save("90")
    assert restart(site, scada)["reasons"] == ["state_lost"]
    assert restart(site, scada)["reasons"] == ["state_lost"]
    command("lab", "add", "gateway.toml", "y", "10.4", "--time", scada.on("sensors/y")[-1]["time"])
    scada.next_on("sensors/y", is_good)


def test_after_damage_to_the_state_file_a_person_can_vouch_for_the_sensor(run, site, scada):
    command = run()
    (state,) = site.folder.rglob("state.db")
    estimate = restart(site, scada, lambda: shutil.copy(site.config, state))
    assert (estimate["quality"], estimate["reasons"]) == ("uncertain", ["state_lost"])
    assert "--lost-state" in command("status").stdout
    command("accept", "gateway.toml", "y", "--lost-state")
    scada.next_on("sensors/y", is_good)


def play(sensor, samples, start):
    """Give a sensor one (tags,) sample a second, from the second `start`."""
    now = monotonic_ms()
    for second, sample in enumerate(samples, start):
        sensor.process(Scan(START + second * 1000, now + second * 1000, 0), np.array(sample, float), lambda _: 0)


@pytest.mark.parametrize("is_downtime_known", [True, False])
def test_a_step_survives_a_restart_after_which_the_rows_are_too_old(is_downtime_known):
    def make():
        upkeep = Upkeep(inputs={"a": InputOverrides(spike=5)})
        return RunningSensor("y", linear({("a", 0, 1): 1}), scan=1000, columns={"a": 0}, upkeep=upkeep)

    before = make()
    play(before, [[10]] * 20 + [[40]] * 20, start=0)
    saved = before.export_history()
    after = make()
    after.resume(saved if is_downtime_known else replace(saved, clock_lead=None))
    play(after, [[40]] * 20, start=100_000)
    assert after.last_payload.reasons == ("step:a",)


def test_a_second_step_of_a_tag_is_to_be_saved_at_once_though_the_first_was_accepted():
    upkeep = Upkeep(inputs={"a": InputOverrides(spike=5)})
    sensor = RunningSensor("y", linear({("a", 0, 1): 1}), scan=1000, columns={"a": 0}, upkeep=upkeep)
    play(sensor, [[10]] * 20 + [[40]] * 20, start=0)
    sensor.accept_step("a")
    sensor.export_history()
    assert not sensor.has_unsaved_doubt()
    play(sensor, [[40]] * 20 + [[95]] * 20, start=40)
    assert sensor.last_payload.reasons == ("step:a",)
    assert sensor.has_unsaved_doubt()


def test_a_stuck_analyser_is_logged_once(caplog):
    caplog.set_level(logging.INFO)
    upkeep = Upkeep(analyser=AnalyserSettings("b"))
    live = RunningSensor("y", linear({("a", 0, 1): 1}), scan=1000, columns={"a": 0, "b": 1}, upkeep=upkeep)
    plant = 50 + 10 * np.sin(np.arange(400) / 10)
    readings = np.where(np.arange(400) < 100, plant, plant[100] + 0.001 * (np.arange(400) % 2))
    play(SensorWithShadow(live), np.column_stack((plant, readings)), start=0)
    assert "reference_stuck" in live.last_payload.reasons
    assert caplog.text.count("analyser is stuck") == 1


def test_a_deploy_keeps_each_file_that_does_not_load(site):
    site.configure({"y": OLD}, TAGS, free_port(), free_port(), f"{PERIOD}ms")
    NEW.save(site.folder / "new.model")
    unloadable = [OLD.packed()[:-30], b"of a later release"]
    for content in unloadable:
        (site.folder / "y.model").write_bytes(content)
        softsense("deploy", "gateway.toml", "y", "new.model", cwd=site.folder)
        assert model_files(site)["y.model"] == NEW.packed()
    assert set(unloadable) == {path.read_bytes() for path in site.folder.glob("y.model.refused-*")}
