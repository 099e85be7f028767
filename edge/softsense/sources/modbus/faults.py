"""The faults of a Modbus link, and their texts."""

from softsense.sources.faults import Fault, FaultKind

_TEXTS = {
    FaultKind.CANNOT_CONNECT: "cannot connect to {where}",
    FaultKind.CONNECTION_CLOSED: "{where} closed the connection",
    FaultKind.NO_REPLY: "unit {unit} at {where} gave no valid reply in time",
    FaultKind.ECHO: "{where} sent our own request back",
    FaultKind.BRIDGE_CANNOT_REACH_UNIT: "the bridge at {where} cannot reach unit {unit}",
    FaultKind.WRONG_REPLY_LENGTH: "unit {unit} gave a reply of the wrong length for {request}",
    FaultKind.WRONG_REPLY_FUNCTION: "unit {unit} gave a reply of the wrong function for {request}",
    FaultKind.WRONG_CONFIRMATION: "unit {unit} confirmed other registers for {request}",
    FaultKind.STILL_BOOTING: "unit {unit} is all zeros after a break",
    FaultKind.ILLEGAL_FUNCTION: "unit {unit} answered illegal function for {request}",
    FaultKind.ILLEGAL_ADDRESS: "unit {unit} answered illegal address for {request}",
    FaultKind.REQUEST_DECLINED: "unit {unit} answered {exception} for {request}",
}
_FAULTS_OF_TAGS = {FaultKind.ILLEGAL_FUNCTION, FaultKind.ILLEGAL_ADDRESS, FaultKind.REQUEST_DECLINED}


def modbus_fault(kind: FaultKind, **details: object) -> Fault:
    """Make a fault of this kind. `details` fill the gaps in its text."""
    return Fault(kind, _TEXTS[kind].format(**details), of_link=kind not in _FAULTS_OF_TAGS)
