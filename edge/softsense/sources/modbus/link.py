"""One Modbus request and its reply, checked more strictly than pymodbus does."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from pymodbus.client import ModbusBaseSyncClient
from pymodbus.exceptions import ConnectionException
from pymodbus.pdu import ModbusPDU

from softsense.sources.faults import Fault, FaultKind, ReadFailed
from softsense.sources.modbus.faults import modbus_fault
from softsense.sources.modbus.requests import ReadRequest
from softsense.sources.modbus.tags import BIT_TABLES

# pymodbus logs every failed try. The gateway reports each problem once, with the tags that it affects.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)

BITS_PER_BYTE = 8
RTU_DRAIN_SHARE = 0.5  # of the timeout: how long an RTU link keeps quiet after a silence, to let a late reply pass

# The function codes and exception codes are those of the Modbus Application Protocol Specification.
_READ_FUNCTIONS = {
    "coil": (1, ModbusBaseSyncClient.read_coils),
    "discrete": (2, ModbusBaseSyncClient.read_discrete_inputs),
    "holding": (3, ModbusBaseSyncClient.read_holding_registers),
    "input": (4, ModbusBaseSyncClient.read_input_registers),
}
_WRITE_REGISTERS = 16
_EXCEPTION_FLAG = 0x80  # set in the function code of a reply that carries an exception
_ILLEGAL_FUNCTION = 1
_ILLEGAL_ADDRESS = 2
_ILLEGAL_VALUE = 3
_BRIDGE_EXCEPTIONS = (10, 11)  # a bridge's way to say that the unit behind it is silent
_EXCEPTION_KINDS = {_ILLEGAL_FUNCTION: FaultKind.ILLEGAL_FUNCTION, _ILLEGAL_ADDRESS: FaultKind.ILLEGAL_ADDRESS}
_OTHER_EXCEPTION_NAMES = {_ILLEGAL_VALUE: "illegal value", 4: "device failure", 6: "busy"}


class Silent(ReadFailed):
    """The unit did not answer."""


class Refused(ReadFailed):
    """The unit answered one request with something other than its data."""

    def __init__(self, fault: Fault, *, smaller_may_work: bool = False) -> None:
        super().__init__(fault)
        self.smaller_may_work = smaller_may_work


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

    `where` names it in messages. `pause` is the quiet time after each reply, in seconds.

    An RTU frame has no transaction id, so a late reply looks like the next answer. An RTU link therefore gives
    `drain`. After a silence it then stays quiet for that many seconds, and does not believe the unit again until
    the unit has answered a probe of another length.
    """

    def __init__(self, client: ModbusBaseSyncClient, where: str, *, pause: float, drain: float) -> None:
        self.where = where
        self.breaks = 0  # how often the far end was found gone
        self._client = client
        self._pause = pause
        self._drain = drain
        self._open = False
        self._quiet_until = 0.0
        self._unanswered: dict[int, int] = {}  # by unit: the count that a late reply would have

    def fetch(self, unit: int, request: ReadRequest) -> Sequence[int]:
        """Return exactly the request's registers or bits, or raise `Silent` or `Refused`."""
        if self._drain and unit in self._unanswered:
            self._probe(unit, request)
        self._unanswered[unit] = request.count
        try:
            words = self._read(unit, request, request.count)
        except _Declined:
            del self._unanswered[unit]
            raise
        del self._unanswered[unit]
        return words

    def store(self, unit: int, address: int, words: Callable[[], list[int]]) -> None:
        """Write holding registers, or raise `Silent` or `Refused`. `words` is called once the link is ready."""

        def send() -> ModbusPDU:
            return self._client.write_registers(address, words(), device_id=unit)

        self._ask(unit, _WRITE_REGISTERS, f"writing holding {address}", send)

    def close(self) -> None:
        self._client.close()
        self._open = False

    def _probe(self, unit: int, request: ReadRequest) -> None:
        """Make a short read whose reply can be confused neither with a late reply nor with the one to `request`."""
        # A reply's length counts whole registers, or whole bytes of bits.
        step = BITS_PER_BYTE if request.table in BIT_TABLES else 1
        lengths_in_use = {math.ceil(request.count / step), math.ceil(self._unanswered[unit] / step)}
        length = min({1, 2, 3} - lengths_in_use)
        with suppress(_Declined):  # that too is an answer to the probe
            self._read(unit, request, step * length)

    def _read(self, unit: int, request: ReadRequest, count: int) -> Sequence[int]:
        """Read `count` registers or bits from the request's first address."""
        function, read = _READ_FUNCTIONS[request.table]
        reply = self._ask(
            unit, function, request, lambda: read(self._client, request.address, count=count, device_id=unit)
        )
        words: Sequence[int]
        if request.table in BIT_TABLES:
            words = reply.bits
            expected = math.ceil(count / BITS_PER_BYTE) * BITS_PER_BYTE
        else:
            words = reply.registers
            expected = count
        if len(words) != expected:
            self._start_afresh()
            raise Refused(modbus_fault(FaultKind.WRONG_REPLY_LENGTH, unit=unit, request=request))
        return words[:count]

    def _ask(self, unit: int, function: int, request: object, send: Callable[[], ModbusPDU]) -> ModbusPDU:
        """Send a request and return its reply, if that is of the right function. `request` names it in messages."""
        reply = self._exchange(unit, send)
        if reply.function_code == function | _EXCEPTION_FLAG:
            if reply.exception_code in _BRIDGE_EXCEPTIONS:
                raise Silent(modbus_fault(FaultKind.BRIDGE_CANNOT_REACH_UNIT, where=self.where, unit=unit))
            raise _Declined(unit, reply.exception_code, request)
        if reply.function_code != function:
            self._start_afresh()
            raise Refused(modbus_fault(FaultKind.WRONG_REPLY_FUNCTION, unit=unit, request=request))
        return reply

    def _exchange(self, unit: int, send: Callable[[], ModbusPDU]) -> ModbusPDU:
        """Wait out the quiet time, connect if need be, and return whatever reply comes."""
        wait = self._quiet_until - time.monotonic()
        if wait > 0:
            time.sleep(wait)
        was_open = self._open
        if not was_open:
            self._open = self._client.connect()
        if not self._open:
            raise Silent(modbus_fault(FaultKind.CANNOT_CONNECT, where=self.where))
        try:
            reply = send()
        except (ConnectionException, OSError):
            self.close()
            self.breaks += 1
            if was_open:  # many devices close a connection that has been idle
                return self._exchange(unit, send)
            raise Silent(modbus_fault(FaultKind.CONNECTION_CLOSED, where=self.where)) from None
        except Exception:  # a timeout, or any of pymodbus's complaints about a garbled frame
            self._start_afresh()
            raise Silent(modbus_fault(FaultKind.NO_REPLY, where=self.where, unit=unit)) from None
        self._quiet_until = time.monotonic() + self._pause
        return reply

    def _start_afresh(self) -> None:
        """Close the link and keep quiet, so that whatever is still on its way cannot be taken for the next answer."""
        self.close()
        self._quiet_until = time.monotonic() + max(self._drain, self._pause)
