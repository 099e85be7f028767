"""A right installation, and then one mistake at a time, between libmodbus and Mosquitto."""

import hashlib
import json
import signal
import socket
import struct
import subprocess
import time
import tomllib
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
import tomli_w
from click.testing import CliRunner

from made_up import linear_arrays, linear_member
from peers.certificates import issue
from peers.libmodbus import Libmodbus, SerialLine
from peers.mosquitto import Mosquitto, WithoutVersion5
from peers.node import OpcUaServer, decode_sparkplug
from peers.programs import fill_disk, free_port, is_listening, program, softsense, wait_for
from peers.wire import exception
from site_under_test import holding
from softsense.bundle import build
from softsense.cli import softsense as cli
from softsense.commission.checks.certificates import check_files
from softsense.gateway import control_port
from softsense.gateway.config.load import load_config
from softsense.sensor.spec import Grid, Input, Output, Spec
from softsense.settings.limits import IDLE_SECONDS

INPUTS = [
    Input("load", 330, 600, unit="MW"),
    Input("flow", 17_500, 21_000, unit="m3/h"),
    Input("draught", -150, 40, unit="Pa"),
    Input("gas °C", 105, 135, unit="degC"),
    Input("pH", 5.2, 5.9),
    Input("count", 900_000, 1_300_000),
    Input("steam", 1_000, 1_900, unit="t/h"),
]
TAGS = {
    "load": holding(0),
    "flow": holding(2),
    "draught": holding(4),
    "gas °C": holding(6),
    "pH": holding(20, "int16", table="input", scale=0.01),
    "count": holding(30, "int32"),
    "steam": holding(40, "float64"),
}
TRUE = [471.37, 19_212.6, -81.44, 121.93, 5.53, 1_104_321, 1_423.71]
RULES = {"min": 0, "max": 2e6, "fallback": 5}


def model(verdict="usable", period=1000):
    member = linear_member([(entry.tag, 1, 1) for entry in INPUTS], period)
    spec = Spec(Grid(period), tuple(INPUTS), (member,), Output("y", 2.0, "mg/m3"), 3 * period, verdict=verdict)
    return build(spec, [linear_arrays([1] * len(INPUTS))])


def put(device, table, address, layout, *values, order="ABCD"):
    """Store values, packed by the `struct` format `layout`, in the device's registers."""
    content = struct.pack(layout, *values)
    endian = "<" if order in ("BADC", "DCBA") else ">"
    words = struct.unpack(f"{endian}{len(content) // 2}H", content)
    device.set(table, address, words[::-1] if order in ("CDAB", "DCBA") else words)


def fill(device, order="ABCD"):
    for i, value in enumerate(TRUE[:4]):
        put(device, "holding", 2 * i, ">f", value, order=order)
    put(device, "input", 20, ">h", 553, order=order)
    put(device, "holding", 30, ">i", TRUE[5], order=order)
    put(device, "holding", 40, ">d", TRUE[6], order=order)


@pytest.fixture
def commission(site, device, broker, scada, monkeypatch):
    """Run the command on the right config with `changes`, and return the findings that have this `result`.

    Each change is a dotted path and its new value, or None to remove the key.
    """
    monkeypatch.setattr("softsense.commission.checks.links.PAUSE", 0.01)
    monkeypatch.setattr("softsense.commission.checks.brokers.ECHO_TIME", 0.5)
    fill(device.start())
    site.configure({"y": model()}, TAGS, device.port, broker.port, "1s", source={"timeout": "200ms"})
    right = tomllib.loads(site.config.read_text(encoding="utf-8"))

    def commission(changes=(), *options, status=1, result="fail"):
        document = deepcopy(right)
        for path, value in dict(changes).items():
            *parents, key = path.split(".")
            table = document
            for parent in parents:
                table = table.setdefault(parent, {})
            if value is None:
                del table[key]
            else:
                table[key] = deepcopy(value)  # a later change may reach into it
        site.config.write_text(tomli_w.dumps(document), encoding="utf-8")
        done = CliRunner().invoke(cli, ["commission", str(site.config), "--json", *options], catch_exceptions=False)
        assert done.exit_code == status, done.output
        if status == 2:
            return done.output
        return [finding for finding in json.loads(done.stdout)["checks"] if finding["result"] == result]

    return commission


