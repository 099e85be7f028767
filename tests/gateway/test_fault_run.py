"""A seeded run of overlapping faults. SOFTSENSE_FAULTS sets how many; run with -s for its figures.

Every tag is a known ramp in time, so each `good` estimate has one right value for its time stamp. A reading that is
stale or shifted by a single scan gives another value. One more tag is on an OPC UA server, which comes back from each
restart with a new value, and with its namespaces in another order.
"""

import json
import math
import os
import random
import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from made_up import linear
from peers.programs import fill_disk, free_port, wait_for
from peers.wire import Wire, exception, registers
from site_under_test import holding, is_good, stamp

FAULTS = int(os.environ.get("SOFTSENSE_FAULTS", "60"))
SCAN = 50  # ms, which is also the period of each sensor
TOLERANCE = 0.01  # This allows for rounding. A delay of one scan moves an estimate by at least 25.
# An estimate may mix the grids of two clocks if the clock was set this many ms before or after its stamp.
CLOCK_STEP_REACH = 500
SEQS_A_RUN = 10**6  # After a kill, the numbers go on from the next million.

DENIED_TOPICS = ["softsense/unit1/#", "softsense/unit1/sensors/ahead", "softsense/unit1/sensors/+/history"]
BREAKABLE_SINKS = ["mqtt", "modbus_server", "recorder"]


class Ramp(NamedTuple):
    address: int
    start: float
    slope: float  # for each ms

    def at(self, elapsed):
        return self.start + self.slope * elapsed


RAMPS = {"rising": Ramp(address=0, start=1000, slope=1), "falling": Ramp(address=100, start=5e6, slope=-0.5)}
# Each sensor is a sum of terms {(tag, rows of delay, rows of width): gain}. Its gains must not cancel, or readings
# that were all equally stale would give the right answer.
TERMS = {
    "ahead": {("rising", 0, 1): 2, ("rising", 4, 1): -1},
    "mean": {("falling", 1, 2): 1},
}
LOAD_TERMS = {"load": {("load", 0, 1): 1}}


def true_value(sensor, elapsed):
    """Give the right estimate for the scan that began `elapsed` ms into the run."""
    total = 0
    for (tag, delay, width), gain in TERMS[sensor].items():
        rows = [RAMPS[tag].at(elapsed - (delay + row) * SCAN) for row in range(width)]
        total += gain * np.mean(rows)
    return total


def error_of_one_scan(sensor):
    """Give the most that an estimate can be off if each of its readings is up to one scan early or late."""
    return sum(abs(gain * RAMPS[tag].slope) * SCAN for (tag, _, _), gain in TERMS[sensor].items())


class ClockSetting(NamedTuple):
    since: float  # ms into the run
    offset: float  # the gateway's wall clock less the true one, in ms


class GatewayClock:
    """Sets the gateway's wall clock, and remembers each setting so that a stamp can be turned back into true time."""

    def __init__(self, path):
        self.path = path
        self.began = time.time() * 1000
        self.settings = [ClockSetting(since=-math.inf, offset=0.0)]
        path.write_bytes(bytes(8))

    def elapsed(self):
        return time.time() * 1000 - self.began

    def set(self, offset):
        if offset != self.settings[-1].offset:
            self.settings.append(ClockSetting(self.elapsed(), offset))
            with self.path.open("r+b") as file:
                file.write(struct.pack("d", offset / 1000))

    def start_of_this_scan(self):
        """Give the ms into the run at which the gateway's present scan began."""
        now = self.elapsed()
        return now - (self.began + now + self.settings[-1].offset) % SCAN

    def times_of(self, gateway_stamp):
        """Give the ms into the run at which the gateway's clock showed a stamp. It may have done so more than once."""
        ends = [setting.since for setting in self.settings[1:]] + [math.inf]
        for setting, end in zip(self.settings, ends, strict=True):
            elapsed = gateway_stamp - setting.offset - self.began
            if setting.since - CLOCK_STEP_REACH < elapsed < end + CLOCK_STEP_REACH:
                yield elapsed

    def steps_near(self, elapsed):
        return sum(abs(elapsed - setting.since) < CLOCK_STEP_REACH for setting in self.settings)


class RestartingServer:
    """An OPC UA server with two units. The gateway reads `ns=2`, which is unit one's only at the first start."""

    def __init__(self, server, clock):
        self.server = server
        self.clock = clock
        self.lives = {}  # by unit one's load: the ms into the run from which, and until which, the server ran
        self.starter = ThreadPoolExecutor(1)
        self.starting = self.starter.submit(self.start_again)

    def restart(self):
        """A start takes seconds, in which other faults go on. Tell whether the last one was over."""
        if not self.starting.done():
            return False
        self.starting.result()
        self.starting = self.starter.submit(self.start_again)
        return True

    def start_again(self):
        self.server.stop()
        load = 100 + len(self.lives)
        if self.lives:
            self.lives[load - 1][1] = self.clock.elapsed()
        units = ["two", "one"] if len(self.lives) % 2 else ["one", "two"]
        self.lives[load] = [self.clock.elapsed(), math.inf]
        self.server.start(units=units, loads={"one": load, "two": 9000})
        time.sleep(2.5)  # The gateway tries again at least every two seconds.

    def check(self, payload):
        """Assert that a good estimate is unit one's load, from the server that ran at its time."""
        assert payload["value"] in self.lives, payload
        began, ended = self.lives[payload["value"]]
        times = list(self.clock.times_of(stamp(payload["time"])))
        assert any(began <= elapsed <= ended + SCAN for elapsed in times), payload

    def stop(self):
        self.starter.shutdown()


