"""One HTTP request and its answer, on each connection."""

import asyncio
import email.message
import io
import ssl
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPException, parse_headers
from typing import NamedTuple
from urllib.parse import parse_qsl

import msgspec

from softsense.sinks.listener import ProtocolFactory
from softsense.sinks.web.tls import TlsStream

MAX_REQUEST_BYTES = 2**15  # This leaves room for the cookies that other programs on the same host have set.
SAFETY_HEADERS = (
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy: same-origin",
    "X-Content-Type-Options: nosniff",
    "Referrer-Policy: same-origin",
    "Cache-Control: no-store",
)

Reader = asyncio.StreamReader | TlsStream


class Request(NamedTuple):
    method: str
    path: str
    query: dict[str, str]
    headers: email.message.Message
    body: bytes


class Response(NamedTuple):
    content: bytes
    content_type: str = "application/json"
    status: HTTPStatus = HTTPStatus.OK


class Refusal(Exception):
    """A request is refused. The message is for the person who made it."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.response = Response(msgspec.json.encode({"error": message}), status=status)


def http_exchange(answer: Callable[[Request], Awaitable[Response]], tls: ssl.SSLContext | None) -> ProtocolFactory:
    async def respond(reader: Reader) -> bytes:
        try:
            return _encode(await answer(await _read_request(reader)))
        except Refusal as refusal:
            return _encode(refusal.response)

    async def exchange(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Python 3.11 logs a traceback for an exchange that ends as cancelled, which it does when the sink closes.
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            if tls:
                stream = TlsStream(tls, reader, writer)
                await stream.handshake()
                stream.write(await respond(stream))
            else:
                writer.write(await respond(reader))

    return lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(MAX_REQUEST_BYTES), exchange)


async def _read_request(reader: Reader) -> Request:
    received = b""
    while b"\r\n\r\n" not in received:
        received = await _read_more(reader, received)
    head, _, body = received.partition(b"\r\n\r\n")
    first_line, _, header_lines = head.partition(b"\r\n")
    try:
        method, target, _ = first_line.decode("ascii").split(" ")
        headers = parse_headers(io.BytesIO(header_lines))
        length = int(headers.get("Content-Length", 0))
    except (ValueError, HTTPException):
        raise Refusal(HTTPStatus.BAD_REQUEST, "This is not an HTTP request.") from None
    while len(body) < length:
        body = await _read_more(reader, body)
    path, _, query = target.partition("?")
    return Request(method=method, path=path, query=dict(parse_qsl(query)), headers=headers, body=body[:length])


async def _read_more(reader: Reader, received: bytes) -> bytes:
    if len(received) >= MAX_REQUEST_BYTES:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too long.")
    more = await reader.read(MAX_REQUEST_BYTES)
    if not more:
        raise ConnectionResetError
    return received + more


def _encode(response: Response) -> bytes:
    lines = [
        f"HTTP/1.1 {response.status.value} {response.status.phrase}",
        f"Content-Type: {response.content_type}",
        f"Content-Length: {len(response.content)}",
        "Connection: close",
        *SAFETY_HEADERS,
    ]
    return "\r\n".join([*lines, "", ""]).encode() + response.content
