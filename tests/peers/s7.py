"""The S7 CPU of snap7_server.py."""

import os
import struct
import subprocess
import sys
from pathlib import Path

from peers.programs import free_port, unavailable

C_SNAP7 = Path(__file__).with_name(".snap7")  # where .ci/run installs python-snap7 2.1


class S7Cpu:
    """It has DB10 of 4,000 bytes, DB11 of 8, and 256 bytes each of M, I and Q."""

    def __init__(self):
        if not C_SNAP7.exists():
            unavailable(f"python-snap7 2.1 in {C_SNAP7}")
        self.port = free_port()
        self._process = None

    def start(self):
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("snap7_server.py"), str(self.port)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
            env=os.environ | {"PYTHONPATH": str(C_SNAP7)},
        )
        assert self._process.stdout.readline() == "listening\n"
        return self

    def set(self, area, byte, layout, *values):
        """Store values, packed by the `struct` format `layout`."""
        self.tell(f"set {area} {byte} {struct.pack(layout, *values).hex()}")

    def tell(self, command):
        self._process.stdin.write(f"{command}\n")
        assert self._process.stdout.readline() == "done\n"

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None
