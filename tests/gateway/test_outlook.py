"""The forecast, the limit and the advice on their way out of the gateway."""

import json
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from msgspec import to_builtins
from msgspec.structs import replace

from made_up import START, linear, linear_arrays, linear_member, table, wander, with_spec
from peers.mosquitto import Subscriber
from peers.node import OpcUaServer, decode_sparkplug
from peers.programs import free_port, program, softsense, wait_for
from site_under_test import holding, is_good, stamp
from softsense import InputError
from softsense.bundle import build
from softsense.gateway.clock.scan_clock import Scan
from softsense.gateway.config.load import load_config
from softsense.gateway.guarded_sink import GuardedSink
from softsense.gateway.reload.runtime import Runtime
from softsense.gateway.sensors.running_sensor import RunningSensor
from softsense.gateway.sensors.saved_state import LIMIT_PART
from softsense.sensor.advice.settings import AdviceSettings
from softsense.sensor.limit.settings import LimitSettings
from softsense.sensor.spec import DoseGain, Feature, Forecasting, Lead
from softsense.sensor.upkeep import Upkeep
from softsense.sinks import MAX_WAITING_FORECASTS
from softsense.sinks.sparkplug.session import Session
from softsense.times import HOUR, MINUTE
from softsense_train import predict
from softsense_train.replaying import estimate_columns

ALARM = "sensors/y/alarm"
RULES = {"min": 0, "max": 200, "fallback": 0, "address": 100}
ADVICE = {"input": "dose", "low": 5, "high": 50, "rate": 600}


def dosed(period=1000, gain=1.0):
    """Give a model of `a` five rows ago, less the dose. It knows the next five rows exactly."""
    plain = linear({("a", 5, 1): gain, ("dose", 0, 1): -1}, period)
    signed = replace(linear_member([("dose", 0, 1)], period), settings={"activation": "sigmoid", "kind": "signed"})
    spec = replace(
        plain.spec,
        members=(linear_member([("a", 5, 1)], period), signed),
        forecast=Forecasting((Feature("a", 0, 6 * period),), (Lead(5 * period, 0.0, 0.0, (0.0,)),)),
        doses=(DoseGain("dose", -1.0, 0.01, 100),),
    )
    return build(spec, [linear_arrays([gain]), linear_arrays([-1])])


def upkeep(**limit):
    return Upkeep(limit=LimitSettings(high=50, **limit), advice=AdviceSettings(**ADVICE))


def running(bundle=None, **limit):
    return RunningSensor("y", bundle or dosed(), scan=1000, columns={"a": 0, "dose": 1}, upkeep=upkeep(**limit))


def run(sensor, a, first=1, doubts=None, set_by=0):
    """Give the payloads for one value of `a` a second. The wall clock is set just before the first."""
    payloads = []
    for second, value in enumerate(a, first):
        scan = Scan(START + 1000 * second + set_by, 1000 * second, 0, stepped=set_by if second == first else 0)
        payloads += [message.payload for message in sensor.process(scan, np.array([value, 10.0]), len, doubts or {})]
    return payloads


@pytest.mark.parametrize("limit", [{}, {"average": MINUTE}, {"average": MINUTE, "rolling": True}], ids=str)
def test_the_forecast_alarm_and_advice_are_those_of_predict(limit):
    a = 60 + 6 * wander(np.random.default_rng(0), 400, 0.95)
    a[200:215] = np.nan
    history = table({"a": np.append(np.nan, a), "dose": np.full(401, 10.0)}, period=1000)
    live = run(running(**limit), history.values[:, 0], first=0)
    expected = predict(dosed(), history, upkeep=upkeep(**limit))
    for name in ("value", "low", "high"):
        path = [[getattr(point, name) for point in payload.forecast] for payload in live]
        np.testing.assert_allclose(np.array(path, float), getattr(expected.forecast, name), atol=1e-9)
    columns = estimate_columns(expected, 0)
    assert [payload.alarm for payload in live] == columns["alarm"].to_list()
    assert {payload.alarm for payload in live} >= {"unknown", "normal", "pre_alarm", "alarm"}
    for name in ("chance", "average", "availability", "good_share", "projection", "allowance"):
        figures = np.array([getattr(payload.limit, name) for payload in live], float)
        np.testing.assert_allclose(figures, columns[name], atol=1e-9)
    assert [payload.advice.state for payload in live] == columns["advice"].to_list()
    np.testing.assert_allclose(np.array([payload.advice.dose for payload in live], float), columns["advised_dose"])


