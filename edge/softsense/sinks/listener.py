"""Every port that softsense listens on is opened here, so that no client can use up its memory or its file handles.

- At `MAX_CLIENTS`, a new client takes the place of the least active one, as the Modbus TCP implementation guide
  advises. One that has never sent anything goes first, so idle connections cannot push a controller out.
- A client is dropped after `IDLE_SECONDS` of silence.
- A client is dropped if it sends over `MAX_MESSAGE_BYTES` within a second, or asks on while its answers lie unread.
"""

import asyncio
import os
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from typing import cast

from softsense.settings import limits
from softsense.sinks import Unavailable

MAX_CLOSING_SECONDS = 1.0  # A server that hangs must not keep the gateway from stopping.

ProtocolFactory = Callable[[], asyncio.Protocol]


def listen_on(host: str, port: int) -> socket.socket:
    """Open a listening socket, or raise `Unavailable`. Port 0 is any free one."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise Unavailable(f"it cannot listen on {host}:{port}: {cause}") from None


@asynccontextmanager
async def serving(listening: socket.socket, make_protocol: ProtocolFactory) -> AsyncIterator[None]:
    """Give each client of the socket a protocol of its own, within the limits. The socket is closed at the end."""
    clients: set[_Client] = set()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(
        lambda: _Client(make_protocol(), clients), sock=listening, backlog=limits.MAX_CLIENTS
    )
    listening.listen(socket.SOMAXCONN)  # asyncio takes `backlog` clients at a time, and the rest may wait for it.
    try:
        yield
    finally:
        server.close()
        for client in list(clients):
            client.drop()
        await asyncio.sleep(0)  # The sockets are closed in the loop's next turn.


def one_exchange(answer: Callable[[asyncio.StreamReader], Awaitable[bytes]]) -> ProtocolFactory:
    """Give a protocol in which a client sends one request, gets its `answer`, and is then disconnected."""

    async def exchange(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            writer.write(await answer(reader))

    return lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(limits.MAX_MESSAGE_BYTES), exchange)


class ServerThread:
    """Keeps a server open in a thread of its own. Making one waits until it listens, or raises why it cannot."""

    def __init__(self, name: str, server: AbstractAsyncContextManager[None]) -> None:
        self._closing = Future[None]()
        started = Future[None]()
        self._thread = threading.Thread(target=asyncio.run, args=(self._run(server, started),), name=name, daemon=True)
        self._thread.start()
        started.result()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        if not self._closing.done():
            self._closing.set_result(None)
        self._thread.join(MAX_CLOSING_SECONDS)

    async def _run(self, server: AbstractAsyncContextManager[None], started: Future[None]) -> None:
        try:
            async with server:
                started.set_result(None)
                await asyncio.wrap_future(self._closing)
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)


class _Client(asyncio.Protocol):
    """Stands between one connection and its protocol. Times are seconds on the event loop's clock."""

    _transport: asyncio.Transport
    _idle_timer: asyncio.TimerHandle

    def __init__(self, protocol: asyncio.Protocol, clients: set["_Client"]) -> None:
        self._protocol = protocol
        self._clients = clients
        self._loop = asyncio.get_running_loop()
        self._has_spoken = False
        self._active_at = self._loop.time()
        self._bytes_this_second = 0

    def drop(self) -> None:
        self._clients.discard(self)
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if len(self._clients) >= limits.MAX_CLIENTS:
            min(self._clients, key=lambda client: (client._has_spoken, client._active_at)).drop()
        self._clients.add(self)
        self._transport = cast(asyncio.Transport, transport)
        self._idle_timer = self._loop.call_later(limits.IDLE_SECONDS, self._drop_if_idle)
        self._protocol.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        now = self._loop.time()
        if int(now) != int(self._active_at):
            self._bytes_this_second = 0
        self._bytes_this_second += len(data)
        self._has_spoken = True
        self._active_at = now
        if max(self._bytes_this_second, self._transport.get_write_buffer_size()) > limits.MAX_MESSAGE_BYTES:
            self.drop()
        else:
            self._protocol.data_received(data)

    def eof_received(self) -> bool | None:
        return self._protocol.eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        self._clients.discard(self)
        self._idle_timer.cancel()
        self._protocol.connection_lost(error)

    def _drop_if_idle(self) -> None:
        deadline = self._active_at + limits.IDLE_SECONDS
        if self._loop.time() >= deadline:
            self.drop()
        else:
            self._idle_timer = self._loop.call_at(deadline, self._drop_if_idle)
