"""The page's server: whom it answers, what it lets a person change, and its trend."""

import http.client
import json
import math
import socket
import ssl
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec import structs

from made_up import linear, with_spec
from peers.certificates import issue
from peers.programs import free_port, is_listening, softsense, wait_for
from site_under_test import holding
from softsense.errors import InputError
from softsense.settings.toml import convert
from softsense.sinks import Context, Message, Payload
from softsense.sinks.health import GatewayHealth, SinkHealth
from softsense.sinks.recorder import file as recording
from softsense.sinks.web import access, live, sink
from softsense.sinks.web.trend import index
from softsense.times import format_stamp

PASSWORD = "correct horse"
JSON = {"Content-Type": "application/json"}
LAB = {"sensor": "y", "time": "2027-01-05T08:00:00Z", "value": 12.5, "by": "Kim", "password": PASSWORD}


def ask(port, path, change=None, headers=JSON, tls=None):
    """Give the status and the JSON of an answer."""
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    if tls:
        link = http.client.HTTPSConnection("127.0.0.1", port, timeout=20, context=tls)
    with closing(link):
        link.request("POST" if change else "GET", path, change and json.dumps(change), headers)
        answer = link.getresponse()
        return answer.status, json.load(answer)


def payload(stamp, value, valid_for=3_000, unit="mg/m3"):
    return Payload(
        time=format_stamp(stamp),
        valid_until=format_stamp(stamp + valid_for),
        seq=0,
        **dict.fromkeys(("value", "low", "high", "raw"), value),
        unit=unit,
        quality="bad" if value is None else "good",
        reasons=(),
        model="",
    )


@pytest.fixture
def open_page(tmp_path, started, monkeypatch):
    """Open the sink in this process. What it asks of the gateway is noted in `requests`."""
    monkeypatch.setenv("PAGE_PASSWORD", PASSWORD)

    def open_page(**settings):
        page = SimpleNamespace(port=free_port(), requests=[])
        context = Context(
            gateway_name="unit1",
            state_dir=tmp_path,
            scan=1000,
            tags=["a"],
            sensors={"y": linear({("a", 0, 1): 1.0})},
            sources={},
            submit=None,
            add_lab_result=None,
            ask=lambda *request: page.requests.append(request),
        )
        page.context = context
        page.sink = sink.open_sink(convert({"port": page.port, **settings}, sink.Settings), context)
        started(SimpleNamespace(stop=page.sink.close))
        return page

    return open_page


@pytest.mark.parametrize(("valid_for", "value"), [(60, 7.0), (0, None)])
def test_an_estimate_that_has_expired_is_not_given(open_page, valid_for, value):
    page = open_page()
    page.sink.publish([Message("y", payload(0, 7.0), time.monotonic(), time.monotonic() + valid_for)])
    (sensor,) = ask(page.port, "/api/sensors")[1]["sensors"]
    assert (sensor["estimate"] or {}).get("value") == value


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "Unit1.Plant.Example"}, 200),
        ({"Host": "other.example"}, 421),
        ({"Host": "127.0.0.1.other.example"}, 421),
        ({"Host": "192.0.2.1"}, 421),
        ({"Host": "["}, 421),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_only_its_own_names_and_its_own_page_are_answered(open_page, headers, status):
    page = open_page(names=["unit1.plant.example"], password_env="PAGE_PASSWORD")
    assert ask(page.port, "/api/sensors", headers=headers)[0] == status
    assert ask(page.port, "/api/lab", LAB, JSON | headers)[0] == status
    assert len(page.requests) == (status == 200)


def test_a_change_needs_the_password_and_a_wrong_one_brings_a_pause(open_page, monkeypatch):
    read_only = open_page()
    assert ask(read_only.port, "/api/lab", LAB | {"password": ""})[0] == 403
    monkeypatch.setattr(access, "PAUSE_SECONDS", 1.0)
    page = open_page(password_env="PAGE_PASSWORD")
    assert ask(page.port, "/api/lab", LAB, {"Content-Type": "text/plain"})[0] == 415
    assert ask(page.port, "/api/lab", LAB | {"password": "wrông"})[0] == 403
    assert ask(page.port, "/api/lab", LAB)[0] == 429
    assert page.requests == read_only.requests == []
    wait_for(lambda: ask(page.port, "/api/lab", LAB)[0] == 200)
    assert page.requests == [("lab", "y", datetime(2027, 1, 5, 8, tzinfo=UTC).timestamp() * 1000, 12.5)]


@pytest.mark.parametrize(
    "mistake", [{"value": math.nan}, {"value": None}, {"time": "2027-01-05 08:00"}, {"by": " "}, {"sensor": "z"}]
)
def test_a_faulty_change_is_refused(open_page, mistake):
    page = open_page(password_env="PAGE_PASSWORD")
    assert ask(page.port, "/api/lab", LAB | mistake)[0] in (400, 404)
    assert not page.requests


