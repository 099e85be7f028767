"""The metrics and the shipped alert rules, as Prometheus's own `promtool` sees them."""

import json
import re
import subprocess
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest

from made_up import linear
from peers.programs import free_port, is_listening, program, softsense, wait_for
from site_under_test import holding, is_good, stamp
from softsense.gateway.guarded_sink import GuardedSink
from softsense.sinks import Context, Message, Payload, metrics
from softsense.sinks.health import GatewayHealth, SinkHealth

RULES = Path(__file__).parents[2] / "deploy/prometheus/softsense.rules.yml"
# For each alert: a series, its values at one a minute when healthy, and when not.
CASES = {
    "GatewayDown": ("up", "1x70", "0x70"),
    "LimitAlarm": ("softsense_alarm", "1x70", "3x70"),
    "LimitPreAlarm": ("softsense_alarm", "1x70", "2x70"),
    "LimitUnknown": ("softsense_alarm", "1x66 0x3", "0x70"),
    "EstimateBad": ("softsense_quality", "2x66 0x3", "0x70"),
    "EstimateNotGood": ("softsense_quality", "2x30 1x40", "1x30 0x10 1x30"),
    "ReferenceOld": ("softsense_reference_timestamp_seconds", "-500000x70", "-700000x70"),
    "TagsFailing": ("softsense_failed_tags", "0x70", "2x70"),
    "OutputDown": ("softsense_failing", "0x70", "1x70"),
    "EstimatesLost": ("softsense_dropped", "9x70", "0+1x70"),
    "ScansMissed": ("softsense_overruns_total", "50x70", "0+2x70"),
}


def promtool(*words, text=None):
    done = subprocess.run([program("promtool"), *words], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_rule_fires_for_its_fault_and_for_no_healthy_gateway(tmp_path):
    def case(alert, series, firing):
        query = f'count by (instance) (ALERTS{{alertname="Softsense{alert}", alertstate="firing"}})'
        check = {"expr": query, "eval_time": "69m", "exp_samples": [{"labels": firing, "value": 1}]}
        return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}

    tests = [case("NoGateway", [], "{}")]
    for alert, (metric, healthy, faulty) in CASES.items():
        gateways = {"healthy": healthy, "faulty": faulty}.items()
        series = [
            {"series": f'{metric}{{job="softsense", instance="{name}"}}', "values": run} for name, run in gateways
        ]
        tests.append(case(alert, series, '{instance="faulty"}'))
    assert len(tests) == RULES.read_text().count("- alert:")
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", tmp_path / "tests.yml")


def test_a_sink_that_opens_again_has_no_removed_sensor_and_tells_of_a_connected_link_that_fails(tmp_path):
    unused = dict.fromkeys(("submit", "add_lab_result", "sources", "tags", "scan"))
    context = Context(gateway_name="g", state_dir=tmp_path, sensors={"y": linear({("a", 0, 1): 1.0})}, **unused)
    numbers = dict.fromkeys(("seq", "value", "low", "high", "raw"), 1)
    payload = Payload(time="", valid_until="", unit="mg/m3", quality="good", reasons=(), model="", **numbers)
    sinks = {"mqtt": SinkHealth(connected=True, problem="a topic is refused"), "recorder": SinkHealth(connected=True)}
    settings = metrics.Settings(port=free_port())
    with closing(GuardedSink("metrics", settings, context)) as guard:
        guard.publish([Message(sensor, payload, 0, float("inf")) for sensor in ("y", "removed")])
        guard.on_status(GatewayHealth(time="", overruns=0, clock_steps=0, sources={}, sensors={}, sinks=sinks))
        sink = metrics.open_sink(settings, context)
        guard.adopt(sink, settings, context)
        series = {
            family.name: [(*row.labels.values(), row.value) for row in family.samples] for family in sink.collect()
        }
    assert series["softsense_quality"] == [("y", 2)]
    assert series["softsense_failing"] == [("mqtt", 1), ("recorder", 0)]


@pytest.mark.slow
def test_a_gateway_serves_its_figures_and_every_metric_that_a_rule_needs(site, device, broker, scada):
    port = free_port()
    device.start().set_float(0, 20)
    bundles = {"y": linear({("a", 0, 1): 1.0}, period=200)}
    limit = {"limit": {"high": 15}}
    site.configure(bundles, {"a": holding(0)}, device.port, broker.port, sensor=limit, metrics={"port": port}).start()
    sampled = scada.next_on("sensors/y", is_good)["time"]
    softsense("lab", "add", site.config, "y", 21, "--time", sampled)
    wait_for(lambda: is_listening(port))

    def page_with_reference():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=5) as answer:
            page = answer.read().decode()
        return "softsense_reference{" in page and page

    page = wait_for(page_with_reference)
    promtool("check", "metrics", text=page)
    assert set(re.findall(r"softsense_\w+", RULES.read_text())) <= set(re.findall(r"(?m)^softsense_\w+", page))
    figures = {name: float(text) for name, text in re.findall(r'softsense_(\w+)\{sensor="y"\} (\S+)', page)}
    assert figures["interval_low"] < figures["estimate"] < figures["interval_high"]
    assert 0 < figures["correction"] == pytest.approx(figures["estimate"] - 20)
    assert (figures["reference"], figures["alarm"], figures["limit"]) == (21, 3, 15)
    assert figures["reference_timestamp_seconds"] == pytest.approx(stamp(sampled) / 1000, abs=0.001)