def test_the_gateways_own_doubt_withholds_advice_and_reaches_each_lead_and_the_good_share():
    sensor = running(average=MINUTE)
    trusted = run(sensor, [55] * 70)[-1]
    assert (trusted.quality, trusted.advice.state, trusted.limit.good_share) == ("good", "advised", 1)
    doubted = run(sensor, [55] * 10, first=71, doubts={"a": "overridden"})[-1]
    assert (doubted.advice.state, doubted.advice.dose, doubted.limit.good_share) == ("withheld", None, 0.5)
    assert {point.quality for point in doubted.forecast} == {"uncertain"}


def raising(*_):
    raise RuntimeError("a planted bug")


@pytest.mark.parametrize("fault", ["crash", "self-test"])
def test_a_failed_sensor_is_unknown_and_what_it_did_not_publish_is_in_no_average(fault, monkeypatch):
    sensor = running(average=MINUTE)
    assert run(sensor, [40] * 69)[-1].alarm == "normal"
    if fault == "crash":
        monkeypatch.setattr(sensor._guarded.sensor, "take", raising)
    else:
        sensor._self_test.failed = True
    (failed,) = run(sensor, [40], first=70)
    assert (failed.quality, failed.alarm, failed.advice.dose) == ("bad", "unknown", None)
    assert [(point.value, point.quality) for point in failed.forecast] == [(None, "bad")] * 5
    sensor._self_test.failed = False
    limit = run(sensor, [40] * 10, first=71)[-1].limit
    assert (limit.average, limit.availability) == (30, 19 / 20)


def test_an_average_starts_by_the_wall_clock_after_that_has_been_set():
    sensor = running(average=MINUTE)
    run(sensor, [40] * 20)
    payloads = run(sensor, [70] * 120, first=21, set_by=HOUR + 20_000)
    ends = [stamp(payload.time) % MINUTE for payload in payloads if payload.limit.allowance is None]
    assert ends == [0, 0]


def test_the_average_goes_on_with_a_model_of_another_period():
    old = running(average=HOUR)
    run(old, [40] * 600)
    new = running(dosed(2000), average=HOUR)
    new.resume_limit(old.export_history().state[LIMIT_PART])
    limit = run(new, [60] * 600, first=601)[-1].limit
    assert (limit.average, limit.availability) == pytest.approx((40, 1))


def test_sparkplug_has_each_metric_in_its_birth_and_an_old_estimate_is_unknown():
    sensor = running()
    payload = run(sensor, [40] * 20 + [70])[-1]
    old = run(RunningSensor("y", linear({("a", 0, 1): 1}), scan=1000, columns={"a": 0}), [40])[-1]
    session = Session("plant", "unit1", None, {"y": "mg/m3"}, {"y": sensor.offer})
    sent = [session.birth({}, 0), session.next_data([("y", payload)], 0), session.next_data([("y", old)], 0)]
    birth, data, replayed = (message["named"] for message in decode_sparkplug([each.payload for each in sent]))
    assert data.keys() == replayed.keys() == birth.keys() - {"bdSeq", "Node Control/Rebirth"}
    names = ("forecast/4s/value", "forecast/5s/value", "limit/alarm", "advice/dose")
    assert [data[f"y/{name}"]["value"] for name in names] == [30, 60, "pre_alarm", 5]  # The dose can still wait.
    for metrics in (birth, replayed):
        assert [metrics[f"y/{name}"]["value"] for name in names] == [None, None, "unknown", None]
        assert {metrics[f"y/{name}"]["properties"]["Quality"]["value"] for name in names} == {0}


