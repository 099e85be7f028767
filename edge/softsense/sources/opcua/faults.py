"""Which kind of fault an OPC UA status code or error is."""

from asyncua import ua

from softsense.sources.faults import Fault, FaultKind, ReadFailed
from softsense.text.table import format_cell

_CODES = ua.StatusCodes
_CERTIFICATE_CODES = [
    *(code for name, code in vars(_CODES).items() if name.startswith("BadCertificate")),  # a family of over ten
    _CODES.BadNoValidCertificates,
    _CODES.BadApplicationSignatureInvalid,
]
_KINDS = {
    _CODES.BadNodeIdUnknown: FaultKind.UNKNOWN_NODE,
    _CODES.BadUserAccessDenied: FaultKind.ACCESS_DENIED,
    _CODES.BadIdentityTokenInvalid: FaultKind.LOGIN_REJECTED,
    _CODES.BadIdentityTokenRejected: FaultKind.LOGIN_REJECTED,
    _CODES.BadSecurityChecksFailed: FaultKind.SECURITY_REJECTED,
    _CODES.BadSecurityModeRejected: FaultKind.SECURITY_REJECTED,
    _CODES.BadSecurityModeInsufficient: FaultKind.SECURITY_REJECTED,
    _CODES.BadSecurityPolicyRejected: FaultKind.SECURITY_REJECTED,
    **dict.fromkeys(_CERTIFICATE_CODES, FaultKind.CERTIFICATE),
}
_CODE_BITS = 0xFFFF_0000  # The lower half of a status holds flags.


def code_of(status: int) -> int:
    return status & _CODE_BITS


def status_name(status: int) -> str:
    return str(ua.StatusCode(code_of(status)).name)


def fault_of_status(status: int) -> Fault:
    """Explain the status of a node that has no good value."""
    kind = _KINDS.get(code_of(status), FaultKind.BAD_STATUS)
    return Fault(kind, f"the server says {status_name(status)}", of_link=False)


def link_failure(kind: FaultKind, text: str) -> ReadFailed:
    return ReadFailed(Fault(kind, text, of_link=True))


def fault_of_error(error: BaseException, url: str) -> Fault:
    """Explain an error that ended a session, or kept one from starting."""
    kind = FaultKind.SERVER_UNREACHABLE
    if isinstance(error, ReadFailed):
        kind = error.fault.kind
    elif isinstance(error, ua.UaStatusCodeError):
        kind = _KINDS.get(error.code, kind)
    return Fault(kind, format_cell(f"{url}: {str(error) or 'no answer in time'}"), of_link=True)
