"""Modbus TCP."""

from collections.abc import Mapping

from pymodbus.client import ModbusTcpClient

from softsense.addresses import Host, Port
from softsense.sources.modbus import ModbusSettings, ModbusSource
from softsense.sources.modbus_link import Link
from softsense.sources.modbus_tags import Tag
from softsense.times import SECOND

__all__ = ["Settings", "Tag", "open_source"]


class Settings(ModbusSettings, frozen=True, kw_only=True):
    host: Host
    port: Port = 502


def open_source(settings: Settings, tags: Mapping[str, Tag]) -> ModbusSource:
    client = ModbusTcpClient(settings.host, port=settings.port, timeout=settings.timeout / SECOND, retries=0)
    return ModbusSource(Link(client, f"{settings.host}:{settings.port}", settings.pause / SECOND), settings, tags)
