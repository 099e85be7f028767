"""Lets a request handler of the standard library answer the clients of a `listener`."""

import asyncio
import io

from softsense.sinks.listener import ProtocolFactory, one_exchange


class _RecordedConnection:
    """What a handler needs of a socket. The request has already been read, and the answer is collected."""

    def __init__(self, request: bytes) -> None:
        self._request = request
        self.answer = bytearray()

    def makefile(self, mode: str, buffering: int) -> io.BytesIO:
        return io.BytesIO(self._request)

    def sendall(self, data: bytes) -> None:
        self.answer += data


def answer_http(handler_class: type) -> ProtocolFactory:
    """`handler_class` is a `BaseHTTPRequestHandler`, for requests that have no body."""

    async def answer(reader: asyncio.StreamReader) -> bytes:
        connection = _RecordedConnection(await reader.readuntil(b"\r\n\r\n"))
        handler_class(connection, ("", 0), None)
        return bytes(connection.answer)

    return one_exchange(answer)
