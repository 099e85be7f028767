"""Which kind of fault an OPC UA status code or error is."""

from asyncua import ua

from softsense.sources.faults import FaultKind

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


class UntrustedServer(Exception):
    """The trusted certificates do not vouch for the server's."""


def kind_of_status(status: int) -> FaultKind:
    """Classify the status of a node that has no good value."""
    return _KINDS.get(status, FaultKind.BAD_STATUS)


def kind_of_error(error: BaseException) -> FaultKind:
    """Classify an error that ended a session, or kept one from starting."""
    if isinstance(error, UntrustedServer):
        return FaultKind.CERTIFICATE
    if isinstance(error, ua.UaStatusCodeError):
        return _KINDS.get(error.code, FaultKind.SERVER_UNREACHABLE)
    return FaultKind.SERVER_UNREACHABLE
