"""The settings of an S7 source."""

from typing import Annotated

from msgspec import Meta

from softsense.settings.network import Host, Port
from softsense.settings.record import Record
from softsense.sources import DeviceIdentity
from softsense.times import SECOND, Interval

S7_PORT = 102
SLOTS_PER_RACK = 32


class Settings(Record, frozen=True, kw_only=True):
    protocol: str
    host: Host
    port: Port = S7_PORT
    rack: Annotated[int, Meta(ge=0, le=7)] = 0
    slot: Annotated[int, Meta(ge=0, lt=SLOTS_PER_RACK, description="1 for an S7-1200 or 1500, 2 for an S7-300.")] = 1
    timeout: Annotated[Interval, Meta(description="How long to wait for a connection or a reply.")] = Interval(SECOND)

    @property
    def cpu_position(self) -> int:
        """The rack and the slot in one byte, as the protocol sends them."""
        return self.rack * SLOTS_PER_RACK + self.slot

    @property
    def identity(self) -> DeviceIdentity:
        return DeviceIdentity(host=self.host, port=self.port, unit=self.cpu_position)
