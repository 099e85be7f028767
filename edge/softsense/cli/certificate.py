"""`softsense certificate` makes the gateway's OPC UA certificate."""

import os
import socket
from pathlib import Path
from urllib.parse import quote

import click
from asyncua.crypto import cert_gen
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import ExtendedKeyUsageOID

from softsense.errors import InputError

MAX_NAME_BYTES = 64  # the limit of a common name in X.509
OWNER_ONLY = 0o600


@click.command()
@click.option("--name", default="softsense", show_default=True, help="What servers will list it as.")
@click.option("--folder", type=click.Path(file_okay=False, path_type=Path), default=".", help="Where to write it.")
@click.option("--years", type=click.IntRange(1, 30), default=10, show_default=True)
def command(name: str, folder: Path, years: int) -> None:
    """Make this gateway's OPC UA certificate and key. The server must then be told to trust the certificate."""
    cert_path = folder / "opcua-cert.der"
    key_path = folder / "opcua-key.pem"
    if cert_path.exists() or key_path.exists():
        raise InputError(f"{folder} already has a certificate or key, which a server may trust; move them away first.")
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise InputError(f"--name must have 1 to {MAX_NAME_BYTES} characters.")
    key = cert_gen.generate_private_key()
    host = quote(socket.gethostname())
    names = [x509.UniformResourceIdentifier(f"urn:{host}:softsense:{quote(name)}"), x509.DNSName(host)]
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
    certificate = cert_gen.generate_self_signed_app_certificate(key, name, {}, names, uses, days=365 * years)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(key_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, OWNER_ONLY), "wb") as file:
            file.write(cert_gen.dump_private_key_as_pem(key))
        cert_path.write_bytes(certificate.public_bytes(serialization.Encoding.DER))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written: {error.strerror}.") from None
    click.echo(f"Wrote {cert_path} and {key_path}. Thumbprint: {certificate.fingerprint(hashes.SHA1()).hex()}")
