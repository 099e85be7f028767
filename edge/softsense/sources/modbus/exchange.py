"""Sending one Modbus frame, and picking its reply out of whatever comes back.

pymodbus opens the port and makes and finds frames. Its own exchange is not used, because it can take the echo of a
request for the reply, and its timeout ends in the middle of a long reply on a slow line.
"""

import time
from typing import NamedTuple

from pymodbus.client import ModbusBaseSyncClient
from pymodbus.framer import FramerRTU

from softsense.sources.modbus.settings import ModbusSettings
from softsense.times import SECOND

BITS_PER_CHARACTER = 11  # a start bit, eight data bits, a parity bit and a stop bit
RTU_OVERHEAD = 3  # bytes around a message: the unit id and the CRC
SLOWEST_USUAL_BAUD = 1200  # assumed for a line behind a serial server, whose speed we are not told


class NoReply(Exception):
    """Nothing that answers the request came in time."""


class Echoed(Exception):
    """The request itself came back where the reply should be."""


class _Request(NamedTuple):
    unit: int
    transaction: int  # always zero in an RTU frame
    frame: bytes


class Exchange:
    """Asks over the client's connection or serial port. `baud` is the line's speed, if that is known."""

    def __init__(self, client: ModbusBaseSyncClient, settings: ModbusSettings, baud: int | None = None) -> None:
        self.is_rtu = isinstance(client.framer, FramerRTU)
        self._client = client
        self._timeout = settings.timeout / SECOND
        self._echo = settings.echo
        self._baud = baud
        self._transaction = 0

    def connect(self) -> bool:
        self._client.comm_params.timeout_connect = self._timeout
        return self._client.connect()

    def close(self) -> None:
        self._client.close()

    def ask(self, unit: int, message: bytes, reply_length: int) -> bytes:
        """Send a message, which is a function code and its data, and return the one that answers it.

        `reply_length` is how many bytes that should have. Raise `NoReply` or `Echoed`, or the client's error if the
        connection is lost.
        """
        framer = self._client.framer
        self._transaction = framer.next_transaction_id(self._transaction)
        request = _Request(unit, self._transaction, framer.encode(message, unit, self._transaction))
        self._receive(0.0)  # whatever came before the request cannot answer it
        self._client.send(request.frame)
        sent = time.monotonic()
        line_bits = (len(request.frame) + reply_length + RTU_OVERHEAD) * BITS_PER_CHARACTER
        transmission = line_bits / self._baud if self._baud else 0.0
        received = b""
        answer = b""
        while (remaining := sent + self._timeout + transmission - time.monotonic()) > 0:
            received += self._receive(remaining)
            answer = self._without_echo(received, request)
            if request.frame.startswith(answer):
                continue  # so far, this may be the start of an echo
            reply = self._find_reply(answer, request)
            if reply:
                return reply
            if self.is_rtu and not self._baud:  # the reply has begun, and a serial server passes it on as it comes
                transmission = line_bits / SLOWEST_USUAL_BAUD
        # A write's confirmation can equal the start of its request. It is no echo, since the rest did not follow.
        reply = self._find_reply(answer, request) if request.frame.startswith(answer) else None
        if not reply:
            raise NoReply
        return reply

    def _receive(self, seconds: float) -> bytes:
        """Return the bytes that have come, after waiting at most this long for the first."""
        self._client.comm_params.timeout_connect = seconds  # pymodbus has one timeout for everything
        return self._client.recv(None)

    def _without_echo(self, received: bytes, request: _Request) -> bytes:
        """Drop the echo that the settings announce, with any noise before it. Raise `Echoed` for any other."""
        if self._echo and request.frame in received:
            received = received.partition(request.frame)[2]
        if request.frame in received:
            raise Echoed
        return received

    def _find_reply(self, received: bytes, request: _Request) -> bytes | None:
        """Return the message of the first whole frame that has the request's unit and transaction id."""
        while received:
            used, unit, transaction, message = self._client.framer.decode(received)
            if not message:
                break
            if (unit, transaction) == (request.unit, request.transaction):
                return message
            received = received[used:]
        return None
