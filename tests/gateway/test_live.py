"""The real gateway process, between libmodbus and Mosquitto."""

import json
import re
import signal
import struct
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from made_up import linear
from peers.mosquitto import Subscriber
from peers.programs import softsense, wait_for
from peers.wire import exception, registers
from site_under_test import holding, is_good, stamp

PERIOD = 200
SUM = {"y": linear({("a", 0, 1): 1, ("b", 1, 2): 2}, PERIOD)}
TAGS = {"a": holding(0), "b": holding(100)}


def set_values(device):
    device.set_float(0, 10)
    device.set_float(100, 20)


@pytest.fixture
def running(site, device, wire, broker, scada):
    set_values(device.start())
    site.configure(SUM, TAGS, wire.port, broker.port, source={"timeout": "300ms"}).start()
    scada.next_on("sensors/y", is_good)
    return site


def test_an_estimate_has_the_documented_form(running, scada):
    payload = scada.next_on("sensors/y", is_good)
    when = stamp(payload.pop("time"))
    assert when % PERIOD == 0
    assert abs(when / 1000 - time.time()) < 2
    assert stamp(payload.pop("valid_until")) == when + 3 * PERIOD
    assert payload.pop("seq") > 0
    expected = {"value": 50, "low": 48, "high": 52, "raw": 50, "unit": "mg/m3", "quality": "good", "reasons": []}
    assert payload == expected | {"model": SUM["y"].id}
    assert {message.qos for message in scada.heard} == {1}
    assert "holding 100 to 101" in running.log.read_text()


@pytest.mark.slow
def test_no_device_fault_gives_a_wrong_good_value_or_a_silent_period(running, device, wire, scada):
    def late(request, reply):
        time.sleep(0.25 if request.address else 0.5)
        return registers(request, struct.pack(">f", 33), transaction=0)

    def slow(request, reply):
        time.sleep(0.22)
        return registers(request, struct.pack(">f", 33))

    def cut_link(request, reply):
        wire.cut()
        return b""

    faults = [
        lambda request, reply: exception(request, 6) if request.address == 0 else reply,
        lambda request, reply: registers(request, reply[9:11]),
        lambda request, reply: registers(request, struct.pack(">f", np.nan)),
        lambda request, reply: b"",
        cut_link,
        late,
        slow,
    ]
    for fault in faults:
        wire.fault = fault
        failed = scada.next_on("sensors/y", lambda payload: payload["quality"] == "bad")
        assert [failed[name] for name in ("value", "low", "high", "raw")] == [None] * 4
        assert "missing:a" in failed["reasons"] or "missing:b" in failed["reasons"]
        wire.fault = None
        scada.next_on("sensors/y", is_good)

    device.stop()
    scada.next_on("status", lambda status: not status["sources"]["plc"]["ok"])
    device.start()  # Its registers are all zero, and zero is inside the trained range.
    scada.next_on("status", lambda status: "all zeros" in str(status["sources"]["plc"]["problems"]))
    wire.fault = lambda request, reply: exception(request, 6)
    set_values(device)
    wire.fault = None
    scada.next_on("sensors/y", is_good)

    heard = scada.on("sensors/y")
    assert {payload["value"] for payload in heard if is_good(payload)} == {50}
    assert set(np.diff([stamp(payload["time"]) for payload in heard])) == {PERIOD}
    assert set(np.diff([payload["seq"] for payload in heard])) == {1}


def test_it_starts_with_device_and_broker_down_and_recovers(site, device, broker, started):
    site.configure(SUM, TAGS, device.port, broker.port).start()
    wait_for(lambda: "cannot connect" in site.log.read_text() and "trying again" in site.log.read_text())
    scada = started(Subscriber(broker.start().port))
    assert scada.next_on("sensors/y")["reasons"] == ["missing:a", "missing:b"]
    set_values(device.start())
    wait_for(lambda: scada.next_on("sensors/y", is_good)["value"] == 50)


def test_a_hung_device_delays_no_other_sensor(site, device, wire, broker, scada):
    set_values(device.start())
    wire.fault = lambda request, reply: b""
    hung = {"protocol": "modbus-tcp", "host": "127.0.0.1", "port": wire.port, "timeout": "5s"}
    sensors = {"y": linear({("a", 0, 1): 1}), "z": linear({("b", 0, 1): 1})}
    tags = TAGS | {"b": holding(100, source="hung")}
    site.configure(sensors, tags, device.port, broker.port, scan="1s", sources={"hung": hung}).start()
    payload = scada.next_on("sensors/y", is_good)
    assert payload["time"] not in [other["time"] for other in scada.on("sensors/z")]
    assert scada.next_on("sensors/z")["quality"] == "bad"


