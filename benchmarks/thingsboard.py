"""ThingsBoard Gateway as a rival. It polls the same 200 tags and publishes them, and estimates nothing."""

import json
import socket
from contextlib import contextmanager

from paho.mqtt.client import CallbackAPIVersion, Client

TOPIC = "v1/gateway/telemetry"
THINGSBOARD = """
import logging
logging.disable(logging.WARNING)  # or it would log a deprecation for every value
from thingsboard_gateway.tb_utility import tb_updater, tb_utility
tb_updater.TBUpdater.run = tb_updater.TBUpdater.check_for_new_version = lambda self: None
tb_utility.TBUtility.install_package = staticmethod(lambda *_, **__: None)
from thingsboard_gateway.gateway.tb_gateway_service import TBGatewayService
TBGatewayService("./tb/tb_gateway.json")
"""


def has_only_loopback():
    """It would call home and run pip, so it may run only where this is true. Linux always lists two idle tunnels."""
    return len([name for _, name in socket.if_nameindex() if not name.startswith(("sit", "tunl"))]) == 1


def command(python, bench, scan):
    """Write its config, with the ranges merged by hand, which is its fastest form. Give the words that start it."""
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
    return [python, "-c", THINGSBOARD]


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
