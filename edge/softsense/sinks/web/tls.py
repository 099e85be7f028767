"""TLS inside a connection of the `listener`.

asyncio's own TLS hides a client until its handshake is done, so silent clients would escape the listener's limits.
"""

import asyncio
import ssl
from collections.abc import Callable
from typing import TypeVar

from softsense.errors import InputError
from softsense.sinks.web.settings import Settings

T = TypeVar("T")

RECORD_BYTES = 2**14  # A TLS record holds at most this much.


def server_context(settings: Settings) -> ssl.SSLContext | None:
    if not settings.cert_file:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.cert_file, settings.key_file or None, password="")
    except OSError as error:
        raise InputError(
            f"cert_file and key_file cannot be used: {error.strerror}; "
            "give a certificate and its key as PEM files, with no passphrase"
        ) from None
    return context


class TlsStream:
    """Has the `read` and `write` of a pair of streams, and encrypts what passes."""

    def __init__(self, context: ssl.SSLContext, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    async def handshake(self) -> None:
        await self._complete(self._tls.do_handshake)

    async def read(self, count: int) -> bytes:
        return await self._complete(lambda: self._tls.read(count))

    def write(self, content: bytes) -> None:
        self._tls.write(content)
        self._writer.write(self._outgoing.read())

    async def _complete(self, step: Callable[[], T]) -> T:
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                self._writer.write(self._outgoing.read())
                received = await self._reader.read(RECORD_BYTES)
                if not received:
                    raise ConnectionResetError from None
                self._incoming.write(received)