class FaultyPlant:
    """The gateway between a device and a broker, with every way in which this test can harm it."""

    def __init__(self, site, device, wire, broker, uplink, disk, opcua):
        self.site = site
        self.device = device
        self.wire = wire
        self.broker = broker
        self.uplink = uplink
        self.disk = disk
        self.rng = random.Random(0)
        self.clock = GatewayClock(site.folder / "clock")
        self.dcs = RestartingServer(opcua, self.clock)
        self.denied = set()
        self.faults = {
            "busy": partial(self.answer_with, lambda request, reply: exception(request, 6)),
            "short": partial(self.answer_with, lambda request, reply: registers(request, reply[9:11])),
            "NaN": partial(self.answer_with, lambda request, reply: registers(request, struct.pack(">d", np.nan))),
            "no reply": partial(self.answer_with, self.no_reply),
            "late": partial(self.answer_with, self.late_reply),
            "link cut": wire.cut,
            "power cycle": self.power_cycle,
            "broker reset": self.reset_broker,
            "broker silent": self.silence_broker,
            "topic denied": self.deny_topic,
            "sink fails": self.break_sink,
            "OPC UA restart": self.dcs.restart,
            "clock": self.set_clock,
            "disk full": partial(fill_disk, disk),
            "kill": self.restart_gateway,
        }

    def start(self, mqtt_version):
        self.device.start()
        self.answer_with(self.healthy_reply)
        self.dcs.starting.result()
        tags = {tag: holding(ramp.address, "float64") for tag, ramp in RAMPS.items()}
        rules = {"min": 0, "max": 1e7, "fallback": 0, "address": 0}
        self.site.configure(
            {sensor: linear(terms, SCAN, high=1e7) for sensor, terms in (TERMS | LOAD_TERMS).items()},
            tags | {"load": {"source": "dcs", "node": "ns=2;s=Load"}},
            self.wire.port,
            self.uplink.port,
            source={"timeout": "100ms"},
            sources={"dcs": {"protocol": "opcua", "url": self.dcs.server.url, "security": "none"}},
            mqtt={"history_rate": 2000, "history_delay": "0s", "version": mqtt_version},
            modbus_server={"port": free_port(), "sensors": {"ahead": rules}},
            recorder={"keep_mb": 1},
            gateway={"name": "unit1", "scan": f"{SCAN}ms", "state_dir": str(self.disk)},
        )
        self.restart_gateway()

    def answer_with(self, make_reply):
        self.wire.fault = make_reply

    def healthy_reply(self, request, reply):
        """A tag moves once a scan, so its value does not depend on how soon the machine gets round to the request."""
        (ramp,) = (ramp for ramp in RAMPS.values() if ramp.address == request.address)
        return registers(request, struct.pack(">d", ramp.at(self.clock.start_of_this_scan())))

    def no_reply(self, request, reply):
        return b""

    def late_reply(self, request, reply):
        time.sleep(0.15)
        return registers(request, struct.pack(">d", 77), transaction=self.rng.choice([0, request.transaction]))

    def power_cycle(self):
        self.answer_with(self.no_reply)
        self.device.stop()
        self.device.start()

    def reset_broker(self):
        self.uplink.refusing = True
        self.uplink.cut()

    def silence_broker(self):
        self.uplink.silent = True

    def deny_topic(self):
        topic = self.rng.choice(DENIED_TOPICS)
        self.denied.add(topic)
        self.broker.deny(topic)

    def break_sink(self):
        (self.site.folder / f"{self.rng.choice(['raise', 'dead'])}-{self.rng.choice(BREAKABLE_SINKS)}").touch()

    def set_clock(self):
        within_a_day = self.rng.uniform(-9e7, 9e7)
        back_to_1970 = 1e7 - self.clock.began
        self.clock.set(self.rng.choice([within_a_day, back_to_1970, 0.0]))

    def restart_gateway(self):
        self.free_disk()
        self.site.stop()
        self.site.start_breakable()
        wait_for(self.mqtt_health)

    def free_disk(self):
        (self.disk / "filler").unlink(missing_ok=True)

    def repair(self, chance):
        """End each kind of fault with this chance, and a full disk with a third of it."""
        if self.rng.random() < chance:
            self.answer_with(self.healthy_reply)
        if self.rng.random() < chance and (self.uplink.silent or self.uplink.refusing):
            self.uplink.silent = False
            self.uplink.refusing = False
            self.uplink.cut()
        if self.rng.random() < chance:
            while self.denied:
                self.broker.allow(self.denied.pop())
        if self.rng.random() < chance:
            for control in [*self.site.folder.glob("raise-*"), *self.site.folder.glob("dead-*")]:
                control.unlink()
        if self.rng.random() < chance / 3:
            self.free_disk()

    def mqtt_health(self):
        """Give None until the gateway is running and has made a scan."""
        status = self.site.status()
        return status and status["sinks"].get("mqtt")

    def footprint(self):
        """Give the gateway's resident KiB, and the number of its open files."""
        process = Path(f"/proc/{self.site.process.pid}")
        resident_pages = int((process / "statm").read_text().split()[1])
        return resident_pages * 4, len(list((process / "fd").iterdir()))


