"""Store and forward, restarts, and the broker's security, through the real gateway process."""

import json
import socket
import sqlite3
import subprocess
import time
import urllib.request
from contextlib import closing

import pytest

from made_up import linear
from peers.certificates import issue
from peers.mosquitto import Subscriber
from peers.programs import fill_disk, free_port, program, softsense, wait_for
from peers.wire import Wire
from site_under_test import holding, is_good, stamp
from softsense.gateway.clock.scan_clock import Moment
from softsense.sinks.store_forward.spool import Row, Spool

SCAN = 100
Y = {"y": linear({("a", 0, 1): 1}, SCAN)}
TAGS = {"a": holding(0)}


@pytest.fixture
def plc(device):
    device.start().set_float(0, 10)
    return device


def everything(scada):
    return scada.on("sensors/y") + scada.on("sensors/y/history")


@pytest.mark.parametrize("cut", ["reset", "silent loss"])
@pytest.mark.slow
def test_an_outage_with_a_kill_in_it_loses_a_second_at_most_and_nothing_stale_goes_out_live(
    site, plc, broker, scada, started, cut
):
    uplink = started(Wire(broker.port))
    mqtt = {"history_rate": 50, "history_delay": "0s"}
    site.configure(Y, TAGS, plc.port, uplink.port, f"{SCAN}ms", mqtt=mqtt).start()
    scada.next_on("sensors/y")
    if cut == "reset":
        uplink.refusing = True
        uplink.cut()
    else:
        uplink.silent = True
    time.sleep(3)
    killed = time.time() * 1000
    site.stop()
    site.start()
    time.sleep(3)
    uplink.silent = False
    uplink.refusing = False
    restored = time.time() * 1000
    seen = len(scada.on("sensors/y"))
    wait_for(lambda: scada.on("sensors/y/history"))
    wait_for(lambda: scada.on("status")[-1].get("sinks", {}).get("mqtt", {}).get("backlog") == 0)

    by_seq = {payload["seq"]: payload for payload in everything(scada)}
    assert all(by_seq[payload["seq"]] == payload for payload in everything(scada))
    first_run = sorted(seq for seq in by_seq if seq < 10**6)
    second_run = sorted(seq for seq in by_seq if seq >= 10**6)
    assert first_run == list(range(len(first_run)))
    assert second_run == list(range(10**6, 10**6 + len(second_run)))
    assert stamp(by_seq[first_run[-1]]["time"]) > killed - 1000
    assert all(stamp(payload["valid_until"]) > restored for payload in scada.on("sensors/y")[seen:])
    history = [message for message in scada.heard if message.topic.endswith("history")]
    seqs = [json.loads(message.payload)["seq"] for message in history]
    assert seqs == sorted(seqs)
    assert history[-1].timestamp - history[0].timestamp > 0.8 * (len(history) - 6) / 50


def test_a_healthy_link_leaves_the_disk_alone(site, plc, broker, scada):
    site.configure(Y, TAGS, plc.port, broker.port, f"{SCAN}ms").start()
    scada.next_on("sensors/y")
    written = {path: path.stat().st_mtime_ns for path in (site.folder / "state").iterdir()}
    wait_for(lambda: len(scada.on("sensors/y")) > 20)
    assert {path: path.stat().st_mtime_ns for path in (site.folder / "state").iterdir()} == written


def test_a_corrupt_spool_is_set_aside(site, plc, broker, scada):
    (site.folder / "state").mkdir()
    (site.folder / "state/spool.db").write_bytes(b"no database" * 1000)
    site.configure(Y, TAGS, plc.port, broker.port, f"{SCAN}ms").start()
    scada.next_on("sensors/y")
    assert (site.folder / "state/spool.damaged").read_bytes() == b"no database" * 1000


@pytest.mark.parametrize("limit", ["cap", "full disk"])
def test_a_full_spool_drops_the_oldest_and_counts_them(request, tmp_path, limit):
    folder = request.getfixturevalue("small_disk") if limit == "full disk" else tmp_path
    spool = Spool(folder / "spool.db", 2**20 if limit == "cap" else 2**30)
    for start in range(1, 10_001, 10):
        spool.add([Row(i, "y", bytes(250)) for i in range(start, start + 10)])
        if start == 501 and limit == "full disk":
            fill_disk(folder)
    stored_ids = [row.id for row in spool.read_after(0, 10**6)]
    assert 500 < len(stored_ids) == spool.rows == 10_000 - spool.dropped < 4_200
    assert stored_ids == list(range(spool.dropped + 1, 10_001))
    spool.close()
    with closing(Spool(folder / "spool.db", 2**20)) as reopened:
        assert (reopened.rows, reopened.dropped) == (len(stored_ids), spool.dropped)


def test_a_spool_from_a_newer_release_is_left_alone(site, plc):
    (site.folder / "state").mkdir()
    with closing(sqlite3.connect(site.folder / "state/spool.db")) as database:
        database.execute("PRAGMA user_version = 99")
    site.configure(Y, TAGS, plc.port, free_port(), "100ms")
    assert "newer softsense" in softsense("run", site.config, status=2).stderr


