import logging
import sqlite3
from itertools import count
from queue import Queue

import numpy as np
import pytest

from made_up import START, linear
from softsense import InputError
from softsense.gateway.clock.scan_clock import ScanClock
from softsense.gateway.sensors.running_sensor import RunningSensor
from softsense.gateway.state import State
from softsense.gateway.system.logging import LimitedHandler


@pytest.mark.parametrize("step", [3_600_250, -7_777, -START])
def test_when_the_clock_is_set_stamps_follow_it_and_history_is_kept(step):
    now = {"steady": 5_000.0, "offset": START + 123.0}
    clock = ScanClock(1000, lambda: now["steady"], lambda: now["steady"] + now["offset"])
    channel, numbers, payloads = RunningSensor("y", linear({("a", 3, 1): 1}), None, 1000, {"a": 0}), count(), []
    for scan_number in range(12):
        now["offset"] += step * (scan_number == 6)
        now["steady"] += clock.seconds_to_next() * 1000 + 1
        scan = clock.begin()
        assert scan.stamp % 1000 == 0
        assert 0 <= now["steady"] + now["offset"] - scan.stamp < 2
        payloads += [m.payload for m in channel.process(scan, np.array([scan_number]), lambda _: next(numbers))]
    assert [(payload.value, payload.quality) for payload in payloads[4:]] == [(n, "good") for n in range(1, 9)]
    assert (clock.steps, clock.overruns) == (1, 0)


@pytest.mark.parametrize("step", [-1_000, 1_000, 25_000, 50_000, -3_630_000])
def test_no_clock_step_shifts_a_good_value_when_the_period_is_longer_than_the_scan(step):
    now = {"steady": 0.0, "offset": float(START)}
    clock = ScanClock(1000, lambda: now["steady"], lambda: now["steady"] + now["offset"])
    channel, errors = RunningSensor("y", linear({("a", 2, 1): 1}, 60_000, high=1000), None, 1000, {"a": 0}), []
    for second in range(900):
        now["offset"] += step * (second == 305)
        now["steady"] += clock.seconds_to_next() * 1000
        messages = channel.process(clock.begin(), np.array([now["steady"] / 1000]), lambda _: 0)
        errors += [m.payload.value - (now["steady"] / 1000 - 149.5) for m in messages if m.payload.quality == "good"]
    assert len(errors) >= 8
    assert np.abs(errors).max() <= 6


@pytest.mark.parametrize("step", [0, 25_000, -3_600_000])
@pytest.mark.parametrize("down", [1, 45, 100, 4000])
def test_no_good_value_is_shifted_by_a_restart_whatever_the_clock_did_meanwhile(down, step):
    now, errors, saved, qualities = {"steady": 0.0, "offset": float(START)}, [], None, []
    for _ in range(2):
        clock = ScanClock(1000, lambda: now["steady"], lambda: now["steady"] + now["offset"])
        channel = RunningSensor("y", linear({("a", 2, 1): 1}, 60_000, high=9000), None, 1000, {"a": 0})
        channel.resume(saved)
        qualities.clear()
        for _ in range(610):
            now["steady"] += clock.seconds_to_next() * 1000
            for message in channel.process(clock.begin(), np.array([now["steady"] / 1000]), lambda _: 0):
                qualities.append(message.payload.quality)
                if qualities[-1] == "good":
                    errors.append(message.payload.value - (now["steady"] / 1000 - 149.5))
        saved, now["steady"], now["offset"] = channel.history(), now["steady"] + down * 1000, now["offset"] + step
    assert np.abs(errors).max() <= 6
    assert qualities[-1] == "good"
    assert (qualities[0] == "good") == (down < 4000 and step != 25_000)


def test_seq_does_not_start_again_while_a_spool_may_hold_old_numbers(tmp_path):
    (tmp_path / "spool.db").touch()
    assert State(tmp_path, ["y"]).take("y") > 10**9


def test_damaged_state_is_set_aside_and_seq_still_never_repeats(tmp_path):
    state = State(tmp_path, ["y"])
    used = [state.take("y") for _ in range(5)]
    state.close()
    (tmp_path / "state.db").write_bytes(b"not a database" * 100)
    state = State(tmp_path, ["y"])
    assert state.take("y") > max(used)
    state.close()
    assert (tmp_path / "state.damaged").exists()


def test_state_from_a_newer_release_is_left_alone(tmp_path):
    with sqlite3.connect(tmp_path / "state.db") as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer softsense"):
        State(tmp_path, ["y"])


def test_a_flapping_fault_cannot_flood_the_log():
    queue, logger = Queue(), logging.Logger("gateway")
    logger.addHandler(LimitedHandler(queue))
    for number in range(1000):
        logger.warning("fault %d", number)
    logger.warning("another")
    assert queue.qsize() == 21
    assert queue.queue[-1].getMessage() == "another (and 980 repeated lines were left out)"
