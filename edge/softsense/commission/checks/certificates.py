"""When certificates run out, and who can read the secrets."""

import os
import re
import ssl
import stat
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from softsense.commission.findings import BEST_FIRST, Finding
from softsense.gateway.config.load import Config
from softsense.settings.credentials import Credentials

WARNING_DAYS = 60  # a certificate that expires sooner should be renewed while the technician is still on site
# The base install has no X.509 parser. A certificate's first two times are its validity (RFC 5280, 4.1.2.5).
# In DER, each is a UTCTime with a year of two digits, or a GeneralizedTime with a year of four.
_TIME = re.compile(rb"\x17\x0d(\d{12})Z|\x18\x0f(\d{14})Z")
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


def check_files(config: Config) -> Iterator[Finding]:
    """Check every certificate and secret that the config names.

    A file that cannot be read gives no finding here, because the check of its link reports that.
    """
    sections = (*config.sources.values(), *config.sinks.values())
    logins = [section for section in sections if isinstance(section, Credentials)]
    # A bundle of authorities is good for as long as any of them is, and a chain only for as long as all its links are.
    for path in _distinct_paths(name for login in logins for name in login.authority_files):
        yield from _best_first(path)[:1]
    for path in _distinct_paths(name for login in logins for name in login.certificate_files):
        yield from _best_first(path)[-1:]
    for path in _distinct_paths(name for login in logins for name in login.secret_files):
        yield from check_secret(path)


def check_secret(path: Path) -> Iterator[Finding]:
    if os.name == "posix" and path.exists() and path.stat().st_mode & stat.S_IRWXO:
        remedy = f"run: chmod o= {path}"
        yield Finding("certificate", path.name, "warn", "every user can read this secret", remedy=remedy)


def check_validity(subject: str, der: bytes) -> Finding:
    """Check a certificate's dates against the clock. Raise `ValueError` if it holds no dates."""
    first, last = (_parse_time(short, long) for short, long in _TIME.findall(der)[:2])
    now = datetime.now(UTC)
    if now < first:
        detail = f"it is not valid until {first:%Y-%m-%d}"
        return Finding("certificate", subject, "fail", detail, remedy="check the clock")
    if now > last:
        detail = f"it expired on {last:%Y-%m-%d}"
        return Finding("certificate", subject, "fail", detail, remedy="renew it, or check the clock")
    if (last - now).days < WARNING_DAYS:
        detail = f"it expires on {last:%Y-%m-%d}"
        return Finding("certificate", subject, "warn", detail, remedy="renew it before you leave")
    return Finding("certificate", subject, "pass", f"valid until {last:%Y-%m-%d}")


def _best_first(path: Path) -> list[Finding]:
    """Give a finding for each certificate in a file, or none if it cannot be read."""
    try:
        findings = [check_validity(path.name, der) for der in _read_certificates(path)]
    except (OSError, ValueError):
        return []
    return sorted(findings, key=lambda finding: BEST_FIRST.index(finding.result))


def _distinct_paths(names: Iterable[str]) -> list[Path]:
    return [Path(name) for name in dict.fromkeys(names) if name]


def _read_certificates(path: Path) -> list[bytes]:
    """Return each certificate in a PEM file as DER. Any other file is taken to be one certificate in DER."""
    content = path.read_bytes()
    pems = _PEM.findall(content.decode("latin-1"))
    return [ssl.PEM_cert_to_DER_cert(pem) for pem in pems] or [content]


def _parse_time(utc_time: bytes, generalized_time: bytes) -> datetime:
    """Read whichever of the two forms is not empty. By RFC 5280, a year of two digits is from 1950 to 2049."""
    century = b"20" if utc_time < b"50" else b"19"
    digits = generalized_time or century + utc_time
    return datetime.strptime(digits.decode(), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