def test_a_password_needs_tls_off_loopback(open_page, tmp_path):
    with pytest.raises(InputError, match="unencrypted"):
        convert({"host": "0.0.0.0", "password_env": "PAGE_PASSWORD"}, sink.Settings)
    issue(tmp_path, "page", issue(tmp_path, "authority"))
    files = {"cert_file": str(tmp_path / "page.pem"), "key_file": str(tmp_path / "page.key")}
    page = open_page(password_env="PAGE_PASSWORD", **files)
    with pytest.raises((OSError, http.client.HTTPException)):
        ask(page.port, "/api/lab", LAB)
    assert ask(page.port, "/api/lab", LAB, tls=ssl.create_default_context(cafile=tmp_path / "authority.pem"))[0] == 200
    assert len(page.requests) == 1
    assert page.sink.can_keep(None)
    issue(tmp_path, "page")
    assert not page.sink.can_keep(None)


def test_bad_requests_get_a_refusal_and_harm_nothing(open_page, caplog):
    page = open_page()
    for query in ("", "sensor=y&from=x", "sensor=y&from=9&to=1", "sensor=y&from=0", "sensor=y&step=-1"):
        assert ask(page.port, f"/api/trend?{query}")[0] == 400
    assert ask(page.port, "/api/trend?sensor=y&from=10min")[0] == 200
    assert ask(page.port, "/../settings.py")[0] == 404
    rng = np.random.default_rng(0)
    for _ in range(30):
        with socket.create_connection(("127.0.0.1", page.port), timeout=20) as link:
            link.sendall(rng.bytes(rng.integers(1, 200)) + b"\r\n\r\n")
            assert link.recv(100).startswith(b"HTTP/1.1 4")
    assert ask(page.port, "/api/gateway")[0] == 200
    assert "Traceback" not in caplog.text


def record(folder, stamps, values, references=()):
    for rows in np.array_split(np.arange(len(stamps)), 70):
        estimates = [("y", payload(stamps[row], values[row])) for row in rows]
        batch = recording.Batch([], [stamps[rows[-1]]], [b""], estimates)
        recording.append(folder / recording.FILE, batch, 2**30)
    recording.append(folder / recording.FILE, recording.Batch([], references=list(references)), 2**30)


def whole_trend(page, query):
    def answer():
        trend = ask(page.port, f"/api/trend?sensor=y&{query}")[1]
        return not trend["note"] and trend

    return wait_for(answer)


