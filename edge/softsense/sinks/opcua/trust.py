"""The server's certificate, and the clients' certificates that it trusts."""

import logging
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509

from softsense.errors import InputError
from softsense.sinks.opcua.settings import Settings
from softsense.sources.opcua.certificates import (
    application_uri,
    as_der,
    certificates_in,
    read_certificates,
    read_key,
    thumbprint,
)
from softsense.sources.opcua.security import is_vouched_for

log = logging.getLogger(__name__)

REJECTED_FOLDER = "opcua-rejected"  # in the state folder
MAX_REJECTED = 20  # Anyone can make certificates, so only the newest are kept.


class Identity(NamedTuple):
    """The server's certificate and key as DER, and the URI by which the certificate names it."""

    certificate: bytes
    key: bytes
    uri: str


def read_identity(settings: Settings) -> Identity | None:
    """Give None for a server without security. Raise `InputError` if the files cannot be used."""
    if not settings.is_secured:
        return None
    if not Path(settings.cert_file).exists():
        raise InputError(
            f'encryption needs {settings.cert_file}, which `softsense certificate` makes; or else set security = "none"'
        )
    certificate = read_certificates(settings.cert_file)[0]
    uri = application_uri(certificate)
    if not uri:
        raise InputError(f"{settings.cert_file} names no application URI; `softsense certificate` makes one")
    return Identity(as_der(certificate), read_key(settings.key_file, certificate), uri)


class TrustedClients:
    """The folder is read for each new session, so a certificate counts as soon as it is put there."""

    def __init__(self, trusted_dir: str, state_dir: Path) -> None:
        self._trusted_dir = trusted_dir
        self._rejected_dir = state_dir / REJECTED_FOLDER
        self._logged: deque[Path] = deque(maxlen=MAX_REJECTED)  # A refused DCS tries again every few seconds.

    def trusts(self, certificate: x509.Certificate) -> bool:
        trusted = certificates_in(self._trusted_dir)
        if certificate in trusted:
            return certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc
        return is_vouched_for(certificate, trusted)

    def note_rejected(self, certificate: x509.Certificate) -> None:
        """Save the certificate where a person can find it, check it and move it to the trusted ones."""
        path = self._rejected_dir / f"{thumbprint(certificate)}.der"
        if path not in self._logged:
            self._logged.append(path)
            log.warning(
                "opcua_server refused the client %r, whose certificate is out of date or not trusted; "
                "to trust it, copy %s to %s",
                certificate.subject.rfc4514_string(),
                path,
                self._trusted_dir,
            )
        with suppress(OSError):
            if path.exists():
                return
            self._rejected_dir.mkdir(parents=True, exist_ok=True)
            newest_first = sorted(self._rejected_dir.glob("*.der"), key=lambda file: -file.stat().st_mtime)
            for old in newest_first[MAX_REJECTED - 1 :]:
                old.unlink()
            path.write_bytes(as_der(certificate))
