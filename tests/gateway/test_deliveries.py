"""The sinks let go of an estimate only once Mosquitto has really taken it, whatever its access list and its limits."""

import json
import subprocess
import time
import tracemalloc
from concurrent.futures import Future
from contextlib import closing, suppress
from itertools import count
from types import SimpleNamespace

import msgspec
import pytest

from made_up import linear
from peers.mosquitto import OverQuota, Subscriber, WithoutVersion5, refusing_subscriptions
from peers.node import decode_sparkplug, encode_sparkplug
from peers.programs import program, wait_for
from peers.wire import Wire
from softsense.settings.toml import convert
from softsense.sinks import Context, Message, Payload
from softsense.sinks.mqtt import sink as mqtt
from softsense.sinks.sparkplug import sink as sparkplug
from softsense.sinks.store_forward.spool import Row, Spool
from softsense.times import format_stamp

LIVE = "softsense/unit1/sensors/y"
HISTORY = f"{LIVE}/history"
NBIRTH, NDATA, NCMD, NDEATH = (f"spBv1.0/plant/{verb}/unit1" for verb in ("NBIRTH", "NDATA", "NCMD", "NDEATH"))
BUNDLES = dict.fromkeys("yz", linear({("a", 0, 1): 1}))
WRITE_ONLY = ("write softsense/unit1/sensors/#", "readwrite softsense/unit1/status", "write spBv1.0/#", f"read {NCMD}")
both_versions = pytest.mark.parametrize("version", ["3.1.1", "5"])
both_kinds = pytest.mark.parametrize("kind", [mqtt, sparkplug], ids=["mqtt", "sparkplug"])


class Gateway:
    """One sink, with estimates whose `value` says which gateway made them."""

    def __init__(self, kind, folder, port, value, **settings):
        self.kind = kind
        self.made = 0
        self._value = value
        folder.mkdir(exist_ok=True)
        settings = {"host": "127.0.0.1", "port": port, "history_delay": "0s", **settings}
        if kind is sparkplug:
            settings["group"] = "plant"
        context = Context(
            gateway_name="unit1",
            state_dir=folder,
            scan=1000,
            tags=[],
            sensors=BUNDLES,
            sources={},
            submit=None,
            add_lab_result=lambda *_: Future(),
        )
        self.sink = kind.open_sink(convert(settings, kind.Settings), context)
        self.stop = self.sink.close

    def estimate(self, times=1, valid_for=60):
        for _ in range(times):
            now = time.monotonic()
            stamp = format_stamp(round(time.time() * 1000))
            numbers = dict.fromkeys(("value", "low", "high", "raw"), self._value)
            words = {"time": stamp, "valid_until": stamp, "unit": "", "quality": "good", "model": ""}
            payload = Payload(seq=self.made, reasons=(), **numbers, **words)
            self.sink.publish([Message(sensor, payload, now, now + valid_for) for sensor in BUNDLES])
            self.made += 1

    def run_until(self, condition):
        wait_for(lambda: self.estimate() or time.sleep(0.04) or condition())

    def problem(self):
        return self.sink.health().problem or ""

    def heard(self, scada, field="seq", sensor="y"):
        """Give that field of each estimate that has reached SCADA."""
        if self.kind is mqtt:
            return [payload[field] for payload in scada.on(f"sensors/{sensor}") + scada.on(f"sensors/{sensor}/history")]
        data = decode_sparkplug(on(scada, NDATA))
        return [item["value"] for payload in data for item in payload["metrics"] if item["name"] == f"{sensor}/{field}"]

    def assert_all_arrive(self, scada):
        wait_for(lambda: set(self.heard(scada)) == set(range(self.made)), timeout=40)
        wait_for(lambda: not self.sink.health().backlog)
        assert self.sink.health().dropped == 0


def on(scada, topic):
    return [message.payload for message in list(scada.heard) if message.topic == topic]


def live_topic(kind):
    return LIVE if kind is mqtt else NDATA


@pytest.fixture
def gateway(tmp_path, broker, started):
    numbers = count(1)

    def gateway(kind, port=None, **settings):
        number = next(numbers)
        return started(Gateway(kind, tmp_path / str(number), port or broker.port, number, **settings))

    return gateway


@both_versions
@pytest.mark.slow
def test_a_denied_history_topic_is_named_and_holds_up_no_other(gateway, broker, scada, version):
    broker.deny(HISTORY)
    unit = gateway(mqtt, version=version)
    unit.run_until(lambda: on(scada, LIVE))
    unit.estimate(50, valid_for=0)
    unit.run_until(lambda: HISTORY in unit.problem() and unit.sink.health().backlog == 50)
    assert len(set(unit.heard(scada, sensor="z"))) > 50
    assert unit.sink.health().connected
    broker.allow(HISTORY)
    unit.assert_all_arrive(scada)
    assert not unit.problem()
    assert all(status["online"] for status in scada.on("status"))


