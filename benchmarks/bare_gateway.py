"""The least that a gateway can do: poll 200 floats, and publish 10 messages. PLC_PORT BROKER_PORT SCAN_SECONDS"""

import json
import sys
import time

import numpy as np
from paho.mqtt.client import CallbackAPIVersion, Client
from pymodbus.client import ModbusTcpClient

plc = ModbusTcpClient("127.0.0.1", port=int(sys.argv[1]))
scan = float(sys.argv[3])
broker = Client(CallbackAPIVersion.VERSION2)
broker.connect("127.0.0.1", int(sys.argv[2]))
broker.loop_start()
while True:
    blocks = [plc.read_holding_registers(start, count=min(124, 400 - start)) for start in range(0, 400, 124)]
    values = np.array([word for block in blocks for word in block.registers], ">u2").view(">f4")
    for i in range(10):
        broker.publish(f"softsense/unit1/sensors/y{i}", json.dumps({"time": time.time(), "value": float(values[i])}), 1)
    time.sleep(-time.time() % scan)
