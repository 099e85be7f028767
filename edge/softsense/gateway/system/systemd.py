"""Tells systemd that the gateway is ready, alive and stopping (sd_notify). Without systemd it does nothing."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress

MICROSECONDS_A_SECOND = 1e6
FEEDS_A_TIMEOUT = 4  # The watchdog is fed this often within its timeout, so that one late feed does no harm.


class SystemdNotifier:
    """The watchdog is fed only while `is_healthy` says so."""

    def __init__(self, is_healthy: Callable[[], bool]) -> None:
        self._is_healthy = is_healthy
        self._address = os.environ.get("NOTIFY_SOCKET", "")
        if self._address.startswith("@"):  # This is how systemd writes the name of an abstract socket.
            self._address = "\0" + self._address[1:]
        timeout_microseconds = int(os.environ.get("WATCHDOG_USEC") or 0)
        self._seconds_between_feeds = timeout_microseconds / (FEEDS_A_TIMEOUT * MICROSECONDS_A_SECOND)
        self._last_fed = 0.0

    def notify(self, state: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
                link.setblocking(False)
                link.sendto(state.encode(), self._address)

    def feed_watchdog(self) -> None:
        """Only the scan loop calls this, so a loop that hangs or a thread that dies gets the gateway restarted."""
        if not self._seconds_between_feeds:
            return
        if time.monotonic() - self._last_fed > self._seconds_between_feeds and self._is_healthy():
            self._last_fed = time.monotonic()
            self.notify("WATCHDOG=1")