@pytest.mark.slow
def test_a_topic_over_its_quota_is_named_and_costs_neither_the_connection_nor_an_estimate(
    gateway, broker, scada, started
):
    wire = started(OverQuota(broker.port))
    wire.topic = LIVE
    unit = gateway(mqtt, port=wire.port, version="5")
    unit.run_until(lambda: f"{LIVE} (Quota exceeded)" in unit.problem())
    first = unit.made
    unit.run_until(lambda: unit.made > first + 40)
    wait_for(lambda: {payload["seq"] for payload in scada.on("sensors/z")} >= set(range(first, unit.made)))
    assert not on(scada, LIVE)
    wire.topic = None
    unit.run_until(lambda: on(scada, LIVE) and not unit.problem())
    unit.assert_all_arrive(scada)
    assert [status["online"] for status in scada.on("status")] == [True]


@both_kinds
@both_versions
@pytest.mark.parametrize("when", ["from the start", "while running", "with no right to read"])
@pytest.mark.slow
def test_nothing_is_lost_while_the_estimates_are_denied(gateway, broker, scada, kind, version, when):
    denied = "softsense/unit1/sensors/#" if kind is mqtt else "spBv1.0/#" if when == "from the start" else NDATA
    if when == "with no right to read":
        broker.grant_only(*WRITE_ONLY)
    if when == "from the start":
        broker.deny(denied)
    time.sleep(0.2)  # Mosquitto reads its access list at its next tick.
    unit = gateway(kind, version=version)
    if when != "from the start":
        unit.run_until(lambda: unit.made > 60 and on(scada, live_topic(kind)))
        broker.deny(denied)
    unit.run_until(lambda: "refuses" in unit.problem())
    unit.estimate(20)
    broker.allow(denied)
    unit.run_until(lambda: not unit.problem())
    unit.assert_all_arrive(scada)


@both_kinds
@pytest.mark.parametrize("rights", [["readwrite #"], WRITE_ONLY], ids=["all", "write only"])
@pytest.mark.slow
def test_a_broker_without_mqtt_5_gets_every_estimate(gateway, broker, scada, started, kind, rights):
    broker.grant_only(*rights)
    unit = gateway(kind, port=started(WithoutVersion5(broker.port)).port)
    unit.run_until(lambda: unit.made > 50)
    unit.assert_all_arrive(scada)
    assert not unit.problem()


@both_kinds
@pytest.mark.slow
def test_a_user_that_may_only_write_gets_each_estimate_out_once_and_live(gateway, broker, scada, kind):
    broker.grant_only(*WRITE_ONLY)
    unit = gateway(kind)
    unit.run_until(lambda: on(scada, live_topic(kind)))
    first = unit.made
    unit.run_until(lambda: unit.made > first + 40)
    unit.assert_all_arrive(scada)
    assert [seq for seq in unit.heard(scada) if seq >= first] == list(range(first, unit.made))
    assert not unit.problem()


@both_kinds
@pytest.mark.slow
def test_after_a_brokers_restart_the_backlog_waits_for_scada(gateway, broker, started, kind):
    unit = gateway(kind, history_delay="3s")
    unit.estimate(30)
    time.sleep(1)
    broker.start()
    unit.run_until(lambda: unit.sink.health().connected)
    made = unit.made
    unit.run_until(lambda: unit.made > made + 25)
    unit.assert_all_arrive(started(Subscriber(broker.port)))


@both_versions
@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
@pytest.mark.slow
def test_sparkplug_history_is_split_to_fit_the_broker(gateway, broker, started, version, limit):
    scada = started(Subscriber(broker.start(f"{limit} 2000").port))
    unit = gateway(sparkplug, version=version, history_rate=1000)
    unit.estimate(150, valid_for=0)
    unit.assert_all_arrive(scada)


def test_spooled_estimates_that_sparkplug_cannot_send_are_counted_as_dropped(broker, scada, tmp_path, started):
    numbers = dict.fromkeys(("value", "low", "high", "raw"), 1.0)
    stamp = format_stamp(0)
    payload = Payload(time=stamp, valid_until=stamp, seq=7, unit="", quality="good", reasons=(), model="", **numbers)
    content = msgspec.json.encode(payload)
    path = tmp_path / sparkplug.SPOOL_FILE
    with closing(Spool(path, 2**20)) as spool:
        spool.add([Row(1, "no longer in the config", content), Row(2, "y", b"{"), Row(3, "y", content)])
    unit = started(Gateway(sparkplug, tmp_path, broker.port, 1))
    wait_for(lambda: not unit.sink.health().backlog)
    wait_for(lambda: unit.heard(scada) == [7])
    assert unit.sink.health().dropped == 2
    unit.stop()
    with closing(Spool(path, 2**20)) as spool:
        assert spool.dropped == 2


@both_kinds
@pytest.mark.slow
def test_of_two_gateways_with_one_name_the_later_yields(gateway, scada, kind, monkeypatch):
    first = gateway(kind)
    first.run_until(lambda: on(scada, live_topic(kind)))
    monkeypatch.setattr("softsense.sinks.store_forward.name_claim._STARTED", round(time.time() * 1000))
    second = gateway(kind)
    second.run_until(lambda: "another gateway is online" in second.problem())
    first.run_until(lambda: "has stopped publishing" in first.problem())
    first.assert_all_arrive(scada)
    assert set(first.heard(scada, "value")) == {1}
    assert all(status["online"] for status in scada.on("status"))
    assert not on(scada, NDEATH)


