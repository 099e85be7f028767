"""What to do about each kind of failed read."""

from softsense.sources import SourceSettings
from softsense.sources.faults import Fault, FaultKind

_READ_REMEDIES = {
    FaultKind.CANNOT_CONNECT: "check host and port, the cable, and that the device's Modbus server is switched on",
    FaultKind.CONNECTION_CLOSED: "check protocol; the device may also allow few connections, or only listed addresses",
    FaultKind.NO_REPLY: "check unit and protocol; on a serial line also baud, parity, stop_bits, and A and B",
    FaultKind.BRIDGE_CANNOT_REACH_UNIT: "check unit, and the bridge's serial settings",
    FaultKind.ILLEGAL_ADDRESS: "check table and address; an I/O list's 40001 is holding 0",
    FaultKind.ILLEGAL_FUNCTION: "the device has no such table; try the other one",
    FaultKind.NOT_FINITE: "check order and type, and the instrument itself",
    FaultKind.SECURITY_NOT_OFFERED: "set security to one that the server offers; `softsense browse` lists them",
    FaultKind.UNKNOWN_NAMESPACE: "check the node's namespace; `softsense browse` lists the server's",
    FaultKind.NOT_A_NUMBER: "choose a node that holds a number, or name an element or a bit of this one",
    FaultKind.UNKNOWN_NODE: "check the node's namespace index and spelling",
    FaultKind.ACCESS_DENIED: "check username and password, and that this user may read it",
    FaultKind.LOGIN_REJECTED: "check username and password, or user_cert_file",
    FaultKind.CERTIFICATE: "check server_cert_file, and have the server trust the gateway's certificate",
    FaultKind.SECURITY_REJECTED: (
        "have the server trust the gateway's certificate, and check that it offers this security policy"
    ),
    FaultKind.BAD_STATUS: "the server has no good value for it; look at the instrument",
    FaultKind.SERVER_UNREACHABLE: "check url and security, and that the server is running",
    FaultKind.BROKER_FAILED: "check this source's host, port, login and certificates, and that the broker is running",
    FaultKind.SUBSCRIPTION_REFUSED: "let this user read that topic, in the broker's access list",
    FaultKind.BAD_QUALITY: "its publisher has no good value for it; look at the instrument",
    FaultKind.NO_NEW_MESSAGE: "check topic, and that its publisher is running; retained messages do not count",
    FaultKind.NO_NUMBER_IN_MESSAGE: "check field",
}
_DEVICE_FILE_REMEDY = "check device, that this user is in its group (dialout), and that nothing else has it"
_GENERAL_READ_REMEDY = "check the device, and this source's settings"


def read_remedy(fault: Fault | None, settings: SourceSettings) -> str:
    """Say what to do about a failed read from the source with these settings. None means that no cause is known."""
    if fault is None:
        return _GENERAL_READ_REMEDY
    serial_port = settings.identity.serial_port or ""
    if fault.kind is FaultKind.CANNOT_CONNECT and serial_port.startswith("/"):
        return _DEVICE_FILE_REMEDY
    return _READ_REMEDIES.get(fault.kind, _GENERAL_READ_REMEDY)