def only(findings, check, subject, words):
    """Return the single finding, after checking it. A failed trial estimate is ignored: it follows from the rest."""
    (finding,) = [finding for finding in findings if finding["check"] != "estimate"]
    assert finding["check"] == check
    assert finding["subject"] == subject
    assert words in f"{finding['detail']} {finding['remedy']}"
    return finding


def suggested_lines(findings):
    return tomllib.loads("\n".join(finding["line"] for finding in findings))


def test_a_right_installation_passes_and_writes_and_publishes_nothing(commission, site, wire, scada):
    commission(
        {"sources.plc.port": wire.port, "write_back.sensors.y": {"source": "plc", "address": 100, **RULES}}, status=0
    )
    done = softsense("commission", "--report", "acceptance.html", cwd=site.folder)
    assert f"{sum(TRUE):.0f} mg/m3" in done.stdout
    assert {request.function for request in wire.requests} == {3, 4}
    assert {message.topic for message in scada.heard} == {"softsense/unit1/commission"}
    assert not (site.folder / "state").exists()
    page = (site.folder / "acceptance.html").read_text(encoding="utf-8")
    for name in ("gateway.toml", "y.model"):
        assert hashlib.sha256((site.folder / name).read_bytes()).hexdigest() in page


@pytest.mark.parametrize("real", ["ABCD", "CDAB", "BADC", "DCBA"])
def test_every_wrong_byte_order_of_every_type_is_named(commission, device, real):
    fill(device, real)
    right = {f"tags.{tag}.order": real for tag in TAGS}
    for wrong in {"ABCD", "CDAB", "BADC", "DCBA"} - {real}:
        unchanged = {"pH"} if (wrong in ("BADC", "DCBA")) == (real in ("BADC", "DCBA")) else set()
        for tags in [*([tag] for tag in TAGS.keys() - unchanged), TAGS]:
            findings = commission(right | {f"tags.{tag}.order": wrong for tag in tags})
            lines = suggested_lines(findings)
            assert lines.keys() == set(tags) - unchanged
            for tag, line in lines.items():
                order = line.pop("order", "ABCD")
                assert line == TAGS[tag]
                assert order == real or (tag == "pH" and (order, real) in [("ABCD", "CDAB"), ("BADC", "DCBA")])


@pytest.mark.parametrize(
    ("tag", "change", "words"),
    [
        ("load", {"type": "int32"}, "the type float32"),
        ("count", {"type": "float32"}, "the type int32"),
        ("steam", {"type": "float32"}, "the type float64"),
        ("pH", {"type": "float32"}, "the type int16"),
        ("pH", {"table": "holding"}, "the input table"),
        ("load", {"table": "input"}, "the holding table"),
        ("count", {"address": 31}, "the address 30"),
        ("steam", {"address": 39}, "the address 40"),
        ("pH", {"address": 21}, "the address 20"),
        ("load", {"address": 40_001}, "which a list writes 40001"),
        ("pH", {"scale": 1.0}, "100 times the value"),
        ("pH", {"scale": 0.1}, "10 times the value"),
        ("flow", {"scale": 0.001}, "0.001 times the value"),
    ],
)
def test_a_wrong_line_is_given_back_right(commission, tag, change, words):
    finding = only(commission({f"tags.{tag}": TAGS[tag] | change}), "tag", tag, words)
    assert tomllib.loads(finding["line"]) == {tag: TAGS[tag]}


