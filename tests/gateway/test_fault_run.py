"""A seeded run of overlapping faults. SOFTSENSE_FAULTS sets how many; run with -s for its figures."""

import json
import os
import random
import struct
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

from made_up import linear
from peers.programs import fill_disk, wait_for
from peers.wire import Wire, exception, registers
from site_under_test import holding
from softsense.gateway.config.load import load_config
from softsense.gateway.control_port import NotRunning, ask_gateway

FAULTS, SCAN = int(os.environ.get("SOFTSENSE_FAULTS", "60")), 50
# The gateway, with a wall clock that the test can set.
LAUNCH = """
import mmap, os, struct, time
offset, real = mmap.mmap(os.open(os.environ["CLOCK"], os.O_RDWR), 8), time.time
time.time = lambda: real() + struct.unpack("d", offset)[0]
from softsense.cli import main
main()
"""
# `ticks` counts milliseconds, so a stale or shifted reading shows in its rise; `level` never changes.
SENSORS = {
    "rise": linear({("ticks", 0, 1): 1, ("ticks", 4, 1): -1}, SCAN, high=1e7),
    "level": linear({("level", 1, 2): 1}, SCAN),
}
TAGS = {"ticks": holding(0), "level": holding(100)}


def test_no_wrong_good_value_no_uncounted_loss_no_hang_and_no_leak(
    site, device, wire, broker, scada, started, small_disk
):
    rng, began, uplink, clock = random.Random(0), time.monotonic(), started(Wire(broker.port)), site.folder / "clock"

    def healthy(request, reply):
        return reply if request.address else registers(request, struct.pack(">f", (time.monotonic() - began) * 1000))

    def late(request, reply):
        time.sleep(0.15)
        return registers(request, struct.pack(">f", 77), transaction=rng.choice([0, request.transaction]))

    replies = {
        "busy": lambda request, reply: exception(request, 6),
        "short": lambda request, reply: registers(request, reply[9:11]),
        "NaN": lambda request, reply: registers(request, struct.pack(">f", np.nan)),
        "no reply": lambda request, reply: b"",
        "late": late,
    }

    def power_cycle():
        wire.fault = replies["no reply"]
        device.stop()
        device.start().set_float(100, 42)

    def set_clock():
        with clock.open("r+b") as file:
            file.write(struct.pack("d", rng.choice([rng.uniform(-9e4, 9e4), 1e4 - time.time(), 0])))

    def answer():
        with suppress(NotRunning):
            return (own := ask_gateway(load_config(site.config), "status"))["sinks"] and own

    def status():
        return wait_for(answer)

    def restart():
        (small_disk / "filler").unlink(missing_ok=True)
        site.stop()
        site.start(launch=("-c", LAUNCH), CLOCK=str(clock))
        status()

    def footprint():
        process = Path(f"/proc/{site.process.pid}")
        return int((process / "statm").read_text().split()[1]) * 4, len(list((process / "fd").iterdir()))

    faults = {name: lambda own=own: setattr(wire, "fault", own) for name, own in replies.items()}
    faults |= {
        "link cut": wire.cut,
        "power cycle": power_cycle,
        "broker reset": lambda: (setattr(uplink, "refusing", True), uplink.cut()),
        "broker silent": lambda: setattr(uplink, "silent", True),
        "clock": set_clock,
        "disk full": lambda: fill_disk(small_disk),
        "kill": restart,
    }

    def mend(chance):
        wire.fault = healthy if rng.random() < chance else wire.fault
        if rng.random() < chance and (uplink.silent or uplink.refusing):
            uplink.silent = uplink.refusing = False
            uplink.cut()
        if rng.random() < chance / 3:
            (small_disk / "filler").unlink(missing_ok=True)

    clock.write_bytes(bytes(8))
    device.start().set_float(100, 42)
    wire.fault = healthy
    gateway = {"name": "unit1", "scan": f"{SCAN}ms", "state_dir": str(small_disk)}
    site.configure(
        SENSORS, TAGS, wire.port, uplink.port, source={"timeout": "100ms"}, mqtt={"history_rate": 2000}, gateway=gateway
    )
    restart()
    counts, footprints = Counter(), []
    for number in range(FAULTS):
        # The second half has no kills, so that a leak has time to show.
        name = rng.choice([name for name in faults if name != "kill" or 2 * number < FAULTS])
        counts[name] += 1
        faults[name]()
        time.sleep(rng.uniform(0.02, 0.15))
        mend(0.8)
        time.sleep(rng.uniform(0.0, 0.25))
        if 5 * number > 3 * FAULTS:
            footprints.append(footprint())
    mend(3)
    for sensor in SENSORS:
        scada.next_on(f"sensors/{sensor}", lambda payload: payload["quality"] == "good")
    time.sleep(2)
    dropped = wait_for(lambda: not (own := status()["sinks"]["mqtt"])["backlog"] and own)["dropped"]

    missing = total = good = 0
    for sensor, (low, high) in {"rise": (2 * SCAN, 6 * SCAN), "level": (42, 42)}.items():
        heard = scada.on(f"sensors/{sensor}") + scada.on(f"sensors/{sensor}/history")
        by_seq = {payload["seq"]: payload for payload in heard}
        assert all(by_seq[payload["seq"]] == payload for payload in heard)
        values = [payload["value"] for payload in by_seq.values() if payload["quality"] == "good"]
        assert low <= min(values) <= max(values) <= high
        # Each run's numbers start at a new million. A kill may take from its last second.
        for run in (runs := {seq // 10**6 for seq in by_seq}):
            numbers = {seq % 10**6 for seq in by_seq if seq // 10**6 == run}
            missing += len(set(range(max(numbers) - (run < max(runs)) * 1000 // SCAN)) - numbers)
        total, good = total + len(by_seq), good + len(values)
    assert missing <= dropped
    early, later = (np.median(half, axis=0) for half in np.array_split(footprints, 2))
    assert later[0] - early[0] < 2_000
    assert later[1] - early[1] <= 2
    figures = {
        "estimates": total,
        "good": good,
        "missing": missing,
        "counted": dropped,
        "KiB and handles": [list(early), list(later)],
    }
    print(json.dumps(counts | figures | {"seconds": round(time.monotonic() - began)}))
