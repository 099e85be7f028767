"""MQTT topics as tags, through Mosquitto."""

import json
from itertools import count

import pytest
from asyncua import ua

from peers.certificates import issue
from peers.mosquitto import Subscriber, refusing_subscriptions
from peers.programs import free_port, wait_for
from reading import read
from softsense.mqtt.json_tags import JsonMessage, read_field
from softsense.sources.faults import FaultKind
from softsense.sources.opcua.tags import doubt_of

BAD = FaultKind.BAD_QUALITY
NO_NUMBER = FaultKind.NO_NUMBER_IN_MESSAGE


@pytest.fixture
def listen(broker, scada, open_source):
    """Open a source with a tag on the topic "t". Give a function that publishes, and gives its value or its fault."""

    def listen(**tag):
        tags = {"tag": {"topic": "t", **tag}, "mark": {"topic": "mark"}}
        source = open_source("mqtt", {"host": "127.0.0.1", "port": broker.port}, tags)
        marks = count()

        def catch_up():
            mark = next(marks)
            wait_for(lambda: scada.publish("mark", mark) or read(source)[0] == mark)

        def after(*messages):
            for message in messages:
                scada.publish("t", message if isinstance(message, bytes) else json.dumps(message))
            catch_up()
            value = read(source)[1]
            return source.faults()["tag"].kind if value is None else value

        catch_up()
        after.doubt = lambda: source.doubts().get("tag")
        return after

    return listen


@pytest.mark.parametrize(
    ("tag", "message", "expected"),
    [
        ({"field": "v"}, {"v": 0, "q": False}, BAD),
        ({"field": "v"}, {"v": 2, "q": True}, 2),
        ({"field": "v"}, {"v": 2, "q": 0}, BAD),
        ({"field": "v"}, {"v": 2, "q": 216}, 2),
        ({"field": "Value"}, {"Value": 5, "Quality": "Bad"}, BAD),
        ({"field": "Value"}, {"Value": 5, "Quality": "Good_LocalOverride"}, 5),
        ({"field": "Value"}, {"Value": 5, "StatusCode": 0}, 5),
        ({"field": "Value"}, {"Value": 5, "StatusCode": {"Code": 0x40000000}}, BAD),
        ({"field": "Value"}, {"Value": 5, "Status": {"Code": 0x808C0000, "Symbol": "BadSensorFailure"}}, BAD),
        ({"field": "Value"}, {"Value": 5, "Status": {"Code": 0x40000000}}, BAD),
        ({"field": "Value"}, {"Value": 5, "Status": {"Code": 0, "Symbol": "Good"}}, 5),
        ({"field": "Value"}, {"Value": 5, "Status": {"pump": "running"}}, 5),
        ({"field": "data.flow"}, {"quality": 64, "data": {"flow": 5}}, BAD),
        ({"field": "flow"}, {"flow": 5, "status": "BadSensorFailure"}, BAD),
        ({"field": "head"}, {"head": 5, "q": 0, "status": "running"}, 5),  # a pump's flow and state
        ({"field": "flow"}, {"flow": 5, "valid": False}, BAD),
        ({"field": "v"}, {"v": 5, "q": "CommFailure"}, BAD),
        ({"field": "v"}, {"v": 5, "valid": "no"}, BAD),
        ({"field": "v"}, {"v": 5, "valid": "yes", "status": "running"}, 5),
        ({"field": "v"}, {"v": 5, "status": "Offline"}, BAD),
        ({"field": "v", "good_quality": ["N"]}, {"v": 5, "status": "C"}, BAD),
        ({"field": "v", "good_quality": ["N"]}, {"v": 5, "status": "N"}, 5),
        ({"field": "q"}, {"q": 12.5}, 12.5),
        ({"field": "v", "quality_field": "ok"}, {"v": 1, "ok": False}, BAD),
        ({"field": "a.v", "quality_field": "meta.s", "good_quality": [3]}, {"a": {"v": 1}, "meta": {"s": 3}}, 1),
        ({"field": "v", "good_quality": [0]}, {"v": 1, "q": 0}, 1),
        ({"field": "p", "quality_field": False}, {"p": 40, "quality": 0.97}, 40),  # of steam
        ({"field": "v"}, {"v": " -1.5e2"}, -150),
        ({"field": "v"}, {"v": "1,5"}, NO_NUMBER),
        ({"field": "v"}, {"v": "NaN"}, NO_NUMBER),
        ({}, b"+07.5", 7.5),
        ({}, b"7.5\x1c", 7.5),  # Some serial instruments end a line with a separator.
        ({"field": "values.1.v"}, {"values": [{"v": 1, "q": False}, {"v": 2, "q": True}]}, 2),
        ({"field": "values.Plc.Flow.v"}, {"values": [{"id": "Plc.Load", "v": 1}, {"id": "Plc.Flow", "v": 2}]}, 2),
        ({"field": "d.FT.101.pv"}, {"d": {"FT.101": {"pv": 4}}}, 4),
        ({"field": "v", "scale": 0.1, "no_value": [-32768]}, {"v": -32768}, BAD),
        ({"field": "v", "scale": 2, "no_value": [-32768]}, {"v": -16384}, -32768),
        ({"field": "v"}, {"w": 1}, NO_NUMBER),
    ],
)
def test_a_message_gives_a_number_only_if_it_is_good(listen, tag, message, expected):
    assert listen(**tag)(message) == expected


