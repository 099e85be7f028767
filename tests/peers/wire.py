"""A loopback relay that can misbehave, placed between the gateway and a real peer."""

import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

# The start of every Modbus TCP request: transaction, protocol, length, unit, function, address and count.
REQUEST_START = struct.Struct(">HHHBBHH")


class Wire:
    """Passes bytes both ways. While `silent`, they vanish, as on a link that loses every packet.

    While `refusing`, new connections are closed at once.
    """

    def __init__(self, peer_port):
        self.silent = False
        self.refusing = False
        self._peer_port = peer_port
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Close every open connection, but go on accepting new ones."""
        while self._sockets:
            _shut(self._sockets.pop())

    def stop(self):
        _shut(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._connect, args=(near,), daemon=True).start()

    def _connect(self, near):
        if self.refusing:
            _shut(near)
            return
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._peer_port)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets += [near, far]
            self._relay(near, far)
        _shut(near)

    def _relay(self, near, far):
        threading.Thread(target=self._pump, args=(far, near), daemon=True).start()
        self._pump(near, far)

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if not self.silent:
                    sink.sendall(data)
        if not self.silent:
            _shut(sink)


class Request(NamedTuple):
    transaction: int
    unit: int
    function: int
    address: int
    count: int
    time: float
    content: bytes


class Framing(NamedTuple):
    """How a protocol's messages are cut from a stream. Each has a header, whose last two bytes are a length."""

    header_bytes: int
    length_counts_header: bool
    parse_request: Callable = bytes

    def receive(self, end):
        """Return the next message, or None once the connection is closed."""
        header = end.recv(self.header_bytes, socket.MSG_WAITALL)
        if len(header) < self.header_bytes:
            return None
        length = int.from_bytes(header[-2:], "big")
        rest = length - self.header_bytes if self.length_counts_header else length
        return header + end.recv(rest, socket.MSG_WAITALL)


class FramedWire(Wire):
    """`fault(request, reply)` gives the bytes that the gateway gets in place of the reply, or None to hang up."""

    def __init__(self, peer_port, framing):
        self.requests = []
        self.fault = None
        self._framing = framing
        super().__init__(peer_port)

    def _relay(self, near, far):
        while content := self._framing.receive(near):
            request = self._framing.parse_request(content)
            self.requests.append(request)
            far.sendall(content)
            reply = self._framing.receive(far)
            fault = self.fault  # the test may change it at any moment
            if reply and fault:
                reply = fault(request, reply)
            if reply is None:
                return
            near.sendall(reply)


def _parse_modbus_request(content):
    transaction, _, _, unit, function, address, count = REQUEST_START.unpack_from(content)
    return Request(transaction, unit, function, address, count, time=time.monotonic(), content=content)


MODBUS = Framing(header_bytes=6, length_counts_header=False, parse_request=_parse_modbus_request)
S7 = Framing(header_bytes=4, length_counts_header=True)


def frame(request, body, **changes):
    """Make a reply to the request. `changes` falsify its transaction, unit or function."""
    request = request._replace(**changes)
    return struct.pack(">HHHBB", request.transaction, 0, len(body) + 2, request.unit, request.function) + body


def exception(request, code):
    return frame(request, bytes([code]), function=request.function | 0x80)


def registers(request, data, **changes):
    return frame(request, bytes([len(data)]) + data, **changes)


def _shut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
