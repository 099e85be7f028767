"""Why a tag has no value."""

from enum import Enum, auto
from typing import NamedTuple


class FaultKind(Enum):
    # Modbus and S7
    CANNOT_CONNECT = auto()
    CONNECTION_CLOSED = auto()
    NO_REPLY = auto()
    NOT_FINITE = auto()
    NOT_BCD = auto()
    NO_VALUE_CODE = auto()
    # S7
    CPU_NOT_FOUND = auto()
    CPU_NOT_RUNNING = auto()
    PUT_GET_NOT_PERMITTED = auto()
    ADDRESS_NOT_IN_CPU = auto()
    # Modbus
    ECHO = auto()
    BRIDGE_CANNOT_REACH_UNIT = auto()
    WRONG_REPLY_LENGTH = auto()
    WRONG_REPLY_FUNCTION = auto()
    WRONG_CONFIRMATION = auto()
    STILL_BOOTING = auto()
    ILLEGAL_FUNCTION = auto()
    ILLEGAL_ADDRESS = auto()
    REQUEST_DECLINED = auto()  # with any other Modbus exception
    # OPC UA
    SERVER_UNREACHABLE = auto()
    SECURITY_REJECTED = auto()
    LOGIN_REJECTED = auto()
    ACCESS_DENIED = auto()
    SECURITY_NOT_OFFERED = auto()
    UNKNOWN_NAMESPACE = auto()
    UNKNOWN_NODE = auto()
    NOT_A_NUMBER = auto()
    BAD_STATUS = auto()  # any other status of a node that is not good
    # MQTT
    BROKER_FAILED = auto()
    SUBSCRIPTION_REFUSED = auto()
    BAD_QUALITY = auto()
    NO_NEW_MESSAGE = auto()
    NO_NUMBER_IN_MESSAGE = auto()
    # Any protocol
    CERTIFICATE = auto()
    OTHER = auto()


class Fault(NamedTuple):
    """The cause of a failed read. Code decides by `kind`, and `text` is only for people.

    `of_link` is true if the link or the whole device failed. It is false if the other end works, but has no good
    value for this tag.
    """

    kind: FaultKind
    text: str
    of_link: bool


class ReadFailed(Exception):
    """Carries a fault from a link up to its source. A source's `read` never lets it out."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.text)
        self.fault = fault