def test_a_message_is_searched_once_however_many_tags_it_holds():
    class Counted(dict):
        looks = 0

        def items(self):
            Counted.looks += len(self)
            return super().items()

        def get(self, key):
            Counted.looks += 1
            return super().get(key)

    names = [f"t{i}" for i in range(300)]
    flat = Counted.fromkeys(names, 7)
    message = JsonMessage({"flat": flat, "values": [Counted(id=name, v=7) for name in names]})
    fields = [field for name in names for field in (f"flat.{name}", f"values.{name}.v")]
    assert {read_field(message, field).number for field in fields} == {7}
    assert Counted.looks < 10 * len(names)


def test_a_field_that_a_message_leaves_out_is_kept_for_its_max_age(listen):
    after = listen(field="a", max_age="1s")
    assert after({"a": 1, "b": 2}, {"b": 3, "quality": "bad"}) == 1
    wait_for(lambda: after({"b": 4}) == NO_NUMBER, timeout=3)
    assert after({"a": 2}, {"a": None}) == NO_NUMBER


def test_a_bad_quality_lasts_until_it_changes(listen):
    after = listen(field="v")
    assert after({"v": 1, "q": True}, {"q": False}) == BAD
    assert after({"v": 0}) == BAD
    assert after({"q": True}) == BAD
    assert after({"v": 2}) == 2


def test_a_bad_quality_outlasts_max_age_only_if_its_publisher_also_names_a_good_one(listen):
    after = listen(field="v", max_age="300ms")
    assert after({"v": 1, "q": False}) == BAD
    wait_for(lambda: after({"v": 2}) == 2)
    assert after({"v": 1, "q": True}, {"q": False}) == BAD
    wait_for(lambda: after() == FaultKind.NO_NEW_MESSAGE)
    assert after({"v": 0}) == BAD
    assert after({"v": 3, "q": True}) == 3


def test_a_retained_message_does_not_count(listen, scada):
    scada.publish("t", "1", retain=True)
    assert listen()() == FaultKind.NO_NEW_MESSAGE


@pytest.mark.parametrize("version", ["3.1.1", "5"])
def test_a_refused_subscription_fails_only_its_tags(broker, tmp_path, open_source, started, version):
    scada = started(Subscriber(broker.start(refusing_subscriptions(tmp_path, "secret")).port, user=None))
    tags = {"a": {"topic": "open"}, "b": {"topic": "secret"}}
    source = open_source("mqtt", {"host": "127.0.0.1", "port": broker.port, "version": version}, tags)
    wait_for(lambda: scada.publish("open", 1) or read(source) == [1, None])
    assert source.faults()["b"].kind is FaultKind.SUBSCRIPTION_REFUSED
    assert "secret" in source.faults()["b"].text


def test_an_untrusted_broker_is_a_fault_of_the_broker(broker, tmp_path, open_source):
    issue(tmp_path, "server", issue(tmp_path, "ca"), "127.0.0.1")
    port = free_port()
    broker.start(f"listener {port} 127.0.0.1\ncertfile {tmp_path}/server.pem\nkeyfile {tmp_path}/server.key")
    source = open_source("mqtt", {"host": "127.0.0.1", "port": port, "tls": True}, {"a": {"topic": "t"}})
    wait_for(lambda: read(source) and "CERTIFICATE" in source.faults()["a"].text)
    assert source.faults()["a"].kind is FaultKind.BROKER_FAILED


def test_a_forced_value_is_in_doubt_until_a_plain_good_comes(listen):
    after = listen(field="v")
    assert (after({"v": 1, "q": "Good"}), after.doubt()) == (1, None)
    assert (after({"v": 2, "q": "Good_LocalOverride"}), after.doubt()) == (2, "overridden")
    assert (after({"v": 3}), after.doubt()) == (3, "overridden")
    assert (after({"q": 192}), after.doubt()) == (3, None)


def test_every_good_status_of_opc_ua_means_the_same_over_mqtt():
    statuses = {name: code for name, code in vars(ua.StatusCodes).items() if name.startswith("Good")}
    for name, code in statuses.items():
        for spelling in (name, name.replace("Good", "Good_"), code, {"Code": code}):
            reading = read_field(JsonMessage({"v": 1, "StatusCode": spelling}), "v")
            assert reading.verdict == (doubt_of(code) or "good"), name


@pytest.mark.parametrize(
    ("code", "verdict"),
    [(216, "overridden"), (194, "at_limit"), ("Good, High Limited", "at_limit"), ("Good, Not Limited", "good")],
)
def test_classic_opc_says_so_too(code, verdict):
    assert read_field(JsonMessage({"v": 1, "q": code}), "v").verdict == verdict