def test_a_hung_device_that_only_the_shadow_reads_delays_no_live_estimate(site, device, wire, broker, scada):
    set_values(device.start())
    wire.fault = lambda request, reply: b""
    hung = {"protocol": "modbus-tcp", "host": "127.0.0.1", "port": wire.port, "timeout": "5s"}
    needs_hung = linear({("b", 0, 1): 1})
    sensors = {"late": needs_hung, "y": linear({("a", 0, 1): 1})}
    tags = TAGS | {"b": holding(100, source="hung")}
    site.configure(
        sensors, tags, device.port, broker.port, "1s", sensor={"shadow": "late.model"}, sources={"hung": hung}
    )
    site.start()
    payload = scada.next_on("sensors/y", is_good)
    assert payload["time"] not in [other["time"] for other in scada.on("sensors/late")]
    wait_for(lambda: site.status()["sensors"]["y"]["shadow"]["reasons"] != ["warming_up"])


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_status_goes_offline_and_seq_never_repeats(running, broker, scada, started, stop):
    assert wait_for(lambda: scada.on("status"))[-1]["online"]
    running.process.send_signal(stop)
    assert running.process.wait(5) == (-9 if stop == signal.SIGKILL else 0)
    wait_for(lambda: scada.on("status")[-1] == {"online": False})
    latecomer = started(Subscriber(broker.port))
    assert wait_for(lambda: latecomer.on("status")) == [{"online": False}]
    assert not latecomer.on("sensors/y")
    last = scada.on("sensors/y")[-1]["seq"]
    running.start()
    first = wait_for(lambda: latecomer.on("sensors/y"))[0]["seq"]
    if stop == signal.SIGKILL:
        assert first > last + 100
    else:
        assert last < first < last + 10


def test_a_second_gateway_on_the_same_state_is_refused(running):
    assert "another gateway" in softsense("run", running.config, status=2).stderr


@pytest.mark.slow
def test_a_stall_leaves_a_gap_in_the_history_and_is_counted(running, scada):
    running.process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    running.process.send_signal(signal.SIGCONT)
    assert not is_good(scada.next_on("sensors/y"))
    wait_for(lambda: scada.on("status")[-1].get("overruns", 0) >= 8)


def test_a_forecast_with_a_long_period_repeats_on_the_heartbeat(site, device, broker, scada):
    set_values(device.start())
    forecast = {"y": linear({("a", 0, 1): 1}, 60_000, horizon=120_000)}
    settings = {"sensor": {"update_every": "1s"}, "mqtt": {"heartbeat": "300ms"}}
    site.configure(forecast, TAGS, device.port, broker.port, **settings).start()
    first = scada.next_on("sensors/y")
    assert stamp(first["for_time"]) - stamp(first["time"]) == 120_000
    scada.next_on("sensors/y", lambda payload: stamp(payload["time"]) == stamp(first["time"]) + 1000)
    assert scada.on("sensors/y").count(first) >= 2


def test_it_sleeps_between_scans(site, device, broker, scada):
    if not Path("/proc/self/task").exists():
        pytest.skip("needs Linux's /proc")
    set_values(device.start())
    site.configure({"y": linear({("a", 0, 1): 1})}, TAGS, device.port, broker.port, scan="1s").start()

    def wakes_and_ticks():
        scada.next_on("sensors/y")
        wakes = 0
        ticks = 0
        for thread in Path(f"/proc/{site.process.pid}/task").iterdir():
            wakes += int((thread / "status").read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0])
            user_ticks, system_ticks = (thread / "stat").read_text().split()[13:15]
            ticks += int(user_ticks) + int(system_ticks)
        return np.array([wakes, ticks])

    before = wakes_and_ticks()
    wakes, ticks = wakes_and_ticks() - before
    assert wakes < 80  # Polling in a loop would wake hundreds of times, and spinning would use 100 ticks.
    assert ticks < 20


@pytest.mark.slow
def test_the_subscriber_in_the_docs_shows_values_that_fit_the_schema_and_notices_silence(running, broker, scada):
    root = Path(__file__).parents[2]
    jsonschema.validate(
        scada.next_on("sensors/y"), json.loads((root / "firmware_config/estimate.schema.json").read_text())
    )
    script = re.search(r"```python\n(.*?)```", (root / "docs/mqtt.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    words = [sys.executable, "-c", script.replace("sensors/so2", "sensors/y"), "127.0.0.1", str(broker.port)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            assert "good 50.0 mg/m3\n" in islice(subscriber.stdout, 4)
            running.stop()
            assert "bad: no current estimate\n" in islice(subscriber.stdout, 3)
        finally:
            subscriber.kill()
