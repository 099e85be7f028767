"""Commands on this machine reach a running gateway over a loopback port. Its number and key lie in the state folder.

A request is the key, and then `[config's name, request's name, argument...]` as MessagePack.
The config's name is None if any config will do. The answer is `[refusal, result]`, of which one is None.
"""

import asyncio
import hmac
import logging
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec

from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.settings.limits import IDLE_SECONDS
from softsense.settings.network import LOOPBACK
from softsense.sinks import Payload
from softsense.sinks.health import GatewayHealth
from softsense.sinks.listener import ServerThread, listen_on, one_exchange, serving
from softsense.sources.faults import Fault

log = logging.getLogger(__name__)

KEY_FILE = "control.key"
KEY_FILE_MODE = 0o640  # Only the gateway's user and group may command it.
KEY_BYTES = 16  # This is too long to guess.
KEY_RETRY_SECONDS = 5.0  # Commands work this soon after a full disk has been cleared.
CONNECT_TIMEOUT_SECONDS = 2.0  # The port is on this machine.
# A reload may have to load every model before it answers. The wait ends before the port drops a silent client, since
# that would look like a gateway that has stopped.
ANSWER_TIMEOUT_SECONDS = IDLE_SECONDS - 10
MAX_REQUEST_BYTES = 4_096  # A request holds only a few names and numbers.
ANSWER_CHUNK_BYTES = 2**16


class NotRunning(Exception):
    """No gateway is running on this config's state folder."""


class Snapshot(GatewayHealth, frozen=True, kw_only=True):
    """The answer to a `status` request: the gateway's health, and its newest values."""

    estimates: dict[str, Payload | None]
    tags: dict[str, float]  # NaN for a tag that has no value
    faults: dict[str, Fault]  # why, for each of those


class ControlPort:
    """Serves `requests`, which are functions by name, one at a time in a separate thread."""

    def __init__(self, config: Config, requests: Mapping[str, Callable[..., object]]) -> None:
        self._config_path = config.path.resolve()
        self._key_path = config.state_dir / KEY_FILE
        self._requests = requests
        self._key = secrets.token_hex(KEY_BYTES).encode()
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="control requests")
        self._listening = listen_on(LOOPBACK, 0)
        has_key_file = self._try_key_file()
        if not has_key_file:  # On a full disk, the gateway matters more than the view of it.
            log.warning("%s cannot be written, so commands cannot reach the gateway until it can", self._key_path)
        self._server = ServerThread("control", self._serving(has_key_file))

    def close(self) -> None:
        self._server.close()
        self._worker.shutdown(wait=False, cancel_futures=True)
        with suppress(OSError):
            self._key_path.unlink()

    @asynccontextmanager
    async def _serving(self, has_key_file: bool) -> AsyncIterator[None]:
        if not has_key_file:
            self._retry_key_file()
        async with serving(self._listening, one_exchange(self._serve)):
            yield

    def _retry_key_file(self) -> None:
        if not self._try_key_file():
            asyncio.get_running_loop().call_later(KEY_RETRY_SECONDS, self._retry_key_file)

    def _try_key_file(self) -> bool:
        try:
            descriptor = os.open(self._key_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, KEY_FILE_MODE)
            with os.fdopen(descriptor, "wb") as file:
                file.write(b"%d %b" % (self._listening.getsockname()[1], self._key))
        except OSError:
            return False
        return True

    async def _serve(self, reader: asyncio.StreamReader) -> bytes:
        received = await reader.read(MAX_REQUEST_BYTES)
        key_length = len(self._key)
        if not hmac.compare_digest(received[:key_length], self._key):
            return b""
        answering = self._worker.submit(self._answer, received[key_length:])
        return msgspec.msgpack.encode(await asyncio.wrap_future(answering))

    def _answer(self, request: bytes) -> tuple[str | None, object]:
        try:
            config_name, request_name, *arguments = msgspec.msgpack.decode(request)
            # Only the names are compared, since a service may see the folder by another path.
            if config_name not in (None, self._config_path.name):
                raise InputError(f"its state folder belongs to the gateway that is running {self._config_path}")
            return None, self._requests[request_name](*arguments)
        except InputError as error:
            return str(error), None
        except Exception as error:  # Whatever it was, the port must outlive it.
            return repr(error), None


def ask_gateway(config: Config, *request: object, any_config: bool = False) -> Any:
    """Send a request's name and arguments, and give the result as plain dicts and lists.

    With `any_config`, a gateway answers even if it runs another config on the same state folder.
    This raises `NotRunning`, or `InputError` if the gateway refuses or does not answer in time.
    """
    key_path = config.state_dir / KEY_FILE
    config_name = None if any_config else config.path.resolve().name
    try:
        port, key = key_path.read_bytes().split()
        with socket.create_connection((LOOPBACK, int(port)), CONNECT_TIMEOUT_SECONDS) as link:
            link.sendall(key + msgspec.msgpack.encode((config_name, *request)))
            refusal, result = msgspec.msgpack.decode(_read_answer(link))
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"{key_path} cannot be read; run this as the gateway's user, or in its group.") from None
    except (OSError, ValueError, TypeError, msgspec.MsgspecError):
        raise NotRunning from None
    if refusal:
        raise InputError(f"{refusal.rstrip('.')}.")
    return result


def _read_answer(link: socket.socket) -> bytes:
    link.settimeout(ANSWER_TIMEOUT_SECONDS)
    chunks = []
    try:
        while chunk := link.recv(ANSWER_CHUNK_BYTES):
            chunks.append(chunk)
    except TimeoutError:
        raise InputError(
            f"the gateway is running, but has not answered within {ANSWER_TIMEOUT_SECONDS:g} s. "
            "It may still do what was asked; look at its log."
        ) from None
    return b"".join(chunks)
