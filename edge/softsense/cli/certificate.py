"""`softsense certificate` makes the gateway's OPC UA certificate."""

import os
import socket
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from urllib.parse import quote

import click
from asyncua.crypto import cert_gen
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from softsense.errors import InputError
from softsense.sources.opcua.certificates import OUR_CERTIFICATE, OUR_KEY, as_der, thumbprint

Address = IPv4Address | IPv6Address

MAX_NAME_BYTES = 64  # the limit of a common name, and of an organization's, in X.509
OWNER_ONLY = 0o600
BACKDATED = timedelta(days=1)  # A PLC's clock may be behind, or be set to local time as if that were UTC.


@click.command()
@click.option(
    "--name", default="softsense", show_default=True, help="The name under which servers will list the gateway."
)
@click.option("--organization", default="softsense", show_default=True, help="Who runs the gateway.")
@click.option("--folder", type=click.Path(file_okay=False, path_type=Path), default=".", help="The folder to write to.")
@click.option(
    "--years", type=click.IntRange(1, 30), default=10, show_default=True, help="How long the certificate is valid."
)
@click.option("--address", multiple=True, type=ip_address, help="An IP address at which clients reach [opcua_server].")
def command(name: str, organization: str, folder: Path, years: int, address: Sequence[Address]) -> None:
    """Make this gateway's OPC UA certificate and key. The other side must then be told to trust the certificate."""
    cert_path = folder / OUR_CERTIFICATE
    key_path = folder / OUR_KEY
    if cert_path.exists() or key_path.exists():
        raise InputError(f"{folder} already has a certificate or key, which a server may trust; move them away first.")
    for option, text in (("--name", name), ("--organization", organization)):
        if not 0 < len(text.encode()) <= MAX_NAME_BYTES:
            raise InputError(f"{option} must have 1 to {MAX_NAME_BYTES} characters.")
    key = cert_gen.generate_private_key()
    certificate = _application_certificate(key, name, organization, years, address)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(key_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, OWNER_ONLY), "wb") as file:
            file.write(cert_gen.dump_private_key_as_pem(key))
        cert_path.write_bytes(as_der(certificate))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written: {error.strerror}.") from None
    click.echo(f"Wrote {cert_path} and {key_path}. Thumbprint: {thumbprint(certificate)}")


def _application_certificate(
    key: RSAPrivateKey, name: str, organization: str, years: int, addresses: Sequence[Address]
) -> x509.Certificate:
    """Make a self-signed certificate as OPC 10000-6, 6.2.2 asks. The one that asyncua makes claims to be a CA."""
    host = quote(socket.gethostname())
    subject = x509.Name(
        [x509.NameAttribute(NameOID.ORGANIZATION_NAME, organization), x509.NameAttribute(NameOID.COMMON_NAME, name)]
    )
    names = [x509.UniformResourceIdentifier(f"urn:{host}:softsense:{quote(name)}"), x509.DNSName(host)]
    names += map(x509.IPAddress, addresses)
    key_usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=True,
        key_encipherment=True,
        data_encipherment=True,
        key_cert_sign=True,  # because it signs itself
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    purposes = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - BACKDATED)
        .not_valid_after(now + timedelta(days=365 * years))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(key_usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
