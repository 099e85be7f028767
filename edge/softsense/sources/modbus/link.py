"""One Modbus request and its reply, checked more strictly than pymodbus does."""

import logging
import math
import struct
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from pymodbus.exceptions import ConnectionException

from softsense.sources.faults import FaultKind
from softsense.sources.memory.requests import ReadRequest, Refused, Silent
from softsense.sources.modbus.exchange import Echoed, Exchange, NoReply
from softsense.sources.modbus.faults import modbus_fault
from softsense.sources.modbus.settings import ModbusSettings
from softsense.sources.modbus.tags import BIT_TABLES, Tag
from softsense.times import SECOND

# pymodbus logs every failed try. The gateway reports each problem once, with the tags that it affects.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)

BITS_PER_BYTE = 8
RTU_DRAIN_SHARE = 0.5  # of the timeout: how long an RTU link keeps quiet after a silence, to let a late reply pass

# The layouts, function codes and exception codes are those of the Modbus Application Protocol Specification.
_HEAD = struct.Struct(">BHH")  # function, address and count: a whole read request, or a write's confirmation
_DATA_START = 2  # a reply to a read has the function and a byte count before its data
_READ_FUNCTIONS = {"coil": 1, "discrete": 2, "holding": 3, "input": 4}
_WRITE_REGISTERS = 16
_EXCEPTION_FLAG = 0x80  # set in the function code of a reply that carries an exception
_ILLEGAL_FUNCTION = 1
_ILLEGAL_ADDRESS = 2
_ILLEGAL_VALUE = 3
_BRIDGE_EXCEPTIONS = (10, 11)  # a bridge's way to say that the unit behind it is silent
_EXCEPTION_KINDS = {_ILLEGAL_FUNCTION: FaultKind.ILLEGAL_FUNCTION, _ILLEGAL_ADDRESS: FaultKind.ILLEGAL_ADDRESS}
_OTHER_EXCEPTION_NAMES = {_ILLEGAL_VALUE: "illegal value", 4: "device failure", 6: "busy"}


class _Declined(Refused):
    """The unit answered with a proper Modbus exception, so requests and replies are still in step."""

    def __init__(self, unit: int, code: int, request: object) -> None:
        kind = _EXCEPTION_KINDS.get(code, FaultKind.REQUEST_DECLINED)
        name = _OTHER_EXCEPTION_NAMES.get(code, f"exception {code}")
        fault = modbus_fault(kind, unit=unit, exception=name, request=request)
        # Devices answer "illegal value" to a request that is longer than they like.
        super().__init__(fault, smaller_may_work=code in (_ILLEGAL_ADDRESS, _ILLEGAL_VALUE))


