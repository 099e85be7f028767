"""Certificates and keys in files. A file's content decides whether it is PEM or DER, and its name does not."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from softsense.errors import InputError

# The names that `certificate`, `browse` and `init` agree on.
OUR_CERTIFICATE = "opcua-cert.der"
OUR_KEY = "opcua-key.pem"
SERVER_CERTIFICATE = "server.der"

_PEM_START = b"-----BEGIN "


def read_certificates(path: str | Path) -> list[x509.Certificate]:
    """Read the one or more certificates in a file, or raise `InputError`."""
    content = _read(path)
    try:
        if _PEM_START in content:
            return x509.load_pem_x509_certificates(content)
        return [x509.load_der_x509_certificate(content)]
    except (ValueError, x509.InvalidVersion):
        raise InputError(f"{path} holds no certificate; it must be X.509, as PEM or DER") from None


def certificates_in(folder: str) -> list[x509.Certificate]:
    """Read every certificate in a folder, and pass over its other files."""
    certificates = []
    for path in Path(folder).glob("*"):
        with suppress(InputError):
            certificates += read_certificates(path)
    return certificates


def read_key(path: str, certificate: x509.Certificate) -> bytes:
    """Read the private key of this certificate as DER, or raise `InputError`."""
    content = _read(path)
    load = serialization.load_pem_private_key if _PEM_START in content else serialization.load_der_private_key
    try:
        key: Any = load(content, password=None)
    except (ValueError, TypeError):
        raise InputError(f"{path} holds no private key; it must be PEM or DER, without a passphrase") from None
    if key.public_key() != certificate.public_key():
        raise InputError(f"{path} is the key of another certificate; `softsense certificate` makes a pair")
    encoded: bytes = key.private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return encoded


def application_uri(certificate: x509.Certificate) -> str | None:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return None
    return next(iter(names.get_values_for_type(x509.UniformResourceIdentifier)), None)


def as_der(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.DER)


def thumbprint(certificate: x509.Certificate) -> str:
    """Return the SHA-1 hash, by which OPC UA servers list certificates."""
    return certificate.fingerprint(hashes.SHA1()).hex()


def _read(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