@pytest.mark.parametrize("step", [1, -1])
def test_a_whole_list_that_is_off_by_one_is_not_taken_for_a_byte_order(commission, step):
    tags = [tag for tag in TAGS if TAGS[tag]["address"] + step >= 0]
    findings = commission({f"tags.{tag}.address": TAGS[tag]["address"] + step for tag in tags})
    lines = suggested_lines(findings)
    assert lines == {tag: TAGS[tag] for tag in lines}
    assert len(lines) >= len(tags) - 1


@pytest.mark.parametrize(
    ("tag", "layout", "served", "words"),
    [
        ("gas °C", ">f", TRUE[3] + 273.15, "K where °C"),
        ("gas °C", ">f", TRUE[3] * 1.8 + 32, "°F where °C"),
        ("steam", ">d", TRUE[6] / 3.6, "kg/s where t/h"),
    ],
)
def test_another_unit_is_named_and_its_line_fixes_it(commission, device, tag, layout, served, words):
    put(device, "holding", TAGS[tag]["address"], layout, served)
    line = tomllib.loads(only(commission(), "tag", tag, words)["line"])[tag]
    assert served * line.get("scale", 1) + line.get("offset", 0) == pytest.approx(TRUE[list(TAGS).index(tag)], 1e-4)


def test_two_tags_the_wrong_way_round_and_one_pasted_twice(commission):
    findings = commission({"tags.load": TAGS["flow"], "tags.flow": TAGS["load"]})
    assert suggested_lines(findings) == {tag: TAGS[tag] for tag in ("load", "flow")}
    assert any(
        "same place as load" in finding["detail"] for finding in commission({"tags.steam": TAGS["load"] | {"scale": 3}})
    )


@pytest.mark.parametrize(
    ("changes", "check", "subject", "words"),
    [
        ({"sources.plc.port": free_port()}, "link", "plc", "check host and port"),
        ({"sources.plc.protocol": "modbus-rtu-over-tcp"}, "link", "plc", "protocol"),
        ({"tags.count.address": 5_000}, "tag", "count", "check table and address"),
        ({"tags.pH": None}, "model", "y", "needs 'pH'; add each to [tags]"),
        ({"sensors.y.model": "z.model"}, "model", "y", "z.model cannot be read"),
        ({"gateway.scan": "5s"}, "model", "y", "scan at least as often"),
        ({"gateway.state_dir": "y.model/state"}, "disk", "state", "set gateway.state_dir"),
        ({"mqtt.port": free_port()}, "broker", "mqtt", "that the broker is running"),
        ({"mqtt.tls": True}, "broker", "mqtt", "tls"),
        ({"mqtt.ca_file": "none.pem"}, "broker", "mqtt", "none.pem cannot be used"),
        (
            {"write_back.sensors.y": {"source": "plc", "address": 28, **RULES}},
            "output",
            "write_back",
            "overwrite the tag 'count'",
        ),
    ],
)
def test_a_mistake_in_the_config_is_named_with_its_remedy(commission, changes, check, subject, words):
    only(commission(changes), check, subject, words)


def test_an_unreadable_config_is_status_2(commission):
    assert "choose ABCD" in commission({"tags.load.order": "ACBD"}, status=2)


def test_a_damaged_model_and_one_without_skill(commission, site):
    path = site.folder / "y.model"
    model("no_skill").save(path)
    only(commission(), "model", "y", "no skill")
    path.write_bytes(path.read_bytes()[:-40])
    only(commission(), "model", "y", "copy it again")


def test_a_wrong_unit_id_a_slow_device_and_a_taken_port(commission, wire, device):
    wire.fault = lambda request, reply: reply if request.unit == 1 else exception(request, 11)
    assert only(commission({"sources.plc.port": wire.port, "sources.plc.unit": 9}), "link", "plc", "unit 1 answers")

    def slow(request, reply):
        time.sleep(0.03)
        return reply

    wire.fault = slow
    only(commission({"sources.plc.port": wire.port, "gateway.scan": "50ms"}), "timing", "scan", "lengthen gateway.scan")
    taken = {"port": device.port, "sensors": {"y": {"address": 0, **RULES}}}
    only(commission({"modbus_server": taken}), "output", "modbus_server", "a free port")


