"""Who may read the page, and who may change something through it."""

import hmac
import logging
import time
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from softsense.errors import InputError
from softsense.sinks.web.exchange import Refusal, Request
from softsense.sinks.web.settings import Settings, is_loopback

log = logging.getLogger(__name__)

MIN_PASSWORD_LENGTH = 8  # With the pause below, guessing one of this length takes far longer than a plant lasts.
PAUSE_SECONDS = 2.0  # After a wrong password, none is looked at for this long.
EVERY_ADDRESS = ("0.0.0.0", "::")


class Access:
    """There is no cookie and no session that another site could ride on. Each change carries the password."""

    def __init__(self, settings: Settings) -> None:
        self._host = settings.host
        self._names = {name.lower().rstrip(".") for name in (settings.host, *settings.names)}
        self._password = settings.password()
        self._paused_until = 0.0
        if self._password is not None and len(self._password) < MIN_PASSWORD_LENGTH:
            raise InputError(f"the password is too short; give it {MIN_PASSWORD_LENGTH} characters or more")

    @property
    def allows_changes(self) -> bool:
        return self._password is not None

    def check_host(self, request: Request) -> None:
        """Another site can point a name of its own at this address (DNS rebinding), so only known names are served."""
        try:
            name = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
        except ValueError:
            name = ""
        is_own_address = self._host in EVERY_ADDRESS and _is_address(name)
        if not (name.rstrip(".") in self._names or is_loopback(name) or is_own_address):
            message = "The gateway does not answer to this name. Use its address, or add the name to web.names."
            raise Refusal(HTTPStatus.MISDIRECTED_REQUEST, message)

    def check_same_site(self, request: Request) -> None:
        """Browsers say where a request comes from. Other programs send neither header."""
        headers = request.headers
        host = headers.get("Host")
        is_own_origin = headers.get("Origin") in (None, f"http://{host}", f"https://{host}")
        if not is_own_origin or headers.get("Sec-Fetch-Site") not in (None, "same-origin", "none"):
            raise Refusal(HTTPStatus.FORBIDDEN, "The gateway takes no request from another site.")
        if request.method == "POST" and headers.get_content_type() != "application/json":  # No form can send this.
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send the request as application/json.")

    def check_password(self, given: str) -> None:
        if self._password is None:
            raise Refusal(HTTPStatus.FORBIDDEN, "This page is read-only. To change that, set web.password_file.")
        if time.monotonic() < self._paused_until:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "A wrong password was just given. Wait a moment and try again.")
        if not hmac.compare_digest(given.encode(), self._password.encode(errors="replace")):
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            log.warning("web: a change was refused, as its password was wrong")
            raise Refusal(HTTPStatus.FORBIDDEN, "The password is wrong.")


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