class Link:
    """A connection or serial line, which is opened whenever a request needs it.

    `where` names it in messages. `frame_gap` is the least quiet time after each reply, in seconds.

    An RTU frame has no transaction id, so a late reply looks like the next answer. After a silence, an RTU link
    therefore stays quiet for a while, and does not believe the unit again until the unit has answered a probe of
    another length.
    """

    def __init__(self, exchange: Exchange, where: str, settings: ModbusSettings, frame_gap: float = 0.0) -> None:
        self.where = where
        self.is_rtu = exchange.is_rtu
        self.breaks = 0  # how often the far end was found gone
        self._exchange = exchange
        self._pause = max(settings.pause / SECOND, frame_gap)
        self._settle = settings.settle / SECOND
        self._drain = settings.timeout / SECOND * RTU_DRAIN_SHARE if self.is_rtu else 0.0
        self._open = False
        self._quiet_until = 0.0
        self._unanswered: dict[int, int] = {}  # by unit: the bytes of data that a late reply would have

    def fetch(self, unit: int, request: ReadRequest[Tag]) -> bytes:
        """Return exactly the request's registers, or a byte for each of its bits. Raise `Silent` or `Refused`."""
        if self.is_rtu and unit in self._unanswered:
            self._probe(unit, request)
        self._unanswered[unit] = _data_length(request, request.count)
        try:
            data = self._read(unit, request, request.count)
        except _Declined:
            del self._unanswered[unit]
            raise
        del self._unanswered[unit]
        if request.tags[0].table in BIT_TABLES:
            return np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little").tobytes()
        return data

    def store(self, unit: int, address: int, words: Callable[[], list[int]]) -> None:
        """Write holding registers, or raise `Silent` or `Refused`. `words` is called once the link is ready."""
        name = f"writing holding {address}"

        def make_message() -> bytes:
            registers = words()
            data = struct.pack(f">{len(registers)}H", *registers)
            return _HEAD.pack(_WRITE_REGISTERS, address, len(registers)) + bytes([len(data)]) + data

        message, reply = self._ask(unit, name, make_message, _HEAD.size)
        if reply != message[: _HEAD.size]:
            self._start_afresh()
            raise Refused(modbus_fault(FaultKind.WRONG_CONFIRMATION, unit=unit, request=name))

    def close(self) -> None:
        self._exchange.close()
        self._open = False

    def _probe(self, unit: int, request: ReadRequest[Tag]) -> None:
        """Make a short read whose reply can be confused neither with a late reply nor with the one to `request`."""
        step = BITS_PER_BYTE if request.tags[0].table in BIT_TABLES else 1
        lengths_in_use = {_data_length(request, request.count), self._unanswered[unit]}
        count = next(n for n in (step, 2 * step, 3 * step) if _data_length(request, n) not in lengths_in_use)
        with suppress(_Declined):  # that too is an answer to the probe
            self._read(unit, request, count)

    def _read(self, unit: int, request: ReadRequest[Tag], count: int) -> bytes:
        """Read `count` registers or bits from the request's first address, and return the reply's data."""
        message = _HEAD.pack(_READ_FUNCTIONS[request.tags[0].table], request.address, count)
        length = _data_length(request, count)
        try:
            _, reply = self._ask(unit, request, lambda: message, _DATA_START + length)
        except Silent as silence:
            # Three bytes of bits can happen to spell their own request. A shorter request has no such pattern.
            could_be_data = _DATA_START + length == len(message) and message[1] == length
            if silence.fault.kind is FaultKind.ECHO and could_be_data:
                raise Refused(silence.fault, smaller_may_work=True) from None
            raise
        data = reply[_DATA_START:]
        if reply[1] != len(data):
            raise self._no_reply(unit)
        if len(data) != length:
            self._start_afresh()
            raise Refused(modbus_fault(FaultKind.WRONG_REPLY_LENGTH, unit=unit, request=request))
        return data

    def _ask(
        self, unit: int, name: object, make_message: Callable[[], bytes], reply_length: int
    ) -> tuple[bytes, bytes]:
        """Send a message, and return it with its reply, if that is of the right function. `name` is for faults."""
        message, reply = self._send(unit, make_message, reply_length)
        if len(reply) < _DATA_START:
            raise self._no_reply(unit)
        if reply[0] == message[0] | _EXCEPTION_FLAG:
            if reply[1] in _BRIDGE_EXCEPTIONS:
                raise Silent(modbus_fault(FaultKind.BRIDGE_CANNOT_REACH_UNIT, where=self.where, unit=unit))
            raise _Declined(unit, reply[1], name)
        if reply[0] != message[0]:
            self._start_afresh()
            raise Refused(modbus_fault(FaultKind.WRONG_REPLY_FUNCTION, unit=unit, request=name))
        return message, reply

    def _send(self, unit: int, make_message: Callable[[], bytes], reply_length: int) -> tuple[bytes, bytes]:
        """Wait out the quiet time, connect if need be, and return the message with whatever reply comes."""
        wait = self._quiet_until - time.monotonic()
        if wait > 0:
            time.sleep(wait)
        was_open = self._open
        if not was_open:
            self._connect()
        message = make_message()
        try:
            reply = self._exchange.ask(unit, message, reply_length)
        except (ConnectionException, OSError):
            self.close()
            self.breaks += 1
            if was_open:  # many devices close a connection that has been idle
                return self._send(unit, make_message, reply_length)
            raise Silent(modbus_fault(FaultKind.CONNECTION_CLOSED, where=self.where)) from None
        except Echoed:
            self._start_afresh()
            raise Silent(modbus_fault(FaultKind.ECHO, where=self.where)) from None
        except NoReply:
            raise self._no_reply(unit) from None
        self._quiet_until = time.monotonic() + self._pause
        return message, reply

    def _connect(self) -> None:
        self._open = self._exchange.connect()
        if not self._open:
            raise Silent(modbus_fault(FaultKind.CANNOT_CONNECT, where=self.where))
        time.sleep(self._settle)

    def _no_reply(self, unit: int) -> Silent:
        """Start afresh after a timeout or a garbled frame, and return the error to raise."""
        self._start_afresh()
        return Silent(modbus_fault(FaultKind.NO_REPLY, where=self.where, unit=unit))

    def _start_afresh(self) -> None:
        """Close the link and keep quiet, so that whatever is still on its way cannot be taken for the next answer."""
        self.close()
        self._quiet_until = time.monotonic() + max(self._drain, self._pause)


def _data_length(request: ReadRequest[Tag], count: int) -> int:
    """Return how many bytes of data answer a read of `count` registers or bits like those of the request."""
    if request.tags[0].table in BIT_TABLES:
        return math.ceil(count / BITS_PER_BYTE)
    return count * request.bytes_per_address
