"""One Modbus request and its reply, checked more strictly than pymodbus does."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from pymodbus.client import ModbusBaseSyncClient
from pymodbus.exceptions import ConnectionException
from pymodbus.pdu import ModbusPDU

from softsense.sources.modbus.tags import BIT_TABLES, Block

# pymodbus logs every failed try. The gateway reports each problem once, with the tags that it affects.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)

_FUNCTIONS = {
    "coil": (1, ModbusBaseSyncClient.read_coils),
    "discrete": (2, ModbusBaseSyncClient.read_discrete_inputs),
    "holding": (3, ModbusBaseSyncClient.read_holding_registers),
    "input": (4, ModbusBaseSyncClient.read_input_registers),
}
_EXCEPTIONS = {1: "illegal function", 2: "illegal address", 3: "illegal value", 4: "device failure", 6: "busy"}
_BRIDGE_EXCEPTIONS = (10, 11)  # a bridge's way to say that the unit behind it is silent


class Silent(Exception):
    """The unit did not answer."""


class Refused(Exception):
    """The unit answered one request with something other than its data."""

    def __init__(self, cause: str, code: int = 0) -> None:
        super().__init__(cause)
        # Devices answer "illegal value" to a request that is longer than they like.
        self.smaller_may_work = code in (2, 3)


class _Declined(Refused):
    """It answered with a proper exception."""


class Link:
    """An RTU frame has no transaction id, so a late reply looks like the next answer. With `drain` seconds given,
    a silence is followed by that long a quiet, and the unit is not believed again until it has answered a probe
    of another length.
    """

    def __init__(self, client: ModbusBaseSyncClient, where: str, pause: float, drain: float = 0.0) -> None:
        self._client, self.where, self._pause, self._drain = client, where, pause, drain
        self._open = False
        self._quiet_until = 0.0
        self._unanswered: dict[int, int] = {}  # by unit: the count that a late reply would have
        self.breaks = 0  # how often the far end was found gone

    def fetch(self, unit: int, block: Block) -> Sequence[int]:
        """Give exactly the block's registers or bits, or raise `Silent` or `Refused`."""
        if self._drain and unit in self._unanswered:
            size = 8 if block.table in BIT_TABLES else 1
            taken = {-(-count // size) for count in (block.count, self._unanswered[unit])}
            with suppress(_Declined):  # that too is an answer to the probe
                self._read(unit, block, size * min({1, 2, 3} - taken))
        self._unanswered[unit] = block.count
        try:
            words = self._read(unit, block, block.count)
        except _Declined:
            del self._unanswered[unit]
            raise
        del self._unanswered[unit]
        return words

    def store(self, unit: int, address: int, words: Callable[[], list[int]]) -> None:
        self._ask(
            unit,
            16,
            f"writing holding {address}",
            lambda: self._client.write_registers(address, words(), device_id=unit),
        )

    def close(self) -> None:
        self._client.close()
        self._open = False

    def _read(self, unit: int, block: Block, count: int) -> Sequence[int]:
        (function, read), bits = _FUNCTIONS[block.table], block.table in BIT_TABLES
        reply = self._ask(unit, function, block, lambda: read(self._client, block.address, count=count, device_id=unit))
        words: Sequence[int] = reply.bits if bits else reply.registers
        if len(words) != (-(-count // 8) * 8 if bits else count):
            self._distrust()
            raise Refused(f"unit {unit} gave a reply of the wrong length for {block}")
        return words[:count]

    def _ask(self, unit: int, function: int, what: object, request: Callable[[], ModbusPDU]) -> ModbusPDU:
        if (wait := self._quiet_until - time.monotonic()) > 0:
            time.sleep(wait)
        reused = self._open
        self._open = self._open or self._client.connect()
        if not self._open:
            raise Silent(f"cannot connect to {self.where}")
        try:
            reply = request()
        except (ConnectionException, OSError):
            self.close()
            self.breaks += 1
            if reused:  # many devices close a connection that has been idle
                return self._ask(unit, function, what, request)
            raise Silent(f"{self.where} closed the connection") from None
        except Exception:  # a timeout, or any of pymodbus's complaints about a garbled frame
            self._distrust()
            raise Silent(f"unit {unit} at {self.where} gave no valid reply in time") from None
        self._quiet_until = time.monotonic() + self._pause
        if reply.function_code == function | 0x80:
            code = reply.exception_code
            if code in _BRIDGE_EXCEPTIONS:
                raise Silent(f"the bridge at {self.where} cannot reach unit {unit}")
            raise _Declined(f"unit {unit} answered {_EXCEPTIONS.get(code, f'exception {code}')} for {what}", code)
        if reply.function_code != function:
            self._distrust()
            raise Refused(f"unit {unit} gave a reply of the wrong function for {what}")
        return reply

    def _distrust(self) -> None:
        """Start afresh, so that whatever is still on its way cannot be taken for the next answer."""
        self.close()
        self._quiet_until = time.monotonic() + max(self._drain, self._pause)
