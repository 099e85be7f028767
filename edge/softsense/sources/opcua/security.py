"""Gives a client exactly the security that the config asks for, or says what the server offers in its place."""

from collections.abc import Sequence
from typing import Any

from asyncua import ua
from asyncua.crypto.truststore import TrustStore
from cryptography import x509
from cryptography.x509.verification import Store, VerificationError

from softsense.errors import InputError
from softsense.sources.faults import FaultKind
from softsense.sources.opcua.certificates import (
    application_uri,
    as_der,
    certificates_in,
    read_certificates,
    read_key,
    thumbprint,
)
from softsense.sources.opcua.endpoints import POLICIES, Endpoint, list_offers
from softsense.sources.opcua.faults import link_failure
from softsense.sources.opcua.settings import Settings

_HOW_TO_PIN = "`softsense browse --pin` shows the server's certificate and saves it"


def check_files(settings: Settings) -> None:
    """Raise `InputError` if a password, certificate or key that the settings name cannot be used."""
    settings.password()
    if settings.user_cert_file:
        _read_pair(settings.user_cert_file, settings.user_key_file)
    if settings.is_secured:
        certificate, _ = _read_pair(settings.cert_file, settings.key_file)
        if not application_uri(certificate):
            raise InputError(f"{settings.cert_file} names no application URI; `softsense certificate` makes one")
    if settings.server_cert_file:
        read_certificates(settings.server_cert_file)


async def secure(client: Any, settings: Settings, endpoints: Sequence[Endpoint] | None) -> None:
    """Set the client's security and login. `endpoints` is None if the server would not list them."""
    offered = None if endpoints is None else _offered_certificates(settings, endpoints)
    if settings.is_secured:
        certificate, key = _read_pair(settings.cert_file, settings.key_file)
        client.application_uri = application_uri(certificate)  # A server insists that a client calls itself so.
        # Left to itself, asyncua trusts whichever certificate the server offers.
        if settings.server_cert_file:
            server_certificate = _pinned(settings.server_cert_file, offered)
        else:
            server_certificate = _vouched_for(settings.trusted_dir, offered or [])
        await client.set_security(
            POLICIES[settings.security],
            certificate=as_der(certificate),
            private_key=key,
            server_certificate=as_der(server_certificate),
            mode=ua.MessageSecurityMode[settings.mode],
        )
    if settings.user_cert_file:
        certificate, key = _read_pair(settings.user_cert_file, settings.user_key_file)
        await client.load_client_certificate(as_der(certificate))
        await client.load_private_key(key)
    elif settings.username:
        client.set_user(settings.username)
        client.set_password(settings.password() or "")


def is_vouched_for(certificate: x509.Certificate, trusted: list[x509.Certificate]) -> bool:
    """Tell whether a certificate is in date, and is one of the trusted ones or was issued by one."""
    if not trusted:
        return False
    # asyncua's rules suit OPC UA's certificates, but its own loader goes by the names of files.
    verifier = TrustStore([], []).policy_builder.store(Store(trusted)).build_client_verifier()
    try:
        verifier.verify(certificate, [])
    except VerificationError:
        return False
    return True


def _read_pair(cert_file: str, key_file: str) -> tuple[x509.Certificate, bytes]:
    certificate = read_certificates(cert_file)[0]
    return certificate, read_key(key_file, certificate)


def _offered_certificates(settings: Settings, endpoints: Sequence[Endpoint]) -> list[x509.Certificate]:
    """Return the certificates of the endpoints that have the config's security. There must be such an endpoint."""
    mode = settings.mode if settings.is_secured else ""
    matching = [endpoint for endpoint in endpoints if (endpoint.security, endpoint.mode) == (settings.security, mode)]
    if not matching:
        wanted = f"{settings.security} {mode}".strip()
        raise link_failure(
            FaultKind.SECURITY_NOT_OFFERED,
            f"the server does not offer the security {wanted}; turn that on there, or set what it offers: "
            f"{list_offers(endpoints)}",
        )
    return [endpoint.certificate for endpoint in matching if endpoint.certificate]


def _pinned(cert_file: str, offered: Sequence[x509.Certificate] | None) -> x509.Certificate:
    pinned = read_certificates(cert_file)[0]
    if offered and pinned not in offered:
        raise link_failure(
            FaultKind.CERTIFICATE,
            f"the server's certificate, with the thumbprint {thumbprint(offered[0])}, is not the one in {cert_file}; "
            f"if it was renewed, {_HOW_TO_PIN}",
        )
    return pinned


def _vouched_for(trusted_dir: str, offered: Sequence[x509.Certificate]) -> x509.Certificate:
    trusted = certificates_in(trusted_dir)
    if not trusted:
        raise link_failure(
            FaultKind.CERTIFICATE,
            f"trusted_dir, {trusted_dir}, holds no certificate; put the server's or its authority's there. "
            f"{_HOW_TO_PIN}",
        )
    for certificate in offered:
        if is_vouched_for(certificate, trusted):
            return certificate
    raise link_failure(
        FaultKind.CERTIFICATE,
        f"the server's certificate is out of date, or not signed by any in {trusted_dir}; {_HOW_TO_PIN}",
    )