def test_the_status_of_a_gateway_that_died_is_no_clash(gateway, scada):
    scada.publish("softsense/unit1/status", '{"online": true}', retain=True)
    unit = gateway(mqtt)
    unit.run_until(lambda: on(scada, LIVE))
    assert not unit.problem()


@both_versions
def test_a_broker_without_retained_messages_gets_estimates_and_status(gateway, broker, started, version):
    scada = started(Subscriber(broker.start("retain_available false").port))
    unit = gateway(mqtt, version=version)
    unit.run_until(lambda: on(scada, LIVE))
    unit.stop()
    wait_for(lambda: [status["online"] for status in scada.on("status")] == [True, False])


@both_versions
def test_a_refused_lab_subscription_is_named_and_stops_no_estimate(gateway, broker, tmp_path, started, version):
    scada = started(Subscriber(broker.start(refusing_subscriptions(tmp_path, "softsense/unit1/lab/y")).port, user=None))
    unit = gateway(mqtt, version=version, accept_lab=["y"])
    unit.run_until(lambda: "subscription to softsense/unit1/lab/y" in unit.problem() and on(scada, LIVE))
    unit.assert_all_arrive(scada)


@both_versions
@pytest.mark.slow
def test_a_huge_message_takes_no_memory_and_stops_nothing(gateway, broker, tmp_path, started, version):
    def publish_huge(*options):
        words = ["-p", str(broker.port), "-h", "127.0.0.1", "-q", "1", "-t", "softsense/unit1/lab/y", "-f", huge]
        subprocess.run([program("mosquitto_pub"), *words, *options], check=True)

    huge = tmp_path / "huge"
    with huge.open("wb") as file:
        file.truncate(200_000_000)
    broker.start()
    publish_huge("--retain")
    scada = started(
        Subscriber(broker.port, ["softsense/unit1/sensors/#", "softsense/unit1/status", "+/+/lab/y/answer"])
    )
    tracemalloc.start()
    started(SimpleNamespace(stop=tracemalloc.stop))
    unit = gateway(mqtt, version=version, accept_lab=["y"])
    unit.run_until(lambda: on(scada, LIVE))
    publish_huge()
    scada.publish("softsense/unit1/lab/y", "the last")
    unit.run_until(lambda: any("malformed" in answer["message"] for answer in scada.on("lab/y/answer")))
    unit.assert_all_arrive(scada)
    assert tracemalloc.get_traced_memory()[1] < 10_000_000
    assert not any(answer["taken"] for answer in scada.on("lab/y/answer"))
    assert [status["online"] for status in scada.on("status")] == [True]


@both_versions
def test_a_retained_rebirth_command_is_ignored(gateway, scada, version):
    rebirth = {"timestamp": 1, "metrics": [{"name": "Node Control/Rebirth", "type": "Boolean", "value": True}]}
    scada.publish(NCMD, encode_sparkplug(rebirth), retain=True)
    unit = gateway(sparkplug, version=version)
    unit.run_until(lambda: len(on(scada, NDATA)) > 5)
    assert len(on(scada, NBIRTH)) == 1
    assert {message.qos for message in scada.heard if message.topic in (NBIRTH, NDATA)} == {0}


def test_a_late_will_is_answered_with_a_new_birth(gateway, scada):
    unit = gateway(sparkplug)
    unit.run_until(lambda: on(scada, NDATA))
    scada.publish(NDEATH, encode_sparkplug({"metrics": [{"name": "bdSeq", "type": "Int64", "value": 0}]}))
    wait_for(lambda: len(on(scada, NBIRTH)) == 2)


def test_a_node_says_that_it_waits_for_its_primary_host(gateway, scada):
    unit = gateway(sparkplug, primary_host="scada")
    wait_for(lambda: "spBv1.0/STATE/scada" in unit.problem())
    scada.publish("spBv1.0/STATE/scada", json.dumps({"online": True, "timestamp": 1}))
    wait_for(lambda: not unit.problem())


def test_payloads_ndeath_will_message_publisher_disconnect_mqtt50(gateway, broker, scada, started):
    class Tap(Wire):
        sent = b""

        def _relay(self, near, far):
            self._near = near
            super()._relay(near, far)

        def _pump(self, source, sink):
            with suppress(OSError):
                while data := source.recv(65536):
                    if source is self._near:
                        self.sent += data
                    sink.sendall(data)

    tap = started(Tap(broker.port))
    unit = gateway(sparkplug, port=tap.port, version="5")
    wait_for(lambda: on(scada, NBIRTH))
    unit.stop()
    wait_for(lambda: on(scada, NDEATH))
    assert tap.sent.endswith((b"\xe0\x01\x04", b"\xe0\x02\x04\x00"))  # DISCONNECT, with "Disconnect with Will Message"
