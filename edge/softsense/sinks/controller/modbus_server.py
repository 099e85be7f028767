"""Serves estimates over Modbus TCP. Controllers can read them, and can write nothing."""

from itertools import pairwise

from softsense.errors import InputError
from softsense.settings.network import LOOPBACK, Host, Port
from softsense.settings.record import Record
from softsense.sinks import Context
from softsense.sinks.controller.block import ControllerSink, OutputRules, check_model, check_offer
from softsense.sinks.controller.register_server import serving_registers
from softsense.sinks.listener import ServerThread
from softsense.sources.modbus.tags import BLOCK_REGISTERS, block_registers, block_words

__all__ = ["Settings", "check_model", "check_offer", "open_sink"]


class Settings(Record, frozen=True):
    sensors: dict[str, OutputRules]
    host: Host = LOOPBACK
    port: Port = 5020

    def __post_init__(self) -> None:
        blocks = sorted(map(block_registers, self.sensors.values()), key=min)
        if not blocks or any(second.start < first.stop for first, second in pairwise(blocks)):
            raise InputError(
                f"list some sensors, with addresses at least {BLOCK_REGISTERS} apart, and one more after an alarm"
            )


class ModbusServer(ControllerSink):
    """Runs the server in a thread of its own. Making one waits until it listens, or raises `Unavailable`."""

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings.sensors)
        self._register_count = max(block_registers(rules).stop for rules in settings.sensors.values())
        server = serving_registers((settings.host, settings.port), self._register_count, self._current_registers)
        self._server = ServerThread("modbus server", server)

    def is_alive(self) -> bool:
        return self._server.is_alive()

    def close(self) -> None:
        self._server.close()

    async def _current_registers(self) -> list[int]:
        registers = [0] * self._register_count
        for state in self._blocks.values():
            place = block_registers(state.rules)
            registers[place.start : place.stop] = block_words(state.block(), state.rules)
        return registers


open_sink = ModbusServer
