"""The ways in which a connection to a broker fails, told apart by the type and code of the error."""

import socket
import ssl
from enum import Enum, auto
from typing import NamedTuple

from paho.mqtt.reasoncodes import ReasonCode


class FailureKind(Enum):
    UNKNOWN_HOST = auto()
    PORT_CLOSED = auto()
    CONNECTION_LOST = auto()
    CONNECTION_RESET = auto()
    NO_TLS = auto()  # the other end does not seem to speak TLS
    CERTIFICATE_EXPIRED = auto()  # the broker's, or ours
    CERTIFICATE_NOT_YET_VALID = auto()
    CERTIFICATE_NAME_MISMATCH = auto()
    CERTIFICATE_UNTRUSTED = auto()  # we do not trust the broker's
    CERTIFICATE_REJECTED = auto()  # the broker ended the handshake, most likely because it does not trust ours
    WRONG_VERSION = auto()
    WRONG_LOGIN = auto()
    NOT_AUTHORISED = auto()
    NO_RETAINED_MESSAGES = auto()
    OTHER = auto()


class Failure(NamedTuple):
    """Why there is no connection. Code decides by `kind`, and `text` is only for people."""

    kind: FailureKind
    text: str


class ConnectionLost(ConnectionError):
    """The socket was closed, and the broker gave no reason."""


class HandshakeTimeout(TimeoutError):
    """The port is open, but nothing there answered the TLS handshake."""


class BrokerRefused(ConnectionRefusedError):
    """The broker refused the connection, and gave a reason code."""

    def __init__(self, reason: ReasonCode) -> None:
        super().__init__(f"the broker refused the connection: {reason}")
        self.reason_code: int = reason.value


# The reason codes of MQTT 5. paho translates those of MQTT 3.1.1 into them.
_BY_REASON_CODE = {
    0x84: FailureKind.WRONG_VERSION,
    0x86: FailureKind.WRONG_LOGIN,
    0x87: FailureKind.NOT_AUTHORISED,
    0x9A: FailureKind.NO_RETAINED_MESSAGES,
}
# OpenSSL's X509_V_ERR codes.
_BY_VERIFY_CODE = {
    9: FailureKind.CERTIFICATE_NOT_YET_VALID,
    10: FailureKind.CERTIFICATE_EXPIRED,
    62: FailureKind.CERTIFICATE_NAME_MISMATCH,  # of a host name
    64: FailureKind.CERTIFICATE_NAME_MISMATCH,  # of an IP address
}


def classify(error: Exception) -> FailureKind:
    """Say which kind of failure an error from a `Connection` is."""
    match error:
        case BrokerRefused():
            return _BY_REASON_CODE.get(error.reason_code, FailureKind.OTHER)
        case ssl.SSLCertVerificationError():
            return _BY_VERIFY_CODE.get(error.verify_code, FailureKind.CERTIFICATE_UNTRUSTED)
        case ssl.SSLError():
            return _classify_tls_error(error)
        case HandshakeTimeout():
            return FailureKind.NO_TLS
        case socket.gaierror():
            return FailureKind.UNKNOWN_HOST
        case ConnectionRefusedError():
            return FailureKind.PORT_CLOSED
        case ConnectionLost():
            return FailureKind.CONNECTION_LOST
        case ConnectionResetError():
            return FailureKind.CONNECTION_RESET
    return FailureKind.OTHER


def _classify_tls_error(error: ssl.SSLError) -> FailureKind:
    """Decide by OpenSSL's symbol for the error. An alert from the other end has one like `TLSV1_ALERT_UNKNOWN_CA`."""
    symbol = getattr(error, "reason", None) or ""
    _, is_alert, alert = symbol.partition("_ALERT_")
    if not is_alert:
        return FailureKind.NO_TLS
    return FailureKind.CERTIFICATE_EXPIRED if alert == "CERTIFICATE_EXPIRED" else FailureKind.CERTIFICATE_REJECTED