@pytest.mark.parametrize("step", [7_000, 60_000, 600_000])
def test_a_thinned_trend_keeps_every_peak_and_bad_spell(open_page, tmp_path, step):
    rng = np.random.default_rng(step)
    start = (round(time.time()) - 10_000) * 1000
    stamps = list(range(start, start + 4_000_000, 1000))
    values = [None if rng.random() < 0.002 else rng.standard_cauchy() for _ in stamps]
    references = [
        recording.StoredReference("y", start + 5, 1.0, start, "used", 1.0, False),
        recording.StoredReference("y", start + 6, 2.0, start, "used", 1.0, False),
        recording.StoredReference("y", start + 5, math.nan, start, "retracted", 1.0, False),
        recording.StoredReference("y", stamps[-1], 3.0, start, "used", 1.0, True),
    ]
    record(tmp_path, stamps[:3900], values[:3900], references)
    page = open_page()
    page.sink.publish([Message("y", payload(*row), 0, 0) for row in zip(stamps[3800:], values[3800:], strict=True)])
    trend = whole_trend(page, f"from={start}&to={stamps[-1] + 1}&step={step}")

    expected = {}
    for stamp, value in zip(stamps, values, strict=True):
        expected.setdefault(stamp // step, []).append(value)
    numbers = [[value for value in group if value is not None] for group in expected.values()]
    assert trend["points"]["max"] == [max(group, default=None) for group in numbers]
    assert trend["points"]["min"] == [min(group, default=None) for group in numbers]
    assert trend["points"]["quality"] == [2 if None in group else 0 for group in expected.values()]
    assert trend["points"]["analyser_max"][-1] == 3
    assert trend["lab_results"] == [{"time": start + 6, "value": 2.0, "fate": "used"}]


@pytest.mark.parametrize("step", [7_000, 60_000])
def test_no_value_of_an_earlier_unit_is_shown_with_the_new_one(open_page, tmp_path, step):
    start = (round(time.time()) - 1_000) * 1000
    lab_result = recording.StoredReference("y", start + 5, 1.0, start, "used", 1.0, False)
    record(tmp_path, list(range(start, start + 100_000, 1000)), [1.0] * 100, [lab_result])
    page = open_page()
    page.sink.publish([Message("y", payload(start + 99_000, 1.0), 0, time.monotonic() + 60)])
    spec = page.context.sensors["y"].spec
    in_ppm = with_spec(page.context.sensors["y"], output=structs.replace(spec.output, unit="ppm"))

    page.sink.on_reload(replace(page.context, sensors={"y": in_ppm}))
    assert ask(page.port, "/api/sensor?sensor=y")[1]["estimate"] is None

    stamp = start + 200_000
    batch = recording.Batch([], [stamp], [b""], [("y", payload(stamp, 2.0, unit="ppm"))])
    recording.append(tmp_path / recording.FILE, batch, 2**30)
    trend = whole_trend(page, f"step={step}")
    assert (trend["points"]["min"], trend["lab_results"]) == ([2.0], [])


def test_open_pages_do_not_unpack_a_recording_that_has_not_changed(tmp_path, monkeypatch):
    recording.append(tmp_path / recording.FILE, recording.Batch([], [1], [b""]), 2**30)
    unpacked = []
    monkeypatch.setattr(index, "_checksum", lambda batch: unpacked.append(batch) or 7)
    trend_index = index.TrendIndex(tmp_path)
    assert all(trend_index.catch_up() for _ in range(10))
    assert len(unpacked) == 2  # It is taken in once, and checked once.


def test_a_link_that_is_down_and_a_scan_that_hangs_are_told(open_page, monkeypatch):
    page = open_page()
    sinks = {"mqtt": SinkHealth(connected=False), "recorder": SinkHealth(connected=True)}
    page.sink.on_status(GatewayHealth(time="", overruns=0, clock_steps=0, sources={}, sensors={}, sinks=sinks))
    page.sink.on_scan(0, np.ones(1))
    assert ask(page.port, "/api/gateway")[1]["is_scanning"]
    assert ask(page.port, "/api/sensors")[1]["failing_links"] == ["mqtt"]

    monkeypatch.setattr(live, "LATE_SCANS", 0)
    monkeypatch.setattr(live, "MIN_TAG_LIFETIME", 0)
    page.sink.on_scan(0, np.ones(1))
    answer = ask(page.port, "/api/gateway")[1]
    assert (answer["is_scanning"], answer["tags"]) == (False, [["a", None]])


def test_a_lab_result_is_logged_with_every_digit(open_page, caplog):
    caplog.set_level("INFO")
    ask(open_page(password_env="PAGE_PASSWORD").port, "/api/lab", LAB | {"value": 1234567.8})
    assert "Kim entered the lab result 1234567.8 " in caplog.text


def test_the_index_follows_a_recording_that_is_replaced_and_outlives_damage(open_page, tmp_path):
    start = (round(time.time()) - 10_000) * 1000
    page = open_page()
    query = f"from={start - 60_000}&to={start + 600_000}&step=60000"
    for value in (1.0, 2.0):
        (tmp_path / recording.FILE).unlink(missing_ok=True)
        first = start + int(value)
        record(tmp_path, list(range(first, first + int(value) * 100_000, 1000)), [value] * 200)
        recording.append(tmp_path / recording.FILE, recording.Batch([], [first], [b""]), 2**30)
        assert set(whole_trend(page, query)["points"]["min"]) == {value}
    (tmp_path / "trend.db").write_bytes(b"damage" * 1000)
    assert set(whole_trend(page, query)["points"]["min"]) == {2.0}


@pytest.mark.slow
def test_a_port_alone_is_enough_and_a_reload_is_followed(site, device):
    port = free_port()
    device.start().set_float(0, 40)
    model = linear({("a", 0, 1): 1.0}, period=200)

    def configure(bundles, tags):
        site.configure(bundles, tags, device.port, 1, web={"port": port})
        before, after = site.config.read_text().split("[mqtt]")
        site.config.write_text(before + after[after.index("[web]") :])

    def values():
        sensors = ask(port, "/api/sensors")[1]["sensors"]
        return {sensor["name"]: (sensor["estimate"] or {}).get("value") for sensor in sensors}

    configure({"y": model}, {"a": holding(0)})
    site.start()
    wait_for(lambda: is_listening(port) and values() == {"y": 40})
    assert 40 in ask(port, "/api/trend?sensor=y")[1]["points"]["max"]
    assert "add [recorder]" in ask(port, "/api/why?sensor=y")[1]["error"]
    configure({"z": model}, {"first": holding(2), "a": holding(0)})
    softsense("reload", site.config)
    wait_for(lambda: values() == {"z": 40})
    assert ask(port, "/api/sensor?sensor=z")[1]["inputs"][0]["value"] == 40


@pytest.mark.slow
@pytest.mark.parametrize("is_on", [False, True])
def test_the_page_is_loaded_only_when_it_is_on(site, device, broker, is_on):
    sections = {"web": {"port": free_port()}} if is_on else {}
    model = linear({("a", 0, 1): 1.0}, period=200)
    site.configure({"y": model}, {"a": holding(0)}, device.start().port, broker.port, **sections)
    wait_for(site.start(PYTHONPROFILEIMPORTTIME="1").status)
    assert ("softsense.sinks.web" in site.logged()) == is_on
    assert "softsense.gateway.why" not in site.logged()
