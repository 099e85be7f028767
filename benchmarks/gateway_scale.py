"""How the gateway's cost grows with its sensors, what a day's backlog does to live values, and a month's memory.

python benchmarks/gateway_scale.py [modbus] [opcua] [lstm] [backlog] [month]

The first two take a number of sensors, as in `opcua:1000`, to run only that size. `lstm` needs TensorFlow.
"""

import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import tomli_w
from bench_site import cpu_ms, delays, good_share, listening, measure, ours, resident_mib, running, site, watch

from peers.programs import free_port, is_listening, program, wait_for
from softsense.errors import InputError
from softsense.gateway.config.load import load_config
from softsense.gateway.control_port import ask_gateway
from softsense.sinks.store_forward.spool import Row, Spool
from softsense.text.table import format_table
from softsense.times import DAY, parse_stamp

SECONDS = 20
HEADS = ["Sensors", "Tags", "Of a core", "ms a sensor", "MiB", "Estimates", "Good", "Median ms", "99% ms", "Start s"]
# The gateway's clocks, made to jump to each next scan.
HURRIED = """
from softsense.gateway.clock import scan_clock as clock
ahead = [0.0]
monotonic = clock.monotonic_ms
wall = clock.wall_ms
to_next = clock.ScanClock.seconds_to_next
clock.monotonic_ms = lambda: monotonic() + ahead[0]
clock.wall_ms = lambda: wall() + ahead[0]
clock.ScanClock.__init__.__defaults__ = clock.monotonic_ms, clock.wall_ms
def jump(self):
    ahead[0] += max(to_next(self), 0) * 1000
    return 0
clock.ScanClock.seconds_to_next = jump
from softsense.cli import main
main()
"""


def line(sensors, found):
    good = good_share(found.messages)
    cost = [f"{found.cpu / 1000:.1%}", found.cpu / sensors, found.memory]
    return [sensors, 5 * sensors, *cost, len(found.messages), f"{good:.0%}", *delays(found.messages), found.first]


def modbus(sizes=(10, 100), model="auto"):
    lines = []
    for sensors in sizes:
        with site(sensors, 5 * sensors, 1000, model, rows=200) as bench:
            lines.append(line(sensors, watch(bench, SECONDS, bench.warm_up)))
    print(f"Modbus TCP, {model}\n{format_table(HEADS, lines)}\n")


def lstm():
    modbus([10], "lstm")


def opcua(sizes=(10, 500, 1000)):
    lines = []
    for sensors in sizes:
        with site(sensors, 5 * sensors, 1000, rows=200) as bench:
            config, port = tomllib.loads(bench.gateway.config.read_text()), free_port()
            config["sources"] = {"plc": {"protocol": "opcua", "url": f"opc.tcp://127.0.0.1:{port}", "security": "none"}}
            config["tags"] = {f"t{i}": {"source": "plc", "node": f"ns=1;i={1000 + i}"} for i in range(5 * sensors)}
            bench.gateway.config.write_text(tomli_w.dumps(config))
            words = [program("node"), Path(__file__).with_name("plant_server.js"), port, bench.folder, 5 * sensors]
            with subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL) as server:
                try:
                    wait_for(lambda port=port: is_listening(port), 60)
                    with running(ours(bench), bench) as gateway:
                        time.sleep(bench.warm_up)
                        began = time.time()
                        served_before = cpu_ms(server.pid)
                        (found,) = measure([gateway], SECONDS, settle=0)
                        server_cpu = (cpu_ms(server.pid) - served_before) / (time.time() - began)
                    lines.append([*line(sensors, found), f"{server_cpu / 1000:.1%}"])
                finally:
                    server.kill()
    print(f"OPC UA\n{format_table([*HEADS, 'Server'], lines)}\n")


def backlog():
    """A day of one sensor a second, at the default rate and at one that drains it while we watch."""
    lines = []
    for waiting, rate in ((0, 200), (86_400, 200), (86_400, 3_000)):
        with site(10, 200, 1000, mqtt={"history_rate": rate}) as bench:
            spool = Spool(bench.folder / "state/spool.db", 2**28)
            for first in range(1, waiting, 400):
                spool.add([Row(i, "y0", b'{"seq": %d}' % i + b" " * 230) for i in range(first, first + 400)])
            spool.close()
            found = watch(bench, 40, 0)
            left = Spool(bench.folder / "state/spool.db", 2**28)
            lines.append([waiting, rate, left.rows, len(found.messages), *delays(found.messages)])
            left.close()
    print(format_table(["Backlog", "Rate", "Left after 40 s", "Live", "Median ms", "99% ms"], lines) + "\n")


def month():
    """Scans of 10 s, with no wait between them, a recorder, and a lab result whenever we look."""
    lines = []
    with (
        site(1, 6, 10_000, rows=280_000, recorder={"keep_mb": 4, "flush_every": "1h"}) as bench,
        listening(bench.broker.port, bench.folder) as heard,
    ):
        gateway, began = bench.gateway.start(launch=("-c", HURRIED)), time.time() * 1000
        config = wait_for(heard) and load_config(gateway.config)
        while len(lines) < 10:
            status = ask_gateway(config, "status")
            days = ((now := parse_stamp(status["time"])) - began) / DAY
            if (estimate := status["estimates"]["y0"])["quality"] == "good":
                with suppress(InputError):
                    ask_gateway(config, "lab", "y0", now, estimate["raw"] + 0.1)
            if days >= 3 * (len(lines) + 1):
                lines.append([days, resident_mib(gateway.process.pid), status["sensors"]["y0"]["lab_results"]])
            time.sleep(0.5)
    print(format_table(["Day", "Resident MiB", "Lab results"], lines))


if __name__ == "__main__":
    for word in sys.argv[1:] or ["modbus", "opcua", "backlog", "month"]:
        name, _, size = word.partition(":")
        if size:
            globals()[name]([int(size)])
        else:
            globals()[name]()
