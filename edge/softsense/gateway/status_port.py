"""How `softsense status` reaches a running gateway: a loopback port, whose number and key lie in the state folder."""

import hmac
import os
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from softsense.addresses import LOOPBACK
from softsense.errors import InputError

FILE = "status.key"
TIMEOUT = 2.0


class StatusPort:
    def __init__(self, folder: Path, snapshot: Callable[[], object]) -> None:
        self._path, self._snapshot, self._key = folder / FILE, snapshot, secrets.token_hex(16)
        self._listener = socket.create_server((LOOPBACK, 0))
        with suppress(OSError):  # on a full disk the gateway matters more than the view of it
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
            with os.fdopen(os.open(self._path, flags, 0o640), "w") as file:
                file.write(f"{self._listener.getsockname()[1]} {self._key}")
        threading.Thread(target=self._serve, name="status", daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _serve(self) -> None:
        while True:
            try:
                caller, _ = self._listener.accept()
            except OSError:
                return
            with caller, suppress(OSError):
                caller.settimeout(TIMEOUT)
                if hmac.compare_digest(caller.recv(len(self._key)), self._key.encode()):
                    caller.sendall(msgspec.json.encode(self._snapshot()))


def ask_gateway(folder: Path) -> Any:
    try:
        port, key = (folder / FILE).read_text().split()
        with socket.create_connection((LOOPBACK, int(port)), TIMEOUT) as link:
            link.sendall(key.encode())
            return msgspec.json.decode(b"".join(iter(lambda: link.recv(2**16), b"")))
    except PermissionError:
        raise InputError(f"{folder / FILE} cannot be read; run this as the gateway's user, or in its group.") from None
    except (OSError, ValueError, msgspec.MsgspecError):
        return None
