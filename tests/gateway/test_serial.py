"""Modbus on a serial line."""

import struct
import threading
import time
from contextlib import suppress

import pytest
from pymodbus.framer import FramerRTU

from peers.libmodbus import SerialLine
from peers.programs import wait_for
from reading import read


def test_units_share_a_serial_bus_and_a_dead_one_costs_only_its_tags(device, tmp_path, started, open_source):
    device.start(line=started(SerialLine(tmp_path)).start().far).set("holding", 5, [40])
    tags = {str(unit): {"table": "holding", "address": 5, "type": "uint16", "unit": unit} for unit in (3, 2, 1)}
    source = open_source("modbus-rtu", {"device": str(tmp_path / "near"), "parity": "none", "timeout": "100ms"}, tags)
    assert [read(source) for _ in range(10)] == [[40, 41, None]] * 10


@pytest.mark.parametrize("lateness", [0.12, 0.2, 0.33])
def test_a_late_serial_reply_is_never_taken_for_the_next_answer(tmp_path, started, open_source, lateness):
    line = started(SerialLine(tmp_path)).start()

    def slow_device():
        """Each register holds its address. The first reply is late, and the rest queue up behind it."""
        with line.far.open("r+b", 0) as port, suppress(OSError, struct.error):
            for delay in (lateness, *[0.01] * 11):
                unit, function, address, count = struct.unpack(">BBHH", port.read(8)[:6])
                time.sleep(delay)
                reply = struct.pack(f">BBB{count}H", unit, function, 2 * count, *range(address, address + count))
                port.write(reply + FramerRTU.compute_CRC(reply).to_bytes(2, "big"))

    threading.Thread(target=slow_device, daemon=True).start()
    tags = {str(address): {"table": "holding", "address": address, "type": "uint16"} for address in (100, 200)}
    source = open_source("modbus-rtu", {"device": str(line.near), "parity": "none", "timeout": "100ms"}, tags)
    readings = []

    def both_are_read():
        readings.append(read(source))
        return readings[-1] == [100, 200]

    wait_for(both_are_read)
    assert all(first in (None, 100) and second in (None, 200) for first, second in readings)