def test_forecasts_cannot_fill_the_memory_behind_a_failed_sink(tmp_path):
    (message,) = running().process(Scan(START, 0, 0), np.array([40.0, 10.0]), len)
    guard = GuardedSink("mqtt", None, SimpleNamespace(state_dir=tmp_path))
    for _ in range(MAX_WAITING_FORECASTS + 100):
        guard.publish([message])
    got = []
    guard.adopt(SimpleNamespace(publish=got.extend, close=list), None, None)
    guard.close()
    assert [bool(each.payload.forecast) for each in got] == [True] * MAX_WAITING_FORECASTS + [False] * 100
    assert got[-1].payload.limit == message.payload.limit


def configure(site, plc_port, broker_port, sensor, bundle=None, **rest):
    tags = {"a": holding(0), "dose": holding(2)}
    return site.configure({"y": bundle or dosed(200)}, tags, plc_port, broker_port, sensor=sensor, **rest)


def retained_alarm(broker):
    """Give what a new subscriber is told. The status comes last, so no alarm is still on its way."""
    subscriber = Subscriber(broker.port, [f"softsense/unit1/{ALARM}", "softsense/unit1/status"])
    wait_for(lambda: subscriber.on("status"))
    subscriber.stop()
    return alarms_heard(subscriber)


def alarms_heard(scada):
    heard = [message.payload for message in list(scada.heard) if message.topic.endswith(ALARM)]
    return [json.loads(content)["alarm"] if content else "removed" for content in heard]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_the_retained_alarm_is_never_left_normal(site, device, broker, scada, version):
    broker.grant_only("readwrite softsense/unit1/sensors/#", "readwrite softsense/unit1/status")  # as released

    def start(sensor):
        return configure(site, device.port, broker.port, sensor, mqtt={"version": version})

    def becomes(state):
        seen = len(alarms_heard(scada))
        wait_for(lambda: state in alarms_heard(scada)[seen:])

    limited = {"limit": {"high": 50}}
    device.start().set_float(0, 40)
    start(limited).start()
    becomes("normal")
    assert retained_alarm(broker)[0] == "normal"
    scada.next_on("sensors/y", is_good)
    device.set_float(0, 60)
    becomes("alarm")
    assert list(dict.fromkeys(alarms_heard(scada)))[-3:] == ["normal", "pre_alarm", "alarm"]
    scada.next_on("status", lambda status: status["sensors"]["y"]["alarm"] == "alarm")
    assert [site.logged().count(f"limit now reads {state} ") for state in ("pre_alarm", "alarm")] == [1, 1]
    assert "problem" not in site.status()["sinks"]["mqtt"]
    device.stop()
    becomes("unknown")
    device.start().set_float(0, 40)
    becomes("normal")

    start({})
    softsense("reload", site.config)
    wait_for(lambda: alarms_heard(scada)[-2:] == ["unknown", "removed"])
    assert retained_alarm(broker) == []

    start(limited)
    softsense("reload", site.config)
    becomes("normal")
    site.process.terminate()
    site.process.wait()
    assert retained_alarm(broker) == ["unknown"]

    site.start()
    becomes("normal")
    site.stop()
    if version != "5":  # Such a broker forgets nothing, so the next run clears what a killed one has left.
        start({}).start()
    wait_for(lambda: retained_alarm(broker) == [])


