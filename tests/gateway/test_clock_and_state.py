"""The clocks, the state file and the log, each without a running gateway."""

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
from softsense.gateway.sensors.scan_buffer import ScanBuffer
from softsense.gateway.state import State
from softsense.gateway.system.logging import LimitedHandler


class FakeTime:
    """A monotonic clock and a wall clock, in ms, that move only when the test moves them."""

    def __init__(self, monotonic=0.0, wall_offset=float(START)):
        self.monotonic = monotonic
        self.wall_offset = wall_offset

    def wall(self):
        return self.monotonic + self.wall_offset

    def scan_clock(self):
        return ScanClock(1000, lambda: self.monotonic, self.wall)


def running_sensor(bundle):
    return RunningSensor("y", bundle, scan=1000, columns={"a": 0})


def scan_the_seconds(now, clock, sensor):
    """Wait for the next scan, and give its payloads. The tag's value is the seconds on the monotonic clock."""
    clock.follow_wall_clock()
    now.monotonic += clock.seconds_to_next() * 1000
    messages = sensor.process(clock.begin(), np.array([now.monotonic / 1000]), lambda _: 0)
    return [message.payload for message in messages]


def errors_of_good(payloads, now):
    """The mean of the minute that ended two minutes ago is the value of 149.5 s ago."""
    return [payload.value - (now.monotonic / 1000 - 149.5) for payload in payloads if payload.quality == "good"]


@pytest.mark.parametrize("step", [3_600_250, -7_777, -START])
def test_when_the_clock_is_set_stamps_follow_it_and_history_is_kept(step):
    now = FakeTime(monotonic=5_000.0, wall_offset=START + 123.0)
    clock = now.scan_clock()
    sensor = running_sensor(linear({("a", 3, 1): 1}))
    seqs = count()
    payloads = []
    for scan_number in range(12):
        if scan_number == 6:
            now.wall_offset += step
        clock.follow_wall_clock()
        now.monotonic += clock.seconds_to_next() * 1000 + 1
        scan = clock.begin()
        assert scan.stamp % 1000 == 0
        assert 0 <= now.wall() - scan.stamp < 2
        messages = sensor.process(scan, np.array([scan_number]), lambda _: next(seqs))
        payloads += [message.payload for message in messages]
    assert [(payload.value, payload.quality) for payload in payloads[4:]] == [(n, "good") for n in range(1, 9)]
    assert (clock.steps, clock.overruns) == (1, 0)


@pytest.mark.parametrize("step", [-1_000, 1_000, 25_000, 50_000, -3_630_000])
def test_no_clock_step_shifts_a_good_value_when_the_period_is_longer_than_the_scan(step):
    now = FakeTime()
    clock = now.scan_clock()
    sensor = running_sensor(linear({("a", 2, 1): 1}, 60_000, high=1000))
    errors = []
    for second in range(900):
        if second == 305:
            now.wall_offset += step
        payloads = scan_the_seconds(now, clock, sensor)
        errors += errors_of_good(payloads, now)
    assert len(errors) >= 8
    assert np.abs(errors).max() <= 6


@pytest.mark.parametrize("step", [0, 25_000, -3_600_000])
@pytest.mark.parametrize("down", [1, 45, 100, 4000])
def test_no_good_value_is_shifted_by_a_restart_whatever_the_clock_did_meanwhile(down, step):
    now = FakeTime()
    saved = None
    errors = []
    for _ in range(2):
        clock = now.scan_clock()
        sensor = running_sensor(linear({("a", 2, 1): 1}, 60_000, high=9000))
        sensor.resume(saved)
        qualities = []
        for _ in range(610):
            payloads = scan_the_seconds(now, clock, sensor)
            qualities += [payload.quality for payload in payloads]
            errors += errors_of_good(payloads, now)
        saved = sensor.export_history()
        now.monotonic += down * 1000
        now.wall_offset += step
    assert np.abs(errors).max() <= 6
    assert qualities[-1] == "good"
    assert (qualities[0] == "good") == (down < 4000 and step != 25_000)


def test_a_restart_soon_after_a_clock_step_does_not_make_a_shifted_value_good():
    now = FakeTime()
    clock = now.scan_clock()
    bundle = linear({("a", 2, 1): 1}, 60_000, high=1000)
    sensor = running_sensor(bundle)
    errors = []
    for second in range(900):
        if second == 305:
            now.wall_offset += 25_000
        if second == 310:
            saved = sensor.export_history()
            sensor = running_sensor(bundle)
            sensor.resume(saved)
        errors += errors_of_good(scan_the_seconds(now, clock, sensor), now)
    assert len(errors) >= 8
    assert np.abs(errors).max() <= 6


def test_a_model_that_joins_just_after_the_clock_is_set_back_misses_no_estimate():
    now = FakeTime()
    clock = now.scan_clock()
    recent = ScanBuffer(scan=1000, tag_count=1, look_back=4000)
    for _ in range(10):
        now.monotonic += 1000
        recent.add(clock.begin(), np.array([now.monotonic / 1000]))
    now.wall_offset -= 3_600_000
    clock.follow_wall_clock()
    sensor = running_sensor(linear({("a", 3, 1): 1}))
    sensor.warm_up(*recent.samples(), None, clock_lead=clock.lead_at_last_scan)
    (payload,) = scan_the_seconds(now, clock, sensor)
    assert (payload.value, payload.quality) == (8, "good")


def test_seq_does_not_start_again_while_a_spool_may_hold_old_numbers(tmp_path):
    (tmp_path / "spool.db").touch()
    assert State(tmp_path, ["y"]).take_seq("y") > 10**9


def test_damaged_state_is_set_aside_and_seq_still_never_repeats(tmp_path):
    state = State(tmp_path, ["y"])
    used = [state.take_seq("y") for _ in range(5)]
    state.close()
    (tmp_path / "state.db").write_bytes(b"not a database" * 100)
    state = State(tmp_path, ["y"])
    assert state.take_seq("y") > max(used)
    state.close()
    assert (tmp_path / "state.damaged").exists()


def test_state_from_a_newer_release_is_left_alone(tmp_path):
    with sqlite3.connect(tmp_path / "state.db") as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer softsense"):
        State(tmp_path, ["y"])


def test_a_flapping_fault_cannot_flood_the_log():
    queue = Queue()
    logger = logging.Logger("gateway")
    logger.addHandler(LimitedHandler(queue))
    for number in range(1000):
        logger.warning("fault %d", number)
    logger.warning("another")
    assert queue.qsize() == 21
    assert queue.queue[-1].getMessage() == "another (and 980 repeated lines were left out)"