def test_a_clock_in_1970_a_full_disk_and_a_stopped_plant(commission, small_disk, monkeypatch):
    fill_disk(small_disk)
    only(commission({"gateway.state_dir": str(small_disk)}), "disk", "state", "free some space")
    (stopped,) = commission({"sensors.y.running_when": "load > 590"})
    assert "with the plant running" in stopped["remedy"]
    monkeypatch.setattr("softsense.gateway.clock.scan_clock.wall_ms", lambda: 86_400_000.0)
    only(commission(), "clock", "time", "set the clock")


def test_a_brokers_certificates_logins_and_access_list(commission, tmp_path, started):
    authority = issue(tmp_path, "ca", days=900)
    for name, days in {"broker": 900, "old": -1, "soon": 20}.items():
        issue(tmp_path, name, authority, days=days)
    issue(tmp_path, "other", days=900)
    folder = tmp_path / "secure"
    folder.mkdir()
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", folder / "passwords", "unit1", "right"], check=True)
    (folder / "acl").write_text("user unit1\ntopic readwrite softsense/unit1/#\n")
    secure = started(Mosquitto(folder)).start(
        f"certfile {tmp_path}/broker.pem\nkeyfile {tmp_path}/broker.key\n"
        f"password_file {folder}/passwords\nacl_file {folder}/acl"
    )
    for word in ("right", "wrong"):
        (tmp_path / word).write_text(word)
    right = {
        "mqtt.port": secure.port,
        "mqtt.ca_file": "ca.pem",
        "mqtt.username": "unit1",
        "mqtt.password_file": "right",
    }
    soon = commission(right | {"mqtt.cert_file": "soon.pem", "mqtt.key_file": "soon.key"}, status=0, result="warn")
    assert {"soon.pem", "right"} <= {finding["subject"] for finding in soon}
    only(
        commission(right | {"mqtt.cert_file": "old.pem", "mqtt.key_file": "old.key"}),
        "certificate",
        "old.pem",
        "expired",
    )
    only(commission(right | {"mqtt.ca_file": "other.pem"}), "broker", "mqtt", "set ca_file")
    only(commission(right | {"mqtt.host": "localhost"}), "broker", "mqtt", "in the broker's certificate")
    only(commission(right | {"mqtt.password_file": "wrong"}), "broker", "mqtt", "check username and password")
    only(commission(right | {"gateway.name": "unit2"}), "broker", "mqtt", "access list")
    only(commission({"mqtt.port": secure.port}), "broker", "mqtt", "tls")


@pytest.mark.parametrize("version", ["3.1.1", "5", "a broker without 5"])
@pytest.mark.parametrize("topic", ["softsense/unit1/sensors/y/history", "spBv1.0/plant/NDATA/unit1"])
def test_a_topic_that_the_access_list_denies_is_named(commission, broker, scada, started, version, topic):
    kind = "mqtt" if topic.startswith("softsense") else "sparkplug"
    link = {"host": "127.0.0.1", "port": broker.port, "version": version}
    if version == "a broker without 5":
        link = {"host": "127.0.0.1", "port": started(WithoutVersion5(broker.port)).port}
    changes = {"mqtt": link, "sparkplug": link | {"group": "plant"}}
    broker.deny(topic)
    only(commission(changes), "broker", kind, topic)
    if "version" in link:
        assert {message.topic for message in scada.heard} == {"softsense/unit1/commission"}


