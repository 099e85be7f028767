"""The least that a gateway can do: poll 200 floats at each scan, and publish 10 messages for each row.

python benchmarks/bare_gateway.py PLC_PORT BROKER_PORT SCAN_SECONDS SCANS_A_ROW
"""

import itertools
import json
import sys
import time

import numpy as np
from paho.mqtt.client import CallbackAPIVersion, Client
from pymodbus.client import ModbusTcpClient

plc = ModbusTcpClient("127.0.0.1", port=int(sys.argv[1]))
scan = float(sys.argv[3])
scans_a_row = int(sys.argv[4])
broker = Client(CallbackAPIVersion.VERSION2)
broker.connect("127.0.0.1", int(sys.argv[2]))
broker.loop_start()
for number in itertools.count():
    blocks = [plc.read_holding_registers(start, count=min(124, 400 - start)) for start in range(0, 400, 124)]
    values = np.array([word for block in blocks for word in block.registers], ">u2").view(">f4")
    if number % scans_a_row == 0:
        for i in range(10):
            payload = json.dumps({"time": time.time(), "value": float(values[i])})
            broker.publish(f"softsense/unit1/sensors/y{i}", payload, 1)
    time.sleep((scan / 2 - time.time()) % scan)  # It scans between the scans of softsense, so neither waits for a core.
