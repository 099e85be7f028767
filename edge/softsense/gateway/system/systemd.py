"""Telling systemd that the gateway is ready, alive and stopping (sd_notify). Elsewhere it does nothing."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress


class SystemdNotifier:
    def __init__(self, healthy: Callable[[], bool]) -> None:
        self._healthy, self._address = healthy, os.environ.get("NOTIFY_SOCKET", "")
        self._feed_every, self._fed = int(os.environ.get("WATCHDOG_USEC") or 0) / 4e6, 0.0

    def tell(self, state: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
                link.setblocking(False)
                link.sendto(state.encode(), "\0" + self._address[1:] if self._address[0] == "@" else self._address)

    def feed(self) -> None:
        """Only the scan loop calls this, so a loop that hangs or a thread that dies gets the gateway restarted."""
        if self._feed_every and time.monotonic() - self._fed > self._feed_every and self._healthy():
            self._fed = time.monotonic()
            self.tell("WATCHDOG=1")
