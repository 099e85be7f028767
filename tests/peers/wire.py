"""A loopback relay that can misbehave, placed between the gateway and a real peer."""

import socket
import struct
import threading
import time
from contextlib import suppress
from typing import NamedTuple


class Wire:
    """Passes bytes both ways. While `silent`, they vanish, as on a link that loses every packet.

    While `refusing`, new connections are closed at once.
    """

    def __init__(self, peer_port):
        self._peer_port, self._sockets, self.silent = peer_port, [], False
        self.refusing = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._sockets:
            _shut(self._sockets.pop())

    def stop(self):
        _shut(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                threading.Thread(target=self._connect, args=(near,), daemon=True).start()

    def _connect(self, near):
        if self.refusing:
            return _shut(near)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._peer_port)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets += [near, far]
            self._relay(near, far)
        return _shut(near)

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


class ModbusWire(Wire):
    """`fault(request, reply)` gives the bytes that the gateway gets in place of the device's reply."""

    def __init__(self, peer_port):
        self.requests, self.fault = [], None
        super().__init__(peer_port)

    def _relay(self, near, far):
        while len(frame := near.recv(12, socket.MSG_WAITALL)) == 12:
            transaction, _, length, *rest = struct.unpack(">HHHBBHH", frame)
            frame += near.recv(length - 6, socket.MSG_WAITALL) if length > 6 else b""
            self.requests.append(request := Request(transaction, *rest, time.monotonic(), frame))
            far.sendall(frame)
            if not (reply := far.recv(300)):
                return
            near.sendall(fault(request, reply) if (fault := self.fault) else reply)


def frame(request, body, **changes):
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
