"""A Modbus RTU device and its adapter, with the quirks of real ones. It shares no code with pymodbus."""

import os
import socket
import struct
import threading
import time
import tty
from contextlib import suppress
from dataclasses import dataclass, field

WRITE_REGISTERS = 16
READ_COILS = 1


def with_crc(message):
    crc = 0xFFFF
    for byte in message:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ 0xA001 if crc & 1 else crc >> 1
    return message + crc.to_bytes(2, "little")


@dataclass
class QuirkyDevice:
    """Each register holds 700, unless `registers` has its bytes. Times are in seconds."""

    registers: dict = field(default_factory=dict)
    coils: frozenset = frozenset()  # those that are on
    present: bool = True
    echo: bool = False
    after_echo: bytes = b""  # noise as the adapter lets go of the line
    settle: float = 0.0  # it is deaf for this long after a connection opens
    pause: float = 0.0  # and for this long after each reply
    max_registers: int = 125  # it ignores a longer request
    baud: int | None = None  # if given, a reply takes as long as it would on a line
    repeats: bool = False  # whether each reply comes twice
    requests: list = field(default_factory=list)

    def start(self, protocol):
        """Serve on a pseudo-terminal or a TCP port, and set `settings` to what a source needs to reach it."""
        if protocol == "modbus-rtu":
            far, near = os.openpty()
            tty.setraw(near)
            self._close = lambda: (os.close(near), os.close(far))
            self.settings = {"device": os.ttyname(near), "parity": "none"}
            threading.Thread(target=self._serve, args=(far,), daemon=True).start()
        else:
            listener = socket.create_server(("127.0.0.1", 0))
            self._close = lambda: (listener.shutdown(socket.SHUT_RDWR), listener.close())
            self.settings = {"host": "127.0.0.1", "port": listener.getsockname()[1]}
            threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
        return self

    def stop(self):
        self._close()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._serve(connection.fileno())

    def _serve(self, line):
        deaf_until = time.monotonic() + self.settle
        with suppress(OSError):
            while request := os.read(line, 300):
                self.requests.append(request)
                if self.echo:
                    self._send(line, request + self.after_echo)
                reply = self._reply_to(request) if self.present and time.monotonic() >= deaf_until else None
                if reply:
                    deaf_until = time.monotonic() + self.pause
                    self._send(line, reply * 2 if self.repeats else reply)

    def _send(self, line, content):
        if not self.baud:
            os.write(line, content)
            return
        for start in range(0, len(content), 8):
            time.sleep(8 * 11 / self.baud)
            os.write(line, content[start : start + 8])

    def _reply_to(self, request):
        if request != with_crc(request[:-2]):
            return None
        _, function, address, count = struct.unpack_from(">BBHH", request)
        if function == WRITE_REGISTERS:
            return with_crc(request[:6])
        if function == READ_COILS:
            bits = sum(1 << i for i in range(count) if address + i in self.coils)
            data = bits.to_bytes((count + 7) // 8, "little")
        elif count <= self.max_registers:
            data = b"".join(self.registers.get(address + i, struct.pack(">H", 700)) for i in range(count))
        else:
            return None
        return with_crc(request[:2] + bytes([len(data)]) + data)
