"""Modbus RTU frames through a transparent serial server."""

from collections.abc import Mapping

from pymodbus import FramerType

from softsense.sources.modbus import tcp as modbus_tcp
from softsense.sources.modbus.source import ModbusSource
from softsense.sources.modbus.tcp import Settings, Tag

__all__ = ["Settings", "Tag", "open_source"]


def open_source(settings: Settings, tags: Mapping[str, Tag]) -> ModbusSource:
    return modbus_tcp.open_source(settings, tags, FramerType.RTU)
