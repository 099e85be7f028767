"""One Modbus request and its reply, checked more strictly than pymodbus does."""

import logging
import time
from collections.abc import Sequence

from pymodbus.client import ModbusBaseSyncClient
from pymodbus.exceptions import ConnectionException

from softsense.sources.modbus_tags import BIT_TABLES, Block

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


class Link:
    def __init__(self, client: ModbusBaseSyncClient, where: str, pause: float) -> None:
        self._client, self._where, self._pause = client, where, pause
        self._open = False
        self._quiet_until = 0.0
        self.breaks = 0  # how often the far end was found gone

    def fetch(self, unit: int, block: Block) -> Sequence[int]:
        """Give exactly the block's registers or bits, or raise `Silent` or `Refused`."""
        function, read = _FUNCTIONS[block.table]
        reused = self._open
        self._open = self._open or self._client.connect()
        if not self._open:
            raise Silent(f"cannot connect to {self._where}")
        if (wait := self._quiet_until - time.monotonic()) > 0:
            time.sleep(wait)
        try:
            reply = read(self._client, block.address, count=block.count, device_id=unit)
        except (ConnectionException, OSError):
            self.close()
            self.breaks += 1
            if reused:  # many devices close a connection that has been idle
                return self.fetch(unit, block)
            raise Silent(f"{self._where} closed the connection") from None
        except Exception:  # a timeout, or any of pymodbus's complaints about a garbled frame
            self.close()  # so that a late reply can never be taken for the next answer
            raise Silent(f"unit {unit} at {self._where} gave no valid reply in time") from None
        finally:
            self._quiet_until = time.monotonic() + self._pause

        if reply.function_code == function | 0x80:
            code = reply.exception_code
            if code in _BRIDGE_EXCEPTIONS:
                raise Silent(f"the bridge at {self._where} cannot reach unit {unit}")
            raise Refused(f"unit {unit} answered {_EXCEPTIONS.get(code, f'exception {code}')} for {block}", code)
        bits = block.table in BIT_TABLES
        words: Sequence[int] = reply.bits if bits else reply.registers
        if reply.function_code != function or len(words) != (-(-block.count // 8) * 8 if bits else block.count):
            self.close()
            raise Refused(f"unit {unit} gave a reply of the wrong length or function for {block}")
        return words[: block.count]

    def close(self) -> None:
        self._client.close()
        self._open = False
