"""Modbus TCP."""

from collections.abc import Mapping

from pymodbus import FramerType
from pymodbus.client import ModbusTcpClient

from softsense.settings.network import Host, Port
from softsense.sources.modbus.link import Link
from softsense.sources.modbus.source import ModbusSettings, ModbusSource
from softsense.sources.modbus.tags import Tag
from softsense.times import SECOND

__all__ = ["Settings", "Tag", "open_source"]


class Settings(ModbusSettings, frozen=True, kw_only=True):
    host: Host
    port: Port = 502


def open_source(settings: Settings, tags: Mapping[str, Tag], framer: FramerType = FramerType.SOCKET) -> ModbusSource:
    timeout = settings.timeout / SECOND
    client = ModbusTcpClient(settings.host, port=settings.port, framer=framer, timeout=timeout, retries=0)
    drain = timeout / 2 if framer is FramerType.RTU else 0.0
    return ModbusSource(
        Link(client, f"{settings.host}:{settings.port}", settings.pause / SECOND, drain), settings, tags
    )
