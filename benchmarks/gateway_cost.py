"""200 Modbus tags and 10 sensors, beside a bare script and ThingsBoard Gateway, which estimate nothing.

    python benchmarks/gateway_cost.py [PYTHON]

PYTHON is that of an environment with thingsboard-gateway 3.8.5, pymodbus 3.9.2 and pyserial-asyncio. Since that gateway
would call home and run pip, it is measured only where there is no network but loopback:

    unshare -n sh -c 'ip link set lo up; python benchmarks/...'
"""

import json
import socket
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from bench_site import ours, site, watch
from paho.mqtt.client import CallbackAPIVersion, Client

from softsense.text.table import format_table

SECONDS = 10
ROUNDS = 3
WARM_UP_ROWS = 30
THINGSBOARD = """
import logging
logging.disable(logging.WARNING)  # or it would log a deprecation for every value
from thingsboard_gateway.tb_utility import tb_updater, tb_utility
tb_updater.TBUpdater.run = tb_updater.TBUpdater.check_for_new_version = lambda self: None
tb_utility.TBUtility.install_package = staticmethod(lambda *_, **__: None)
from thingsboard_gateway.gateway.tb_gateway_service import TBGatewayService
TBGatewayService("./tb/tb_gateway.json")
"""


def thingsboard(bench, scan):
    """With its ranges merged by hand, which is its fastest form."""
    ranges = [
        {"tag": "t${address}", "type": "32float", "functionCode": 3, "objectsCount": 2, "address": f"{i}-{i + 98}"}
        for i in range(0, 400, 100)
    ]
    device = {"host": "127.0.0.1", "port": bench.plc.port, "type": "tcp", "method": "socket", "unitId": 1, "timeout": 5}
    device |= {"byteOrder": "BIG", "wordOrder": "BIG", "pollPeriod": scan, "deviceName": "plc", "timeseries": ranges}
    server = {"host": "127.0.0.1", "port": bench.broker.port, "remoteConfiguration": False, "qos": 1}
    # The token is sent as the user's name, so it must be one that the broker's access list knows.
    server |= {"security": {"type": "accessToken", "accessToken": bench.user}, "statistics": {"enable": False}}
    server |= dict.fromkeys(("messagesRateLimits", "telemetryRateLimits", "telemetryDpRateLimits"), "0:0")
    server |= dict.fromkeys(
        ("deviceMessagesRateLimits", "deviceTelemetryRateLimits", "deviceTelemetryDpRateLimits"), "0:0"
    )
    files = {
        "modbus.json": {"name": "modbus", "logLevel": "ERROR", "master": {"slaves": [device]}},
        "tb_gateway.json": {
            "thingsboard": server,
            "storage": {"type": "memory", "read_records_count": 100, "max_records_count": 100_000},
            "connectors": [{"type": "modbus", "name": "modbus", "configuration": "modbus.json"}],
        },
    }
    (bench.folder / "tb").mkdir(exist_ok=True)
    for name, content in files.items():
        (bench.folder / "tb" / name).write_text(json.dumps(content))
    return [sys.argv[1], "-c", THINGSBOARD]


@contextmanager
def granting_no_limits(port):
    """It sends nothing until its server has answered this request."""
    kinds = ("messages", "telemetryMessages", "telemetryDataPoints")
    limits = dict.fromkeys(("rateLimits", "gatewayRateLimits"), dict.fromkeys(kinds, "0:0"))
    answer = json.dumps({"maxPayloadSize": 65_536, "maxInflightMessages": 100, **limits})
    server = Client(CallbackAPIVersion.VERSION2)
    server.on_message = lambda _, __, request: server.publish(request.topic.replace("request", "response"), answer)
    server.connect("127.0.0.1", port)
    server.subscribe("v1/devices/me/rpc/request/+")
    server.loop_start()
    yield
    server.disconnect()


def measure(scan):
    """In turns, so that all meet the same machine. Ours is measured only once it has warmed up and reads good."""
    found = {}
    with site(10, 200, scan, rows=4_000) as bench:
        bare = [
            sys.executable,
            Path(__file__).with_name("bare_gateway.py"),
            bench.plc.port,
            bench.broker.port,
            scan / 1000,
        ]
        for _ in range(ROUNDS):
            found.setdefault("bare script", []).append(watch(bare, bench, SECONDS))
            found.setdefault("softsense", []).append(
                last := watch(ours(bench), bench, SECONDS, WARM_UP_ROWS * scan / 1000)
            )
            assert np.mean([payload["quality"] == "good" for _, payload in last.messages]) > 0.9
            if len(sys.argv) > 1:
                with granting_no_limits(bench.broker.port):
                    last = watch(thingsboard(bench, scan), bench, SECONDS, topic="v1/gateway/telemetry")
                found.setdefault("ThingsBoard", []).append(last)
    return [
        [name, scan, *np.median([(run.cpu * scan / 1000, run.memory, run.first) for run in runs], axis=0).tolist()]
        for name, runs in found.items()
    ]


def main():
    if (
        len(sys.argv) > 1
        and len([name for _, name in socket.if_nameindex() if not name.startswith(("sit", "tunl"))]) > 1
    ):
        sys.exit(__doc__)
    lines = measure(1000) + measure(100)
    for model in ["auto", *(["lstm"] if find_spec("tensorflow") else [])]:
        with site(10, 200, 100, model) as bench:
            found = watch(ours(bench), bench, SECONDS, WARM_UP_ROWS / 10)
            lines.append([f"softsense, {model}", 100, found.cpu / 10, found.memory, found.first])
    print(format_table(["Gateway", "Scan, ms", "CPU ms a scan", "Resident MiB", "First value, s"], lines))


if __name__ == "__main__":
    main()