@pytest.mark.parametrize("version", ["3.1.1", "5"])
def test_a_broker_without_retained_messages_is_noticed(commission, tmp_path, started, version):
    (tmp_path / "plain").mkdir()
    plain = started(Mosquitto(tmp_path / "plain")).start("retain_available false")
    warnings = commission({"mqtt.port": plain.port, "mqtt.version": version}, status=0, result="warn")
    assert any("no retained messages" in finding["detail"] for finding in warnings)


def test_a_loop_test_reaches_a_sparkplug_host(commission, broker, scada):
    changes = {"sparkplug": {"host": "127.0.0.1", "port": broker.port, "group": "plant"}}
    commission(changes, "--loop-test", "y", "123.5", "--loop-for", "1s", status=0)
    data = decode_sparkplug([message.payload for message in scada.heard if "/NDATA/" in message.topic])
    assert (data[0]["named"]["y/value"]["value"], data[0]["named"]["y/seq"]["value"]) == (123.5, None)


def test_a_port_that_ignores_the_tls_handshake_is_not_blamed_on_the_cable(commission, monkeypatch):
    monkeypatch.setattr("softsense.mqtt.connection.ANSWER_TIME", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        findings = commission({"mqtt.port": silent.getsockname()[1], "mqtt.tls": True})
    only(findings, "broker", "mqtt", "does not seem to speak TLS")


def test_it_runs_beside_its_own_gateway_and_notices_another_of_the_same_name(commission, site, scada):
    site.start()
    scada.next_on("sensors/y")
    commission(status=0)
    assert "stop the gateway first" in commission({}, "--loop-test", "y", "1", status=2)
    only(commission({"gateway.state_dir": "elsewhere"}), "broker", "mqtt", "another gateway is online")
    assert site.log.read_text().count("connected to the broker") == 1


def test_a_serial_line_is_left_to_the_gateway_that_has_it(commission, site, libmodbus_binary, tmp_path, started, scada):
    line = started(SerialLine(tmp_path)).start()
    fill(started(Libmodbus(libmodbus_binary, tmp_path)).start(line=line.far))
    serial = {"sources.plc": {"protocol": "modbus-rtu", "device": str(line.near), "parity": "none"}}
    only(commission(serial | {"tags.load.order": "CDAB"}), "tag", "load", "the byte order ABCD")
    only(commission(serial | {"sources.plc.device": "/dev/ttyNONE"}), "link", "plc", "dialout")
    commission(serial, status=0)
    site.start()
    scada.next_on("sensors/y")
    scada.next_on("sensors/y")
    beside = commission(serial, status=0, result="warn")
    assert any("one master" in finding["detail"] for finding in beside)


def test_an_opc_ua_node_that_is_misspelt_or_in_another_scale(commission, tmp_path, started):
    server = started(OpcUaServer(tmp_path)).start()
    server.set(a=TRUE[0] * 1000)
    dcs = {"sources.dcs": {"protocol": "opcua", "url": server.url, "security": "none"}}
    only(commission(dcs | {"tags.load": {"source": "dcs", "node": "ns=1;s=a"}}), "tag", "load", "1000 times")
    only(commission(dcs | {"tags.load": {"source": "dcs", "node": "ns=1;s=none"}}), "tag", "load", "namespace index")


def test_a_loop_test_reaches_scada_and_the_plc_marked_and_leaves_the_block_bad(commission, wire, scada):
    blocks = []

    def note(request, reply):
        if request.function == 16:
            blocks.append(struct.unpack(">fH", request.content[13:19]))
        return reply

    wire.fault = note
    changes = {"sources.plc.port": wire.port, "write_back.sensors.y": {"source": "plc", "address": 100, **RULES}}
    findings = commission(changes, "--loop-test", "y", "123.5", "--loop-for", "1s", status=0, result="pass")
    assert {finding["subject"] for finding in findings if finding["check"] == "loop test"} == {"mqtt", "write_back"}
    assert set(blocks[:-1]) == {(123.5, 1)}
    assert blocks[-1] == (5, 0)
    payloads = wait_for(lambda: scada.on("sensors/y"))
    published = {(payload["value"], payload["quality"], *payload["reasons"]) for payload in payloads}
    assert published == {(123.5, "uncertain", "loop_test")}


def test_a_draft_beside_the_running_config_sees_that_gateway(commission, site, device, scada):
    site.start()
    scada.next_on("sensors/y")
    site.config = site.folder / "draft.toml"
    changes = {"write_back.sensors.y": {"source": "plc", "address": 100, **RULES}}
    commission(changes, status=0)
    assert "stop the gateway first" in commission(changes | {"mqtt": None}, "--loop-test", "y", "1", status=2)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["modbus", "opcua"])
