"""When certificates run out, and who can read the secrets."""

import os
import re
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from softsense.commission.findings import Finding
from softsense.gateway.config.load import Config

SOON_DAYS = 60
CERTIFICATES = ("ca_file", "cert_file", "server_cert_file", "user_cert_file")
SECRETS = ("key_file", "user_key_file", "password_file")
# The base install has no X.509 parser. A certificate's first two times are its validity (RFC 5280, 4.1.2.5).
_TIME = re.compile(rb"\x17\x0d(\d{12})Z|\x18\x0f(\d{14})Z")
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


def check_files(config: Config) -> Iterator[Finding]:
    """One that cannot be read is its link's finding."""
    sections = [*config.sources.values(), *config.sinks.values()]
    certificates, secrets = (
        [Path(path) for path in dict.fromkeys(getattr(own, key, "") for own in sections for key in keys) if path]
        for keys in (CERTIFICATES, SECRETS)
    )
    for path in certificates:
        try:
            content = path.read_bytes()
            chain = list(map(ssl.PEM_cert_to_DER_cert, _PEM.findall(content.decode("latin-1")))) or [content]
            # A bundle of authorities is good for as long as any of them is.
            yield min((check_validity(path.name, own) for own in chain), key=lambda own: "pwf".index(own.result[0]))
        except (OSError, ValueError):
            continue
    for path in secrets:
        if os.name == "posix" and path.exists() and path.stat().st_mode & 0o007:
            yield Finding("certificate", path.name, "warn", "every user can read this secret", f"run: chmod o= {path}")


def check_validity(subject: str, der: bytes) -> Finding:
    first, last = (
        datetime.strptime((long or (b"20" if short < b"50" else b"19") + short).decode(), "%Y%m%d%H%M%S").replace(
            tzinfo=UTC
        )
        for short, long in _TIME.findall(der)[:2]
    )
    now = datetime.now(UTC)
    if now < first:
        return Finding("certificate", subject, "fail", f"it is not valid until {first:%Y-%m-%d}", "check the clock")
    if now > last:
        return Finding("certificate", subject, "fail", f"it expired on {last:%Y-%m-%d}", "renew it, or check the clock")
    if (last - now).days < SOON_DAYS:
        return Finding("certificate", subject, "warn", f"it expires on {last:%Y-%m-%d}", "renew it before you leave")
    return Finding("certificate", subject, "pass", f"valid until {last:%Y-%m-%d}")
