"""The libmodbus server of modbus_server.c."""

import os
import signal
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np

from peers.programs import free_port, program, unavailable, wait_for


def compile_server(folder):
    flags = subprocess.run([program("pkg-config"), "--cflags", "--libs", "libmodbus"], capture_output=True, text=True)
    if flags.returncode:
        unavailable("libmodbus-dev")
    source = Path(__file__).with_name("modbus_server.c")
    binary = folder / "modbus_server"
    subprocess.run([program("cc"), source, "-o", binary, *flags.stdout.split()], check=True)
    return binary


class Libmodbus:
    """A Modbus device that can be started, given values, and switched off."""

    def __init__(self, binary, folder):
        self.port = free_port()
        self._binary = binary
        self._folder = folder
        self._process = None

    def start(self, rows=None, line=None):
        """Serve on the TCP port, or on the serial `line`.

        With `rows`, each read of holding register 0 serves the next row, as float64.
        """
        words = [self._binary, str(line or self.port)]
        if rows is not None:
            np.ascontiguousarray(rows, np.float64).tofile(self._folder / "rows")
            words += [self._folder / "rows", str(rows.shape[1])]
        self._process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        assert self._process.stdout.readline() == "listening\n"
        return self

    def set(self, table, address, values):
        for i, value in enumerate(values):
            self._process.stdin.write(f"{table[0]} {address + i} {value}\n")
            assert self._process.stdout.readline() == "set\n"

    def set_float(self, address, value):
        self.set("holding", address, struct.unpack(">2H", struct.pack(">f", value)))

    def served(self):
        """Read its notes of the rows served until it stops, so that a long run never fills their pipe."""
        with suppress(ValueError):
            return list(self._process.stdout)

    def stop(self):
        """Cut the power. Return the time at which each row was served."""
        process = self._process
        if process is None:
            return []
        self._process = None
        process.kill()
        return [int(line.split()[0]) for line in process.communicate()[0].splitlines()]


class SerialLine:
    """A socat pair. The device opens `far`; the near end is a serial port, or with `port`, a serial server."""

    def __init__(self, folder, port=None):
        self.near = folder / "near"
        self.far = folder / "far"
        self._port = port
        self._process = None

    def start(self):
        if self._port:
            near = f"tcp-listen:{self._port},bind=127.0.0.1,reuseaddr,fork,max-children=1"
        else:
            near = f"pty,rawer,link={self.near}"
        self._process = subprocess.Popen(
            [program("socat"), "-t0", f"pty,rawer,link={self.far}", near],
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        wait_for(lambda: self.far.exists() and (self._port or self.near.exists()))
        return self

    def stop(self):
        process = self._process
        if process:
            self._process = None
            os.killpg(process.pid, signal.SIGKILL)  # with the child that it forks for a connection
            process.wait()
            self.near.unlink(missing_ok=True)
            self.far.unlink(missing_ok=True)
