"""The settings that all Modbus sources share."""

from typing import Annotated

from msgspec import Meta

from softsense.settings.record import Record
from softsense.sources import Unit
from softsense.times import SECOND, Duration, Interval

MAX_REGISTERS = 125  # in one request, by the Modbus specification


class ModbusSettings(Record, frozen=True, kw_only=True):
    protocol: str
    unit: Unit = 1
    timeout: Annotated[Interval, Meta(description="How long to wait for a connection or a reply.")] = Interval(SECOND)
    pause: Annotated[Duration, Meta(description="Quiet time between requests, for slow bridges.")] = Duration(0)
    max_registers: Annotated[int, Meta(ge=4, le=MAX_REGISTERS, description="In one request.")] = MAX_REGISTERS
    max_skip: Annotated[int, Meta(ge=0, description="Unused registers that a request may read across.")] = 16