@pytest.mark.parametrize(
    ("version", "fault"), [("3.1.1", None), ("5", None), ("5", "password"), ("3.1.1", "authority"), ("3.1.1", "name")]
)
def test_tls_with_a_client_certificate_and_a_password(site, plc, broker, started, tmp_path, version, fault):
    port = free_port()
    authority = issue(tmp_path, "ca")
    issue(tmp_path, "other")
    issue(tmp_path, "client", authority)
    issue(tmp_path, "server", authority, "127.0.0.2" if fault == "name" else "127.0.0.1")
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", tmp_path / "users", "gateway", "s3cret-word"],
        check=True,
        capture_output=True,
    )
    (tmp_path / "word").write_text("s3cret-wrong" if fault == "password" else "s3cret-word\n")
    files = {"cafile": "ca.pem", "certfile": "server.pem", "keyfile": "server.key", "password_file": "users"}
    file_lines = "".join(f"{key} {tmp_path / name}\n" for key, name in files.items())
    broker.start(f"listener {port} 127.0.0.1\nrequire_certificate true\n{file_lines}")
    scada = started(Subscriber(broker.port))
    mqtt = {"version": version, "ca_file": "other.pem" if fault == "authority" else "ca.pem", "cert_file": "client.pem"}
    mqtt |= {"key_file": "client.key", "username": "gateway", "password_file": "word"}
    site.configure(Y, TAGS, plc.port, port, f"{SCAN}ms", mqtt=mqtt).start()
    if fault:
        complaint = "refused the connection" if fault == "password" else "CERTIFICATE_VERIFY_FAILED"
        wait_for(lambda: complaint in site.log.read_text())
        assert not scada.heard
    else:
        wait_for(lambda: len(scada.on("sensors/y")) > 5)
    assert "s3cret" not in site.log.read_text()


@pytest.mark.slow
def test_a_restart_is_warm_unless_a_tag_is_read_differently(site, plc, broker, scada):
    slow = {"y": linear({("a", 0, 60): 1}, SCAN)}
    site.configure(slow, TAGS, plc.port, broker.port, f"{SCAN}ms").start()
    scada.next_on("sensors/y", is_good)
    plc.set_float(0, 70)
    firsts = []
    for tags in (TAGS, {"a": holding(0, scale=0.5)}):
        site.process.terminate()
        site.process.wait()
        wait_for(lambda: scada.on("status")[-1] == {"online": False})
        site.configure(slow, tags, plc.port, broker.port, f"{SCAN}ms").start()
        firsts.append(scada.next_on("sensors/y"))
    assert "warming_up" not in firsts[0]["reasons"]
    assert 10 < firsts[0]["value"] < 50
    assert (firsts[1]["reasons"], firsts[1]["value"]) == (["warming_up"], 35)


@pytest.mark.parametrize(
    ("then", "now", "age"),
    [
        (Moment("one", 100, 5000, False), Moment("one", 400, 99, False), 300),
        (Moment("one", 100, 5000, True), Moment("two", 50, 9000, True), 4000),
        (Moment("one", 100, 5000, True), Moment("two", 150, 5001, False), None),
        (Moment("", 100, 5000, False), Moment("", 150, 5050, False), None),
    ],
)
def test_downtime_is_known_only_within_a_boot_or_by_a_synchronised_clock(then, now, age):
    assert then.age(now) == age


def test_status_metrics_and_systemd_see_a_gateway_whose_broker_is_down(site, plc, tmp_path):
    port = free_port()
    tags = TAGS | {"b": holding(2000)}
    socket_name = f"softsense-test-{free_port()}"
    site.configure({'y "1"': Y["y"]}, tags, plc.port, free_port(), f"{SCAN}ms", metrics={"port": port})
    assert "no gateway is running" in softsense("status", site.config, status=1).stderr
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{socket_name}")
        systemd.settimeout(10)
        site.start(NOTIFY_SOCKET=f"@{socket_name}", WATCHDOG_USEC="400000")
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]

    def status_with_backlog():
        status = json.loads(softsense("status", site.config, "--json").stdout)
        return status if status["sinks"]["mqtt"]["backlog"] else None

    status = wait_for(status_with_backlog)
    assert (status["tags"], status["estimates"]['y "1"']["value"]) == ({"a": 10, "b": None}, 10)
    assert "illegal address" in softsense("status", site.config).stdout
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    scraped = without_proxy.open(f"http://127.0.0.1:{port}/metrics").read().decode().splitlines()
    assert r'softsense_estimate{sensor="y \"1\""} 10.0' in scraped
    assert 'softsense_connected{sink="mqtt"} 0.0' in scraped


@pytest.mark.slow
def test_recorded_estimates_can_be_sent_again_beside_the_running_gateway(site, plc, broker, scada):
    site.configure(Y, TAGS, plc.port, broker.port, f"{SCAN}ms", recorder={}).start()
    wait_for(lambda: len(scada.on("sensors/y")) > 12)
    missed = scada.on("sensors/y")[5:10]
    span = ["--from", missed[0]["time"], "--to", missed[-1]["time"]]
    assert "5 estimates" in softsense("resend", site.config, *span).stdout
    wait_for(lambda: scada.on("sensors/y/history")[-5:] == missed)
    assert all(status["online"] for status in scada.on("status"))
    broker.deny("softsense/unit1/sensors/y/history")
    assert (
        "refuses messages on softsense/unit1/sensors/y/history"
        in softsense("resend", site.config, *span, status=2).stderr
    )