def test_a_loop_test_leaves_alone_a_block_that_another_gateway_writes(commission, site, tmp_path, started, protocol):
    changes = {"mqtt": None, "write_back.sensors.y": {"source": "plc", "address": 100, **RULES}}
    if protocol == "opcua":
        server = started(OpcUaServer(tmp_path)).start()
        nodes = {f"{name}_node": f"ns=1;s={name}" for name in ("value", "quality", "heartbeat", "age")}
        changes["sources.dcs"] = {"protocol": "opcua", "url": server.url, "security": "none"}
        changes["write_back.sensors.y"] = {"source": "dcs", **nodes, **RULES}
    loop_test = ("--loop-test", "y", "1", "--loop-for", "1s")
    commission(changes, *loop_test, status=0)
    wait_for(site.start().status)
    only(commission(changes | {"gateway.state_dir": "elsewhere"}, *loop_test), "loop test", "y", "heartbeat")


def test_a_gateway_that_does_not_answer_is_not_taken_for_stopped(commission, site, monkeypatch):
    assert control_port.ANSWER_TIMEOUT_SECONDS < IDLE_SECONDS  # Otherwise the port hangs up first.
    wait_for(site.start().status)
    site.process.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(control_port, "ANSWER_TIMEOUT_SECONDS", 0.2)
    assert "is running, but has not answered" in commission({}, "--loop-test", "y", "1", status=2)
    model(period=2000).save(site.folder / "new.model")
    for words in (["reload", site.config], ["deploy", site.config, "y", site.folder / "new.model"]):
        assert "is running, but has not answered" in CliRunner().invoke(cli, list(map(str, words))).output
    site.stop()
    assert site.status() is None


@pytest.mark.parametrize(
    ("key", "names", "result"),
    [
        ("cert_file", ["old", "ca"], "fail"),
        ("cert_file", ["new", "old"], "fail"),
        ("cert_file", ["new", "ca"], "pass"),
        ("ca_file", ["old", "ca"], "pass"),
    ],
)
def test_a_chain_is_as_good_as_its_worst_link_and_a_bundle_as_its_best(site, key, names, result):
    authority = issue(site.folder, "ca", days=900)
    issue(site.folder, "old", authority, days=-1)
    issue(site.folder, "new", authority, days=900)
    (site.folder / "both.pem").write_text("".join((site.folder / f"{name}.pem").read_text() for name in names))
    site.configure({"y": model()}, TAGS, free_port(), free_port(), mqtt={key: "both.pem"})
    assert [finding.result for finding in check_files(load_config(site.config))] == [result]


def test_the_page_is_checked_and_shows_a_loop_test(commission, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        only(commission({"web": {"port": port}}), "output", "web", "cannot listen")
    only(commission({"web": {"port": port, "password_file": "absent"}}), "output", "web", "password_file")

    def shown():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/api/sensors", timeout=20) as answer:
            return json.load(answer)["sensors"][0]["estimate"]

    with ThreadPoolExecutor() as pool:
        seen = pool.submit(wait_for, lambda: is_listening(port) and shown())
        commission({"web": {"port": port}}, "--loop-test", "y", "123.5", "--loop-for", "2s", status=0)
    assert (seen.result()["value"], seen.result()["reasons"]) == (123.5, ["loop_test"])
