"""How commands on this machine reach a running gateway: a loopback port, whose number and key lie in its state."""

import hmac
import os
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.settings.network import LOOPBACK

FILE = "control.key"
TIMEOUT, ANSWER_TIME = 2.0, 120.0
MAX_BYTES = 4_096


class NotRunning(Exception):
    pass


class ControlPort:
    """A request is the key and then `[config, name, argument...]` as MessagePack; its answer is `[error, result]`."""

    def __init__(self, config: Config, requests: Mapping[str, Callable[..., object]]) -> None:
        self._config = config.path.resolve()
        self._path, self._requests, self._key = config.state_dir / FILE, requests, secrets.token_hex(16).encode()
        self._listener = socket.create_server((LOOPBACK, 0))
        with suppress(OSError):  # on a full disk the gateway matters more than the view of it
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
            with os.fdopen(os.open(self._path, flags, 0o640), "wb") as file:
                file.write(b"%d %b" % (self._listener.getsockname()[1], self._key))
        threading.Thread(target=self._serve, name="control", daemon=True).start()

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
                request = caller.recv(MAX_BYTES)
                if hmac.compare_digest(request[: len(self._key)], self._key):
                    caller.sendall(msgspec.msgpack.encode(self._answer(request[len(self._key) :])))

    def _answer(self, request: bytes) -> tuple[str | None, object]:
        try:
            config, name, *arguments = msgspec.msgpack.decode(request)
            if config != self._config.name:  # by name, since a service may see the folder by another path
                raise InputError(f"its state folder belongs to the gateway that is running {self._config}")
            return None, self._requests[name](*arguments)
        except Exception as error:  # whatever it was, the port must outlive it
            return str(error) if isinstance(error, InputError) else repr(error), None


def ask_gateway(config: Config, *request: object) -> Any:
    """Raises `NotRunning`, or `InputError` with the gateway's refusal."""
    folder, request = config.state_dir, (config.path.resolve().name, *request)
    try:
        port, key = (folder / FILE).read_bytes().split()
        with socket.create_connection((LOOPBACK, int(port)), TIMEOUT) as link:
            link.sendall(key + msgspec.msgpack.encode(request))
            link.settimeout(ANSWER_TIME)
            refusal, result = msgspec.msgpack.decode(b"".join(iter(lambda: link.recv(2**16), b"")))
    except PermissionError:
        raise InputError(f"{folder / FILE} cannot be read; run this as the gateway's user, or in its group.") from None
    except (OSError, ValueError, TypeError, msgspec.MsgspecError):
        raise NotRunning from None
    if refusal:
        raise InputError(f"{refusal.rstrip('.')}.")
    return result