@pytest.mark.slow
def test_the_average_and_the_alarm_outlast_a_reload_a_swap_a_stop_and_a_kill(site, device, broker, scada):
    limit = {"high": 50, "average": "1h", "rolling": True, "hysteresis": 45}
    device.start().set_float(0, 100)
    configure(site, device.port, broker.port, {"limit": limit}, recorder={}).start()
    wait_for(lambda: sum(map(is_good, scada.on("sensors/y"))) > 10)
    device.set_float(0, 10)  # From here on, only its memory can keep the alarm up.
    scada.next_on("sensors/y", lambda payload: payload["limit"]["average"] < 50)

    def goes_on(model):
        payload = scada.next_on("sensors/y", lambda payload: payload["model"] == model.id and is_good(payload))
        assert (payload["limit"]["alarm"], 11 < payload["limit"]["average"] < 50) == ("alarm", True)

    configure(site, device.port, broker.port, {"limit": limit, "leads": ["1s"]}, recorder={})
    softsense("reload", site.config)
    goes_on(dosed(200))
    dosed(200, 1.01).save(site.folder / "new.model")
    softsense("deploy", site.config, "y", site.folder / "new.model")
    goes_on(dosed(200, 1.01))
    site.process.terminate()
    site.process.wait()
    dosed(200, 1.02).save(site.folder / "y.model")
    site.start()
    goes_on(dosed(200, 1.02))
    softsense("export", "--out", "all.csv", "--sensor", "y", cwd=site.folder)
    site.stop()
    site.start()
    wait_for(site.status)
    goes_on(dosed(200, 1.02))

    exported = pd.read_csv(site.folder / "all.estimates.csv", dtype={"model": str})
    assert exported.model.unique().tolist() == [dosed(200, gain).id for gain in (1.0, 1.01, 1.02)]
    assert exported.average.iloc[-1] == pytest.approx(exported.value.mean())
    history = table({"a": np.full(9, 1.0), "dose": np.full(9, 1.0)}, period=200)
    predicted = predict(dosed(200), history, upkeep=Upkeep(limit=LimitSettings(high=50)))
    assert list(exported) == ["time", *estimate_columns(predicted, 0, "id")]


def registers(port):
    words = [program("mbpoll"), "-0", "-1", "-p", str(port), "127.0.0.1", "-r", "100", "-c", "6"]
    lines = subprocess.run(words, capture_output=True, text=True).stdout.splitlines()
    return [int(line.split()[1]) for line in lines if line.startswith("[")]


@pytest.mark.slow
@pytest.mark.parametrize("section", ["modbus_server", "write_back"])
def test_a_block_holds_its_lead_and_the_alarm_and_no_advice(site, device, section):
    rules = RULES | {"lead": "2s", "alarm": True}
    port = free_port() if section == "modbus_server" else device.port
    settings = {"sensors": {"y": rules | {"source": "plc"}}}
    if section == "modbus_server":
        settings = {"port": port, "sensors": {"y": rules}}
    device.start().set_float(0, 40)
    sensor = {"limit": {"high": 50}, "advice": ADVICE}
    configure(site, device.port, free_port(), sensor, dosed(400), **{section: settings}).start()

    def becomes(value, quality, alarm):
        words = list(struct.unpack(">2H", struct.pack(">f", value)))
        wait_for(lambda: (block := registers(port)) and [*block[:3], block[5]] == [*words, quality, alarm])

    becomes(40, quality=2, alarm=1)
    device.set_float(0, 60)
    becomes(60, quality=2, alarm=2)  # The estimate for now is still 40.
    becomes(60, quality=2, alarm=3)
    shown = softsense("status", site.config).stdout
    assert all(words in shown for words in ("Limit of", "Forecast of", "Advised dose", "advised"))
    if section == "write_back":
        site.process.terminate()
        becomes(60, quality=0, alarm=0)


@pytest.mark.slow
def test_an_opcua_block_has_a_node_for_the_alarm(site, tmp_path, started):
    server = started(OpcUaServer(tmp_path)).start()
    server.set(a=60)
    nodes = {f"{name}_node": f"ns=1;s={name}" for name in ("value", "quality", "heartbeat", "age")}
    site.configure(
        {"y": linear({("a", 0, 1): 1}, 200)},
        {"a": {"source": "ua", "node": "ns=1;s=a"}},
        free_port(),
        free_port(),
        sensor={"limit": {"high": 50}},
        sources={"ua": {"protocol": "opcua", "url": server.url, "security": "none"}},
        write_back={"sensors": {"y": RULES | nodes | {"source": "ua", "alarm_node": "ns=1;s=word"}}},
    ).start()
    wait_for(lambda: (server.set()["word"], server.set()["value"]) == (3, 60))


