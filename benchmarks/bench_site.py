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
TARGET = "outlet_so2"
ROWS = 6_000
ESTIMATES = "softsense/unit1/sensors/+"


@cache
def plant(period, model):
    """Give a scrubber's five inputs and its target, in rows of `period` ms, and a sensor that was trained on them."""
    history = simulate("scrubber", ROWS).table
    history = replace(history, times=history.times[0] + period * np.arange(ROWS))
    recipe = Recipe(target=TARGET, model=model, inputs=TAGS, selection="all", max_delay=30 * period)
    return history.columns((*TAGS, TARGET)), train(history, recipe).bundle


def on_tags(bundle, first):
    """The same sensor in a file of its own, reading the five tags from number `first` on."""
    text = msgspec.json.encode(bundle.spec).decode()
    for i, tag in enumerate(TAGS):
        text = text.replace(f'"{tag}"', f'"t{first + i}"')
    return build(msgspec.json.decode(text, type=Spec), bundle.member_arrays(), None, bundle.adaptation())


@contextmanager
def site(sensors, tags, scan, model="auto", rows=1_500, scans_a_row=1, analysers=False, **sections):
    """Each sensor has five tags of its own, and with `analysers` a sixth. The PLC has `rows` of them to serve."""
    period = scans_a_row * scan
    values, bundle = plant(period, model)
    tags_a_sensor = len(TAGS) + analysers
    starts = np.arange(tags) // tags_a_sensor * 37
    row_of_scan = np.arange(rows * scans_a_row) // scans_a_row
    served = values[(row_of_scan[:, None] + starts) % ROWS, np.arange(tags) % tags_a_sensor]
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
        bundles = {f"y{i}": on_tags(bundle, tags_a_sensor * i) for i in range(sensors)}
        wiring = {f"t{i}": holding(2 * i) for i in range(tags)}
        if analysers:
            sections["sensors"] = {
                name: {"model": f"{name}.model", "analyser": {"tag": f"t{tags_a_sensor * i + len(TAGS)}"}}
                for i, name in enumerate(bundles)
            }
        gateway.configure(bundles, wiring, plc.port, broker.start().port, format_duration(scan), **sections)
        warm_up = (bundle.spec.look_back + 2 * period) / 1000  # seconds
        yield SimpleNamespace(
            folder=folder, plc=plc, broker=broker, user=SUBSCRIBER_USER, gateway=gateway, warm_up=warm_up
        )


def cpu_ms(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def resident_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


@contextmanager
def listening(port, folder, topic=ESTIMATES):
    """Mosquitto's own subscriber notes when each message came, at next to no cost. Gives a reader of them."""
    words = [program("mosquitto_sub"), "-p", str(port), "-q", "1", "-t", topic, "-F", "%U %p"]
    with (folder / "heard").open("w") as file, subprocess.Popen(words, stdout=file) as subscriber:
        time.sleep(0.2)
        try:
            yield lambda: [line.split(" ", 1) for line in (folder / "heard").read_text().split("\n")[:-1]]
        finally:
            subscriber.kill()


@contextmanager
def running(command, bench, topic=ESTIMATES):
    """Start a gateway, and wait for its first message."""
    with listening(bench.broker.port, bench.folder, topic) as heard, (bench.folder / "log").open("w") as log:
        began = time.time()
        with subprocess.Popen(list(map(str, command)), cwd=bench.folder, stdout=log, stderr=log) as process:
            try:
                first = float(wait_for(heard, 120)[0][0]) - began
                yield SimpleNamespace(pid=process.pid, heard=heard, first=first)
            finally:
                process.kill()


def measure(gateways, seconds, settle):
    """Let some running gateways settle, and measure them all over the same `seconds`. `cpu` is in ms a second."""
    time.sleep(settle + (0.8 - time.time() - settle) % 1)
    start = time.time()
    spent_before = [cpu_ms(gateway.pid) for gateway in gateways]
    time.sleep(seconds)
    spent = [cpu_ms(gateway.pid) - before for gateway, before in zip(gateways, spent_before, strict=True)]
    end = time.time()
    return [
        SimpleNamespace(
            cpu=its_ms / (end - start),
            memory=resident_mib(gateway.pid),
            first=gateway.first,
            messages=[(float(when), json.loads(text)) for when, text in gateway.heard() if start < float(when) < end],
        )
        for gateway, its_ms in zip(gateways, spent, strict=True)
    ]


def watch(bench, seconds, settle):
    """Start our gateway, and measure it by itself."""
    with running(ours(bench), bench) as gateway:
        return measure([gateway], seconds, settle)[0]


def good_share(messages):
    return float(np.mean([payload["quality"] == "good" for _, payload in messages]))


def delays(messages):
    """The median and 99th percentile of the milliseconds from a scan's start to the subscriber."""
    return np.percentile([1000 * when - parse_stamp(payload["time"]) for when, payload in messages], [50, 99]).tolist()


def ours(bench):
    return [sys.executable, "-m", "softsense", "run", bench.gateway.config]
