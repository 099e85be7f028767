"""The settings that all Modbus sources share."""

from typing import Annotated

from msgspec import Meta

from softsense.settings.record import Record
from softsense.sources import Order, Unit
from softsense.times import SECOND, Duration, Interval

MAX_REGISTERS = 125  # in one request, by the Modbus specification


class ModbusSettings(Record, frozen=True, kw_only=True):
    protocol: str
    unit: Unit = 1
    timeout: Annotated[Interval, Meta(description="How long to wait for a connection or a reply.")] = Interval(SECOND)
    pause: Annotated[Duration, Meta(description="Quiet time between requests, for slow bridges.")] = Duration(0)
    settle: Annotated[Duration, Meta(description="Quiet time after connecting.")] = Duration(0)
    echo: Annotated[bool, Meta(description="Whether the serial adapter hears its own requests.")] = False
    order: Annotated[Order, Meta(description="The byte order of each tag and block that gives none.")] = "ABCD"
    enron: Annotated[bool, Meta(description="Whether a 32-bit value fills one register, not two.")] = False
    max_registers: Annotated[int, Meta(ge=4, le=MAX_REGISTERS, description="In one request.")] = MAX_REGISTERS
    max_skip: Annotated[int, Meta(ge=0, description="Unused registers that a request may read across.")] = 16

    def unit_or_default(self, unit: int | None) -> int:
        """Return the unit id of a tag or block that gives this one, or none."""
        return self.unit if unit is None else unit
