"""A value that its device calls forced or limited makes an estimate uncertain, where it can move that estimate."""

import numpy as np
import pytest
from msgspec.structs import replace

from made_up import START, linear, with_spec
from peers.programs import free_port
from site_under_test import is_good
from softsense.gateway.clock.scan_clock import Scan
from softsense.gateway.sensors.running_sensor import RunningSensor
from softsense.gateway.sensors.scan_buffer import ScanBuffer
from softsense.sensor.upkeep import AnalyserSettings, Upkeep

COLUMNS = {"a": 0, "b": 1, "c": 2}
DELAYED = linear({("a", 3, 2): 1, ("b", 0, 1): 1})


def scan_at(second):
    return Scan(START + second * 1000, second * 1000, 0)


def run(sensor, seconds, doubts_by_second):
    """Give the reasons of each second that has some."""
    reasons = {}
    for second in seconds:
        values = np.full(3, 10 + second / 100)
        (message,) = sensor.process(scan_at(second), values, lambda _: 0, doubts_by_second.get(second, {}))
        assert (message.payload.quality == "good") == (not message.payload.reasons)
        if message.payload.reasons and second >= 10:
            reasons[second] = message.payload.reasons
    return reasons


def running(bundle, **rest):
    return RunningSensor("y", bundle, scan=1000, columns=COLUMNS, **rest)


def test_the_reason_lasts_until_the_value_has_left_every_window_of_its_tag():
    doubts = {10: {"a": "overridden"}, 20: {"b": "at_limit"}, 25: {"c": "overridden"}}
    expected = dict.fromkeys(range(10, 15), ("overridden:a",)) | {20: ("at_limit:b",)}
    assert run(running(DELAYED), range(30), doubts) == expected


def test_a_tag_counts_through_a_derived_input():
    bundle = linear({("sum", 0, 2): 1}, derived={"sum": "a + b"}, also=("a", "b"))
    assert run(running(bundle), range(15), {10: {"b": "at_limit"}}) == dict.fromkeys((10, 11), ("at_limit:b",))


def test_an_input_whose_whole_range_cannot_move_the_estimate_gives_no_reason():
    bundle = linear({("a", 0, 1): 1, ("b", 0, 1): 0.001})
    a, b = bundle.spec.inputs
    bundle = with_spec(bundle, inputs=(replace(a, gain=1.0), replace(b, gain=0.001)))
    assert run(running(bundle), range(15), {10: {"a": "at_limit", "b": "at_limit"}}) == {10: ("at_limit:a",)}


def test_the_reason_outlasts_a_restart_and_reaches_a_new_model():
    before = running(DELAYED)
    run(before, range(11), {10: {"a": "overridden"}})
    restarted = running(DELAYED)
    restarted.resume(before.export_history())

    recent = ScanBuffer(scan=1000, tag_count=3, look_back=5000)
    for second in range(11):
        recent.add(scan_at(second), np.full(3, 10.0), {"a": "overridden"} if second == 10 else {})
    swapped = running(DELAYED)
    swapped.warm_up(*recent.samples(), None, recent.doubts(), clock_lead=START)
    for sensor in (restarted, swapped):
        assert run(sensor, range(11, 20), {}) == dict.fromkeys(range(11, 15), ("overridden:a",))


def test_an_analyser_in_doubt_is_no_reference():
    sensor = running(linear({("a", 0, 1): 1}), upkeep=Upkeep(analyser=AnalyserSettings(tag="c")))
    assert run(sensor, range(20), {second: {"c": "overridden"} for second in range(10, 15)}) == {}
    seconds = {(result.reference.time - START) // 1000 for result in sensor.lab_results.take_results()}
    assert seconds & set(range(8, 17)) == {8, 9, 15, 16}


@pytest.mark.slow
def test_scada_hears_that_an_opc_ua_input_is_overridden(opcua, site, broker, scada):
    opcua.start().set("GoodLocalOverride", a=12.5)
    sources = {"ua": {"protocol": "opcua", "url": opcua.url, "security": "none"}}
    tags = {"a": {"source": "ua", "node": "ns=1;s=a"}}
    site.configure({"y": linear({("a", 0, 1): 1}, 200)}, tags, free_port(), broker.port, sources=sources).start()
    payload = scada.next_on("sensors/y", lambda payload: payload["reasons"] == ["overridden:a"])
    assert (payload["value"], payload["quality"]) == (12.5, "uncertain")
    opcua.set(a=12.5)
    scada.next_on("sensors/y", is_good)
