"""A site of any size on loopback: libmodbus, Mosquitto, trained sensors on moving tags, and a process to watch."""

import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import msgspec
import numpy as np

from softsense.bundle import build
from softsense.sensor.spec import Spec
from softsense.times import format_duration, parse_stamp
from softsense_train import Recipe, simulate, train

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from peers.libmodbus import Libmodbus, compile_server
from peers.mosquitto import SUBSCRIBER_USER, Mosquitto
from peers.programs import program, wait_for
from site_under_test import Site, holding

TAGS = ("gas_flow", "inlet_so2", "spray_flow", "ph", "load")
ROWS = 6_000


@cache
def plant(scan, model):
    """A scrubber whose rows come every `scan` ms, and a sensor of it on five tags."""
    history = simulate("scrubber", ROWS).table
    history = replace(history, times=history.times[0] + scan * np.arange(ROWS))
    recipe = Recipe(target="outlet_so2", model=model, inputs=TAGS, selection="all", max_delay=30 * scan)
    return history.columns(TAGS), train(history, recipe).bundle


def on_tags(bundle, first):
    """The same sensor in a file of its own, reading the five tags from number `first` on."""
    text = msgspec.json.encode(bundle.spec).decode()
    for i, tag in enumerate(TAGS):
        text = text.replace(f'"{tag}"', f'"t{first + i}"')
    return build(msgspec.json.decode(text, type=Spec), bundle.member_arrays(), None, bundle.adaptation())


@contextmanager
def site(sensors, tags, scan, model="relm", rows=1_500, **sections):
    values, bundle = plant(scan, model)
    starts = np.arange(tags) // len(TAGS) * 37
    served = values[(np.arange(rows)[:, None] + starts) % ROWS, np.arange(tags) % len(TAGS)]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        served.astype("<f4").tofile(folder / "rows.f32")
        plc = Libmodbus(compile_server(folder), folder)
        broker = Mosquitto(folder)
        gateway = Site(folder)
        for peer in (plc, broker, gateway):
            stack.callback(peer.stop)
        plc.start(served.astype(">f4").view(">u8").astype("<u8").view("<f8"))  # two float32 to each of its doubles
        threading.Thread(target=plc.served, daemon=True).start()
        bundles = {f"y{i}": on_tags(bundle, len(TAGS) * i) for i in range(sensors)}
        wiring = {f"t{i}": holding(2 * i) for i in range(tags)}
        gateway.configure(bundles, wiring, plc.port, broker.start().port, format_duration(scan), **sections)
        yield SimpleNamespace(folder=folder, plc=plc, broker=broker, user=SUBSCRIBER_USER, gateway=gateway)


def cpu_ms(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def resident_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


@contextmanager
def listening(port, folder, topic="softsense/unit1/sensors/+"):
    """Mosquitto's own subscriber notes when each message came, at next to no cost. Gives a reader of them."""
    words = [program("mosquitto_sub"), "-p", str(port), "-q", "1", "-t", topic, "-F", "%U %p"]
    with (folder / "heard").open("w") as file, subprocess.Popen(words, stdout=file) as subscriber:
        time.sleep(0.2)
        try:
            yield lambda: [line.split(" ", 1) for line in (folder / "heard").read_text().split("\n")[:-1]]
        finally:
            subscriber.kill()


def watch(command, bench, seconds, settle=3.0, topic="softsense/unit1/sensors/+", server=None):
    """Start a gateway, let it settle, and measure it for `seconds`. The process `server` is measured beside it."""
    with listening(bench.broker.port, bench.folder, topic) as heard, (bench.folder / "log").open("w") as log:
        began = time.time()
        with subprocess.Popen(list(map(str, command)), cwd=bench.folder, stdout=log, stderr=log) as process:
            try:
                first = float(wait_for(heard, 120)[0][0]) - began
                time.sleep(settle + (0.8 - time.time() - settle) % 1)
                start = time.time()
                spent_before = cpu_ms(process.pid)
                served_before = cpu_ms(server.pid) if server else 0
                time.sleep(seconds)
                served = cpu_ms(server.pid) - served_before if server else 0
                spent = cpu_ms(process.pid) - spent_before
                memory = resident_mib(process.pid)
            finally:
                process.kill()
        messages = [(float(when), json.loads(text)) for when, text in heard() if float(when) > start]
    return SimpleNamespace(
        cpu=spent / seconds, server_cpu=served / seconds, memory=memory, first=first, messages=messages
    )


def delays(messages):
    """The median and 99th percentile of the milliseconds from a scan's start to the subscriber."""
    return np.percentile([1000 * when - parse_stamp(payload["time"]) for when, payload in messages], [50, 99]).tolist()


def ours(bench):
    return [sys.executable, "-m", "softsense", "run", bench.gateway.config]
