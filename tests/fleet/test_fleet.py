"""`softsense fleet` never lets old or doubtful news look fine."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from made_up import START
from peers.programs import free_port, softsense, wait_for
from softsense.fleet import heard as hearing
from softsense.fleet.heard import Heard, Moment
from softsense.fleet.listener import FleetListener
from softsense.fleet.rows import rows_of
from softsense.mqtt.settings import BrokerSettings
from softsense.times import HOUR, format_stamp

STATUS = "softsense/g/status"
ESTIMATE = "softsense/g/sensors/y"


def status(at=START, sensor="y", **rest):
    sensors = {sensor: {"model": "m", "quality": "good", "alarm": "normal", "model_age_days": 4}}
    return json.dumps(
        {"online": True, "time": format_stamp(at), "version": "0.1.0", "sensors": sensors} | rest
    ).encode()


def estimate(at=START, alarm="normal", **rest):
    times = {"time": format_stamp(at), "valid_until": format_stamp(at + 30_000)}
    return json.dumps({**times, "value": 7.5, "quality": "good", "limit": {"alarm": alarm}} | rest).encode()


def row_after(seconds, *messages):
    heard = Heard()
    for topic, content in [(STATUS, status()), (ESTIMATE, estimate()), *messages]:
        heard.take(topic, content, Moment(START, 0))
    (row,) = rows_of(heard.gateways, Moment(START + 1000 * seconds, 1000 * seconds))
    return row


@pytest.mark.parametrize(
    ("seconds", "messages", "state"),
    [
        (31, [], "expired"),
        (31, [(ESTIMATE, estimate(START + HOUR))], "expired"),  # The gateway's clock is ahead.
        (0, [(ESTIMATE, estimate(START - HOUR))], "expired"),
        (0, [(STATUS, b'{"online": false}')], "offline"),
        (0, [(STATUS, status(START - HOUR))], "silent"),  # The broker has kept it, and the will was never sent.
        (91, [(STATUS, status(START + 91_000))], "silent"),
        (0, [(STATUS, b"[")], "unreadable"),
        (0, [(ESTIMATE, estimate(valid_until="soon"))], "unreadable"),
        (0, [(ESTIMATE, estimate(value=None))], "unreadable"),
    ],
)
def test_without_fresh_word_there_is_no_value_and_no_alarm_state(seconds, messages, state):
    row = row_after(seconds, *messages)
    assert (row.state, row.value, row.quality, row.alarm) == (state, None, "bad", "unknown")
    assert (row.version, row.model_age_days) == ("0.1.0", 4)


@pytest.mark.parametrize(
    ("message", "state"),
    [
        ((ESTIMATE, estimate()), "good"),
        ((ESTIMATE, estimate(alarm="alarm", quality="uncertain")), "alarm"),
        ((ESTIMATE, estimate(alarm="unknown")), "uncertain"),
        ((STATUS, status(sinks={"write_back": {"connected": False}})), "problem"),
    ],
)
def test_a_row_has_the_worst_state_that_applies(message, state):
    row = row_after(29, message)
    assert (row.state, row.value) == (state, 7.5)


JSON = st.recursive(
    st.none() | st.integers() | st.text() | st.sampled_from(["good\n", "0001-01-01T00:00+23:00"]), st.lists
)


@given(st.dictionaries(st.sampled_from(["time", "valid_until", "quality", "limit", "value", "sensors"]), JSON))
def test_no_message_breaks_the_table(fields):
    assert row_after(100, (ESTIMATE, estimate(**fields)), (STATUS, status(**fields))).state != "good"


def test_a_flood_of_names_is_bounded_and_counted(monkeypatch):
    monkeypatch.setattr(hearing, "MAX_KEPT_BYTES", 20_000)
    heard = Heard()
    for number in range(100):
        heard.take(f"softsense/{number}/status", status(), Moment(START, 0))
    assert 0 < len(heard.gateways) == 100 - heard.dropped < 20


def test_the_table_is_worst_first_and_text_from_the_broker_stays_text(broker, scada):
    now = round(time.time() * 1000)
    scada.publish("softsense/a/status", status(now, sensors={}), retain=True)
    scada.publish("softsense/b/status", status(now, sensor="\x1b[2J\nGOOD\u202e", version="\x07" * 999), retain=True)
    scada.publish("softsense/c/status", '{"online": false}', retain=True)
    lines = softsense("fleet", "127.0.0.1", "--port", broker.port, "--wait", "1s").stdout.splitlines()
    assert [line.split()[:2] for line in lines[3:]] == [["OFFLINE", "c"], ["WAITING", "b"], ["good", "a"]]
    assert all(line.isprintable() and len(line) < 300 for line in lines)


def test_a_lost_broker_is_shown_on_every_row_until_it_is_back(broker, scada):
    listener = FleetListener(BrokerSettings(host="127.0.0.1", port=broker.port))

    def states():
        listener.listen(0.05)
        return [row.state for row in listener.rows()]

    scada.publish(STATUS, status(round(time.time() * 1000), sensors={}), retain=True)
    wait_for(lambda: states() == ["good"])
    broker.stop()
    wait_for(lambda: states() == ["no_broker"])
    broker.start()
    wait_for(lambda: states() != ["no_broker"])
    listener.close()


def test_no_broker_is_an_error():
    assert "cannot be heard" in softsense("fleet", "--port", free_port(), "--json", status=1).stderr
