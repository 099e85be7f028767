"""Modbus RTU on a serial line."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta
from pymodbus.client import ModbusSerialClient

from softsense.sources import DeviceIdentity
from softsense.sources.modbus.exchange import BITS_PER_CHARACTER, Exchange
from softsense.sources.modbus.link import Link
from softsense.sources.modbus.settings import ModbusSettings
from softsense.sources.modbus.source import ModbusSource
from softsense.sources.modbus.tags import Tag
from softsense.times import SECOND

__all__ = ["Settings", "Tag", "open_source"]

FRAME_GAP_BITS = 3.5 * BITS_PER_CHARACTER  # Modbus wants frames three and a half characters apart
MIN_FRAME_GAP = 0.00175  # seconds; at high baud rates Modbus asks for this fixed gap instead


class Settings(ModbusSettings, frozen=True, kw_only=True):
    device: Annotated[str, Meta(pattern="^(?!.*://).+$", description="a serial port, such as /dev/ttyUSB0 or COM3")]
    baud: Annotated[int, Meta(ge=300, le=4_000_000)] = 19_200
    parity: Literal["even", "odd", "none"] = "even"
    stop_bits: Literal[1, 2] = 1

    @property
    def identity(self) -> DeviceIdentity:
        return DeviceIdentity(serial_port=self.device, unit=self.unit)


def open_source(settings: Settings, tags: Mapping[str, Tag]) -> ModbusSource:
    timeout = settings.timeout / SECOND
    parity = settings.parity[0].upper()  # pyserial wants "E", "O" or "N"
    client = ModbusSerialClient(
        settings.device, baudrate=settings.baud, parity=parity, stopbits=settings.stop_bits, timeout=timeout
    )
    frame_gap = max(FRAME_GAP_BITS / settings.baud, MIN_FRAME_GAP)
    link = Link(Exchange(client, settings, settings.baud), settings.device, settings, frame_gap)
    return ModbusSource(link, settings, tags)
