"""What to do about each kind of failed read, and each kind of failed connection to a broker."""

from softsense.mqtt.failures import FailureKind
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
    FaultKind.UNKNOWN_NODE: "check the node's namespace index and spelling",
    FaultKind.ACCESS_DENIED: "check username and password, and that this user may read it",
    FaultKind.LOGIN_REJECTED: "check username and password, or user_cert_file",
    FaultKind.CERTIFICATE: "check server_cert_file, and have the server trust the gateway's certificate",
    FaultKind.SECURITY_REJECTED: (
        "have the server trust the gateway's certificate, and check that it offers this security policy"
    ),
    FaultKind.BAD_STATUS: "the server has no good value for it; look at the instrument",
    FaultKind.SERVER_UNREACHABLE: "check url and security, and that the server is running",
    FaultKind.NO_NEW_MESSAGE: "check topic, and that its publisher is running; retained messages do not count",
    FaultKind.NO_NUMBER_IN_MESSAGE: "check field",
}
_DEVICE_FILE_REMEDY = "check device, that this user is in its group (dialout), and that nothing else has it"
_GENERAL_READ_REMEDY = "check the device, and this source's settings"

BROKER_REMEDIES = {
    FailureKind.CERTIFICATE_EXPIRED: "renew that certificate, or check the clock",
    FailureKind.CERTIFICATE_NOT_YET_VALID: "set the clock",
    FailureKind.CERTIFICATE_NAME_MISMATCH: "set host to a name or address that is in the broker's certificate",
    FailureKind.CERTIFICATE_UNTRUSTED: "set ca_file to the authority that signed the broker's certificate",
    FailureKind.CERTIFICATE_REJECTED: (
        "the broker wants a client certificate that it trusts; check cert_file and key_file"
    ),
    FailureKind.NO_TLS: "this port does not seem to speak TLS; check port and tls",
    FailureKind.NOT_AUTHORISED: "check username and password, and the broker's access list",
    FailureKind.WRONG_LOGIN: "check username and password",
    FailureKind.WRONG_VERSION: "set version",
    FailureKind.PORT_CLOSED: "check host and port, and that the broker is running",
    FailureKind.UNKNOWN_HOST: "the host's name is not known here; give its IP address",
    FailureKind.CONNECTION_LOST: "the broker hung up; if this port wants TLS, set tls = true and ca_file",
    FailureKind.CONNECTION_RESET: "the broker hung up; check port and tls",
    FailureKind.OTHER: "check host and port, the cable and any firewall",
}


def read_remedy(fault: Fault | None, settings: SourceSettings) -> str:
    """Say what to do about a failed read from the source with these settings. None means that no cause is known."""
    if fault is None:
        return _GENERAL_READ_REMEDY
    serial_port = settings.identity.serial_port or ""
    if fault.kind is FaultKind.CANNOT_CONNECT and serial_port.startswith("/"):
        return _DEVICE_FILE_REMEDY
    return _READ_REMEDIES.get(fault.kind, _GENERAL_READ_REMEDY)
