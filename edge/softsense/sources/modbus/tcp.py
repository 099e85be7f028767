"""Modbus TCP."""

from collections.abc import Mapping

from pymodbus import FramerType
from pymodbus.client import ModbusTcpClient

from softsense.settings.network import Host, Port
from softsense.sources import DeviceIdentity
from softsense.sources.modbus.exchange import Exchange
from softsense.sources.modbus.link import Link
from softsense.sources.modbus.settings import ModbusSettings
from softsense.sources.modbus.source import ModbusSource
from softsense.sources.modbus.tags import Tag

__all__ = ["Settings", "Tag", "open_source"]

MODBUS_PORT = 502


class Settings(ModbusSettings, frozen=True, kw_only=True):
    host: Host
    port: Port = MODBUS_PORT

    @property
    def identity(self) -> DeviceIdentity:
        return DeviceIdentity(host=self.host, port=self.port, unit=self.unit)


def open_source(settings: Settings, tags: Mapping[str, Tag], framer: FramerType = FramerType.SOCKET) -> ModbusSource:
    """Make a source on a TCP connection. With `FramerType.RTU`, the connection carries serial frames."""
    client = ModbusTcpClient(settings.host, port=settings.port, framer=framer)
    link = Link(Exchange(client, settings), f"{settings.host}:{settings.port}", settings)
    return ModbusSource(link, settings, tags)
