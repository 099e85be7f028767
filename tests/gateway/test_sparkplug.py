"""Sparkplug B, decoded by npm's sparkplug-payload. Test names end in the specification's tck-id."""

import json
import time

import pytest
from msgspec import structs

from made_up import linear
from peers.node import decode_sparkplug, encode_sparkplug
from peers.programs import free_port, wait_for
from peers.wire import Wire
from site_under_test import holding
from softsense.sinks import Payload
from softsense.sinks.sparkplug.session import Session

NCMD = "spBv1.0/plant/NCMD/unit1"
STATE = "spBv1.0/STATE/scada"


def estimate(quality="good", value=21.5):
    numbers = dict.fromkeys(("value", "low", "high", "raw"), value)
    return Payload(
        time="1970-01-01T00:00:07.000Z",
        valid_until="",
        seq=4,
        unit="",
        quality=quality,
        reasons=(),
        model="",
        **numbers,
    )


def new_session(host=None):
    session = Session("plant", "unit1", host, {"y": "mg/m3", "z": ""})
    session.on_subscribed()
    return session


def decoded(*publications):
    return decode_sparkplug([publication.payload for publication in publications])


def state(online, timestamp):
    return json.dumps({"online": online, "timestamp": timestamp}).encode()


def rebirth(value=True):
    return encode_sparkplug(
        {"timestamp": 1, "metrics": [{"name": "Node Control/Rebirth", "type": "Boolean", "value": value}]}
    )


def test_operational_behavior_data_publish_nbirth_values():
    birth = new_session().birth({"y": estimate()}, 9000)
    (payload,) = decoded(birth)
    assert (birth.topic, birth.qos, birth.retain) == ("spBv1.0/plant/NBIRTH/unit1", 0, False)
    assert (payload["seq"], payload["timestamp"]) == (0, 9000)
    y = payload["named"]["y/value"]
    z = payload["named"]["z/value"]
    control = payload["named"]["Node Control/Rebirth"]
    assert (y["value"], y["properties"]["engUnit"]["value"], z["value"]) == (21.5, "mg/m3", None)
    assert (control["type"], control["value"], "alias" in control) == ("Boolean", False, False)
    assert (y["timestamp"], z["timestamp"], control["timestamp"]) == (7000, 9000, 9000)


def test_operational_behavior_data_publish_nbirth_order():
    late = structs.replace(estimate(), time="1970-01-01T00:00:08.000Z")
    session = new_session()
    sent = [
        session.birth({"y": late, "z": estimate()}, 9000),
        session.next_data([("y", late), ("z", estimate())], 9000),
    ]
    times = [[metric["timestamp"] for metric in payload["metrics"]] for payload in decoded(*sent)]
    assert times == [[7000] * 6 + [8000] * 6 + [9000] * 2, [7000] * 6 + [8000] * 6]


def test_payloads_propertyset_quality_value_value():
    estimates = [estimate(), estimate("uncertain"), estimate("bad", None)]
    payloads = decoded(*(new_session().next_data([("y", sent)], 0) for sent in estimates))
    codes = [payload["named"]["y/value"]["properties"]["Quality"] for payload in payloads]
    assert codes == [{"type": "Int32", "value": code} for code in (192, 500, 0)]
    assert [payload["named"]["y/quality"]["value"] for payload in payloads] == ["good", "uncertain", "bad"]


def test_payloads_sequence_num_incrementing():
    session = new_session()
    sent = [session.birth({}, 0), *(session.next_data([("y", estimate())], 0) for _ in range(257))]
    assert [payload["seq"] for payload in decoded(*sent)] == [*range(256), 0, 1]


def test_message_flow_edge_node_birth_publish_will_message_payload_bdseq():
    session = new_session()
    sent = []
    for _ in range(258):
        sent += [session.death(), session.birth({}, 0)]
        session.end()
    payloads = decoded(*sent)
    bd_seqs = [payload["named"]["bdSeq"]["value"] for payload in payloads]
    assert bd_seqs == [n % 256 for n in range(258) for _ in range(2)]
    assert (sent[0].qos, sent[0].retain) == (1, False)
    assert "seq" not in payloads[0]
    assert payloads[0]["metrics"][0]["type"] == "Int64"


def test_operational_behavior_data_commands_ncmd_rebirth_value():
    session = new_session()
    session.birth({}, 0)
    for content, due in ((rebirth(False), False), (b"\xff" * 9, False), (rebirth(), True)):
        session.receive(NCMD, content)
        assert session.birth_due == due


def test_operational_behavior_edge_node_termination_host_offline_timestamp():
    session = new_session("scada")
    assert not session.birth_due
    session.receive(STATE, state(True, 50))
    assert session.birth_due
    session.birth({}, 0)
    for timestamp, left in ((49, False), (50, True)):
        session.receive(STATE, state(False, timestamp))
        assert session.host_left == left


@pytest.mark.slow
def test_a_whole_life_through_mosquitto(site, device, broker, scada, started):
    device.start().set_float(0, 10)
    uplink = started(Wire(broker.port))
    sparkplug = {"host": "127.0.0.1", "port": uplink.port, "group": "plant", "primary_host": "scada"}
    site.configure(
        {"y": linear({("a", 0, 1): 1}, 100)}, {"a": holding(0)}, device.port, free_port(), "100ms", sparkplug=sparkplug
    ).start()

    def heard(*verbs):
        return [message for message in list(scada.heard) if message.topic.split("/")[2] in verbs]

    def born(count):
        wait_for(lambda: len(heard("NBIRTH")) == count)
        seen = len(heard("NDATA"))
        wait_for(lambda: len(heard("NDATA")) > seen + 12)

    wait_for(lambda: "connected to the broker" in site.log.read_text())
    time.sleep(1)
    assert not heard("NBIRTH", "NDATA")
    scada.publish(STATE, state(True, 1), retain=True)
    born(1)
    scada.publish(NCMD, rebirth())
    born(2)
    uplink.silent = True
    time.sleep(1)
    uplink.silent = False
    uplink.cut()
    born(3)
    scada.publish(STATE, state(False, 1), retain=True)
    wait_for(lambda: len(heard("NDEATH")) == 2)
    scada.publish(STATE, state(True, 2), retain=True)
    born(4)
    site.process.terminate()
    wait_for(lambda: len(heard("NDEATH")) == 3)

    lives = decode_sparkplug([message.payload for message in heard("NBIRTH", "NDEATH")])
    assert [payload["named"]["bdSeq"]["value"] for payload in lives] == [0, 0, 0, 1, 1, 2, 2]
    data = decode_sparkplug([message.payload for message in heard("NDATA")])
    seq_metrics = [metric for payload in data for metric in payload["metrics"] if metric["name"] == "y/seq"]
    live = [metric["value"] for metric in seq_metrics if not metric.get("isHistorical", False)]
    assert live == sorted(live)
    assert len(live) < max(live) - 15
    assert {metric["value"] for metric in seq_metrics} == set(range(max(live) + 1))