def run_faults(plant):
    """Give how often each fault came, and the gateway's footprints over the last two fifths of the run."""
    counts = Counter()
    footprints = []
    for number in range(FAULTS):
        # The second half has no kills, so that a leak has time to show.
        names = [name for name in plant.faults if name != "kill" or 2 * number < FAULTS]
        name = plant.rng.choice(names)
        while plant.faults[name]() is False:  # That fault cannot come yet.
            name = plant.rng.choice(names)
        counts[name] += 1
        time.sleep(plant.rng.uniform(0.02, 0.15))
        plant.repair(chance=0.8)
        time.sleep(plant.rng.uniform(0.0, 0.25))
        if 5 * number > 3 * FAULTS:
            footprints.append(plant.footprint())
    plant.repair(chance=3)  # This makes even the disk's repair certain.
    return counts, footprints


def check_against_truth(sensor, payload, clock):
    """Assert that a good estimate is right for its stamp. Tell whether it had to be exact, with no clock step near."""
    times = list(clock.times_of(stamp(payload["time"])))
    assert times, f"the gateway's clock never showed the time of {payload}"
    elapsed = min(times, key=lambda candidate: abs(payload["value"] - true_value(sensor, candidate)))
    # A step of the clock moves the grid of the scans by part of a scan, and so the readings on one side of it.
    steps = clock.steps_near(elapsed)
    tolerance = TOLERANCE + steps * error_of_one_scan(sensor)
    assert payload["value"] == pytest.approx(true_value(sensor, elapsed), rel=0, abs=tolerance), payload
    return steps == 0


def count_missing(seqs):
    """Count the gaps in the numbers of each run of the gateway. A kill may take from a run's last second."""
    runs = {seq // SEQS_A_RUN for seq in seqs}
    missing = 0
    for run in runs:
        numbers = {seq % SEQS_A_RUN for seq in seqs if seq // SEQS_A_RUN == run}
        excused = 1000 // SCAN if run < max(runs) else 0
        missing += len(set(range(max(numbers) - excused)) - numbers)
    return missing


@pytest.mark.slow
@pytest.mark.parametrize("mqtt_version", ["3.1.1", "5"])
def test_no_wrong_good_value_no_uncounted_loss_no_hang_and_no_leak(
    site, device, wire, broker, scada, started, small_disk, opcua, mqtt_version
):
    plant = FaultyPlant(site, device, wire, broker, started(Wire(broker.port)), small_disk, opcua)
    started(plant.dcs)
    plant.start(mqtt_version)
    scada.next_on("sensors/load", is_good)
    fault_counts, footprints = run_faults(plant)
    plant.dcs.starting.result()
    for sensor in TERMS | LOAD_TERMS:
        scada.next_on(f"sensors/{sensor}", is_good)
    time.sleep(2)
    wait_for(lambda: plant.mqtt_health()["backlog"] == 0, timeout=60)
    dropped = plant.mqtt_health()["dropped"]

    figures = Counter()
    for sensor in TERMS | LOAD_TERMS:
        heard = scada.on(f"sensors/{sensor}") + scada.on(f"sensors/{sensor}/history")
        by_seq = {payload["seq"]: payload for payload in heard}
        assert all(by_seq[payload["seq"]] == payload for payload in heard)
        good = list(filter(is_good, by_seq.values()))
        if sensor in LOAD_TERMS:
            for payload in good:
                plant.dcs.check(payload)
            figures.update(servers_read=len({payload["value"] for payload in good}))
        else:
            exact = sum(check_against_truth(sensor, payload, plant.clock) for payload in good)
            assert exact > len(good) / 3  # The allowance for clock steps must not excuse the whole run.
            figures.update(exact=exact)
        figures.update(estimates=len(by_seq), good=len(good), missing=count_missing(by_seq))
    assert figures["servers_read"] > 1
    assert figures["missing"] <= dropped

    (early_kib, early_files), (later_kib, later_files) = (
        np.median(half, axis=0) for half in np.array_split(footprints, 2)
    )
    assert later_kib - early_kib < 2_000
    assert later_files - early_files <= 2
    footprint = {"KiB": [early_kib, later_kib], "handles": [early_files, later_files]}
    seconds = round(plant.clock.elapsed() / 1000)
    print(json.dumps({**fault_counts, **figures, "counted": dropped, **footprint, "seconds": seconds}))
