"""Modbus RTU on a serial line."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta
from pymodbus.client import ModbusSerialClient

from softsense.sources.modbus.link import Link
from softsense.sources.modbus.source import ModbusSettings, ModbusSource
from softsense.sources.modbus.tags import Tag
from softsense.times import SECOND

__all__ = ["Settings", "Tag", "open_source"]

# Frames must be three and a half characters apart, and at high rates 1.75 ms.
FRAME_GAP_BITS, MIN_FRAME_GAP = 3.5 * 11, 0.00175


class Settings(ModbusSettings, frozen=True, kw_only=True):
    device: Annotated[str, Meta(pattern="^(?!.*://).+$", description="a serial port, such as /dev/ttyUSB0 or COM3")]
    baud: Annotated[int, Meta(ge=300, le=4_000_000)] = 19_200
    parity: Literal["even", "odd", "none"] = "even"
    stop_bits: Literal[1, 2] = 1


def open_source(settings: Settings, tags: Mapping[str, Tag]) -> ModbusSource:
    timeout, parity = settings.timeout / SECOND, settings.parity[0].upper()
    client = ModbusSerialClient(
        settings.device, baudrate=settings.baud, parity=parity, stopbits=settings.stop_bits, timeout=timeout, retries=0
    )
    pause = max(settings.pause / SECOND, FRAME_GAP_BITS / settings.baud, MIN_FRAME_GAP)
    return ModbusSource(Link(client, settings.device, pause, drain=timeout / 2), settings, tags)
