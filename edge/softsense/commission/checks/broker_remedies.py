"""What to do about each kind of failed connection to a broker."""

from softsense.mqtt.failures import FailureKind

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
    FailureKind.NO_RETAINED_MESSAGES: "allow retained messages on the broker",
    FailureKind.PORT_CLOSED: "check host and port, and that the broker is running",
    FailureKind.UNKNOWN_HOST: "the host's name is not known here; give its IP address",
    FailureKind.CONNECTION_LOST: "the broker hung up; if this port wants TLS, set tls = true and ca_file",
    FailureKind.CONNECTION_RESET: "the broker hung up; check port and tls",
    FailureKind.OTHER: "check host and port, the cable and any firewall",
}
