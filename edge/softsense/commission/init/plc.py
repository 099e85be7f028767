"""Where a PLC is, and of which kind, as `--plc` or the host column of an I/O list gives it."""

from typing import Literal, NamedTuple

Kind = Literal["modbus", "s7", "opcua"]

OPCUA_SCHEME = "opc.tcp://"
_SCHEMES: dict[str, Kind] = {"modbus://": "modbus", "s7://": "s7", OPCUA_SCHEME: "opcua"}


class Plc(NamedTuple):
    kind: Kind | None  # None for a bare host, which could speak any protocol
    where: str  # a serial port, or a host with any port and path but no scheme; empty if it is not known

    @property
    def is_serial(self) -> bool:
        return _is_serial_port(self.where)


def parse_plc(text: str | None) -> Plc:
    text = text or ""
    for scheme, kind in _SCHEMES.items():
        if text.startswith(scheme):
            return Plc(kind, text.removeprefix(scheme))
    return Plc("modbus" if _is_serial_port(text) else None, text)


def _is_serial_port(where: str) -> bool:
    return where.startswith("/") or where.upper().rstrip("0123456789") == "COM"
