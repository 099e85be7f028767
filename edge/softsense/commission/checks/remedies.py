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
    FaultKind.NOT_BCD: "check type and order; the number may be plain binary",
    FaultKind.NO_VALUE_CODE: "the device has no good value for it; look at the instrument",
    FaultKind.ECHO: "the serial adapter hears itself; set echo = true for this source",
    FaultKind.WRONG_REPLY_LENGTH: "check type; try a lower max_registers, or enron = true for a flow computer",
    FaultKind.CPU_NOT_FOUND: (
        "check rack and slot: the slot is 1 for an S7-1200 or 1500, 2 for an S7-300, and as in the hardware "
        "configuration for an S7-400. The CPU may also have no connection free"
    ),
    FaultKind.CPU_NOT_RUNNING: "ask whoever looks after the PLC why it has stopped",
    FaultKind.PUT_GET_NOT_PERMITTED: (
        "in TIA Portal, in the CPU's properties under Protection & Security, permit access with PUT/GET "
        "communication, and download the hardware configuration"
    ),
    FaultKind.ADDRESS_NOT_IN_CPU: (
        "check the block's number and length. An optimised block has no addresses: in its attributes in TIA Portal, "
        'clear "Optimized block access", and download it'
    ),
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
# For an S7, these take the place of remedies that speak of Modbus.
_S7_REMEDIES = {
    FaultKind.CANNOT_CONNECT: "check host and the cable, and that no firewall blocks the port",
    FaultKind.CONNECTION_CLOSED: "check rack and slot, and that the CPU permits PUT/GET and has a connection free",
    FaultKind.NO_REPLY: "check that host and port are those of an S7 CPU; for a busy one, lengthen timeout",
    FaultKind.NOT_FINITE: "check address and type, and the instrument itself",
    FaultKind.NOT_BCD: "check type; the number may be plain binary",
}
_DEVICE_FILE_REMEDY = "check device, that this user is in its group (dialout), and that nothing else has it"
_COM_PORT_REMEDY = "check device against the ports in Device Manager, and that no other program has it open"
_GENERAL_READ_REMEDY = "check the device, and this source's settings"


def read_remedy(fault: Fault | None, settings: SourceSettings) -> str:
    """Say what to do about a failed read from the source with these settings. None means that no cause is known."""
    if fault is None:
        return _GENERAL_READ_REMEDY
    serial_port = settings.identity.serial_port
    if fault.kind is FaultKind.CANNOT_CONNECT and serial_port:
        is_windows_port = serial_port.upper().startswith(("COM", "\\"))  # COM3, or \\.\COM12
        return _COM_PORT_REMEDY if is_windows_port else _DEVICE_FILE_REMEDY
    if settings.protocol == "s7" and fault.kind in _S7_REMEDIES:
        return _S7_REMEDIES[fault.kind]
    return _READ_REMEDIES.get(fault.kind, _GENERAL_READ_REMEDY)