@pytest.mark.parametrize(
    ("sensor", "rules", "words"),
    [
        ({}, {"lead": "2s"}, "forecast for 2s, but it gives none"),
        ({"leads": ["1s"]}, {"lead": "400ms"}, "add that to its leads"),
        ({}, {"alarm": True}, "it has no limit"),
    ],
)
def test_a_block_that_asks_for_what_the_sensor_does_not_give_is_refused(site, sensor, rules, words):
    configure(site, free_port(), free_port(), sensor, modbus_server={"sensors": {"y": RULES | rules}})
    with pytest.raises(InputError, match=words):
        Runtime(load_config(site.config), print)


@pytest.mark.slow
def test_a_loop_test_reaches_a_block_with_a_lead_and_says_nothing_of_the_limit(site, device, broker, scada):
    device.start().set_float(0, 40)
    write_back = {"sensors": {"y": RULES | {"source": "plc", "lead": "1s", "alarm": True}}}
    configure(site, device.port, broker.port, {"limit": {"high": 50}}, write_back=write_back)
    with ThreadPoolExecutor() as pool:
        done = pool.submit(softsense, "commission", site.config, "--loop-test", "y", 128, "--loop-for", "1s")
        wait_for(lambda: (block := registers(device.port))[:3] == [0x4300, 0, 1] and block[5] == 0, timeout=40)
    assert "all 4 of the gateway's topics" in done.result().stdout
    assert set(alarms_heard(scada)) == {"unknown"}


def test_a_shadow_has_no_forecast_limit_or_advice_until_it_is_promoted(site):
    successor = with_spec(dosed(200), hold=800)
    successor.save(site.folder / "next.model")
    configure(site, free_port(), free_port(), {"limit": {"high": 50}, "advice": ADVICE, "shadow": "next.model"})
    runtime = Runtime(load_config(site.config), print)
    (message,) = runtime.sensors["y"].shadow.process(Scan(START, 0, 0), np.array([60.0, 0.0]), len)
    assert to_builtins(message.payload).keys().isdisjoint({"forecast", "limit", "advice"})
    successor.save(site.folder / "y.model")
    promoted = Runtime(load_config(site.config), print, runtime).sensors["y"].live
    assert (promoted.bundle.id, promoted.offer) == (successor.id, runtime.sensors["y"].live.offer)


def test_a_gateway_that_uses_none_of_this_imports_and_sends_none_of_it(site, device, broker, scada):
    device.start().set_float(0, 40)
    server = {"port": free_port(), "sensors": {"y": RULES}}
    configure(site, device.port, broker.port, {}, linear({("a", 0, 1): 1}, 200), recorder={}, modbus_server=server)
    site.start(sys.executable, ("-v", "-m", "softsense"))
    payload = scada.next_on("sensors/y", is_good)
    status = wait_for(lambda: [status for status in scada.on("status") if "sensors" in status])[-1]
    assert " ".join(payload) == "time valid_until seq value low high raw unit quality reasons model"
    assert "alarm" not in status["sensors"]["y"]
    assert alarms_heard(scada) == []
    imported = [line.split("'")[1] for line in site.logged().splitlines() if line.startswith("import 'softsense.")]
    assert "softsense.sinks.mqtt.sink" in imported
    parts = ("forecast", "effects", "limit", "advice", "reports", "alarms", "why", "text.reasons")
    assert {name for name in imported if any(f".{part}." in f"{name}." for part in parts)} == {
        *("softsense.sensor.limit", "softsense.sensor.limit.settings"),  # These only declare the config's keys.
        *("softsense.sensor.advice", "softsense.sensor.advice.settings"),
    }
