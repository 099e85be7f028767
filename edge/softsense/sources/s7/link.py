"""One connection to an S7 CPU. It sends only requests that read.

This uses python-snap7's connection and protocol, and not its `Client`. That has a fixed timeout, gives the CPU's
reason for a refusal only as text, and reports every CPU as running.
"""

import logging
import math
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from snap7.connection import ISOTCPConnection
from snap7.datatypes import S7Area, S7WordLen
from snap7.error import S7ConnectionError, S7Error, S7ProtocolError, S7TimeoutError
from snap7.s7protocol import S7Protocol, get_return_code_description

from softsense.sources.faults import Fault, FaultKind
from softsense.sources.memory.requests import ReadRequest, Refused, Silent
from softsense.sources.s7.settings import Settings
from softsense.sources.s7.tags import Tag
from softsense.times import SECOND

logging.getLogger("snap7").setLevel(logging.CRITICAL)  # the gateway reports each problem once, with its tags

WANTED_PDU = 960  # bytes in one message; the most that any S7 offers
SMALLEST_PDU = 240  # what every S7 can do
REPLY_OVERHEAD = 18  # the bytes of a reply that are not data
ASK_MODE_AGAIN_AFTER = 600.0  # seconds; a CPU that has never told its mode may only have been starting up

_AREAS = {"DB": S7Area.DB, "M": S7Area.MK, "I": S7Area.PE, "Q": S7Area.PA}
_PROGRAMMING_DEVICE = 0x0100  # the kind of connection that every family accepts; the CPU's position is added to it
# The start of a reply to a read: its type, its sequence number, an error for the whole request, and the item's code.
_READ_REPLY = struct.Struct(">xB2xH4xH2xB")
_REPLY_WITH_DATA = 3
_SUCCESS = 0xFF
_BAD_ADDRESS_CODES = (0x05, 0x0A)  # out of range, and no such block
_SERVICE_NOT_ALLOWED = 0x8104  # how an S7-1200 or 1500 answers while PUT/GET is off
_MODE_LIST = 0x0424  # the system status list with the CPU's operating mode
_MODE_BYTE = 7  # in that list; the low four bits are the mode
_HALTED_MODES = {1, 2, 3, 4, 5, 6, 7, 0xA, 0xD}  # the kinds of STOP and STARTUP, HOLD and DEFECT
_GARBLED = (S7Error, struct.error, IndexError, ValueError)  # how the library fails on a reply that makes no sense
_TEXTS = {
    FaultKind.CANNOT_CONNECT: "cannot connect to {where}",
    FaultKind.CPU_NOT_FOUND: "{where} accepts no connection to rack {rack}, slot {slot}",
    FaultKind.CONNECTION_CLOSED: "{where} closed the connection",
    FaultKind.NO_REPLY: "{where} gave no valid reply in time",
    FaultKind.PUT_GET_NOT_PERMITTED: "the CPU at {where} does not permit PUT/GET access",
    FaultKind.CPU_NOT_RUNNING: "the CPU at {where} is not in RUN, so its values stand still",
}


class Link:
    """Its methods raise `Silent` if the CPU cannot be read at all. The connection is then closed."""

    def __init__(self, settings: Settings) -> None:
        self.max_bytes = SMALLEST_PDU - REPLY_OVERHEAD  # of data in one reply
        self._settings = settings
        self._protocol = S7Protocol()
        self._connection: ISOTCPConnection | None = None
        self._has_told_mode = False
        self._ask_mode_at = -math.inf  # in seconds of `time.monotonic`

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def open(self) -> None:
        """Connect, and agree on the size of a message."""
        settings = self._settings
        tsap = _PROGRAMMING_DEVICE + settings.cpu_position
        connection = ISOTCPConnection(settings.host, settings.port, remote_tsap=tsap)
        try:
            connection.connect(settings.timeout / SECOND)
        except S7TimeoutError:
            raise self._failed(FaultKind.NO_REPLY) from None
        except S7ConnectionError as error:
            # The library wraps the socket's own error. A station that has no such CPU accepts, and then hangs up.
            unreachable = isinstance(error.__context__, OSError) and not isinstance(
                error.__context__, ConnectionResetError
            )
            raise self._failed(FaultKind.CANNOT_CONNECT if unreachable else FaultKind.CPU_NOT_FOUND) from None
        self._connection = connection
        with self._closing_on_error(if_hung_up=FaultKind.CPU_NOT_FOUND):
            reply = self._parse(self._send(self._protocol.build_setup_communication_request(pdu_length=WANTED_PDU)))
        pdu_length = (reply["parameters"] or {}).get("pdu_length", 0)
        if pdu_length <= REPLY_OVERHEAD:
            raise self._failed(FaultKind.NO_REPLY)
        self.max_bytes = min(pdu_length, WANTED_PDU) - REPLY_OVERHEAD

    def fetch(self, request: ReadRequest[Tag]) -> bytes:
        """Return exactly the request's bytes, or raise `Refused` if the CPU will not give these."""
        place = request.tags[0].place
        message = self._protocol.build_read_request(
            _AREAS[place.area], place.block, request.address, S7WordLen.BYTE, request.count
        )
        with self._closing_on_error():
            answer = self._send(message)
            code = self._refusal_code(answer)
            if code is None:
                return bytes(self._protocol.extract_read_data(self._parse(answer), S7WordLen.BYTE, request.count))
        kind = FaultKind.ADDRESS_NOT_IN_CPU if code in _BAD_ADDRESS_CODES else FaultKind.REQUEST_DECLINED
        text = f"the CPU answered {get_return_code_description(code).lower()!r} for {request}"
        raise Refused(Fault(kind, text, of_link=False), smaller_may_work=True)

    def check_running(self) -> None:
        """A CPU in STOP still answers, with its last values. One that will not tell its mode is taken to run."""
        if not self._has_told_mode:
            if time.monotonic() < self._ask_mode_at:
                return
            # This is set before asking, so that a device which hangs up on the question is read all the same.
            self._ask_mode_at = time.monotonic() + ASK_MODE_AGAIN_AFTER
        with self._closing_on_error():
            answer = self._send(self._protocol.build_read_szl_request(_MODE_LIST, 0))
            try:
                status = self._protocol.parse_read_szl_response(self._parse(answer))["data"]
            except S7ProtocolError:
                status = b""
        if len(status) <= _MODE_BYTE:
            return
        self._has_told_mode = True
        if status[_MODE_BYTE] & 0x0F in _HALTED_MODES:
            raise self._failed(FaultKind.CPU_NOT_RUNNING)

    def close(self) -> None:
        if self._connection:
            self._connection.disconnect()
        self._connection = None

    def _refusal_code(self, answer: bytes) -> int | None:
        """Return the code with which this reply refuses the last read, if it does.

        The library cannot be asked. A refusal may state a length, and the library then fails on the missing data.
        """
        if len(answer) < _READ_REPLY.size:
            return None
        kind, sequence, error, code = _READ_REPLY.unpack_from(answer)
        is_our_reply = (kind, sequence, error) == (_REPLY_WITH_DATA, self._protocol.sequence, 0)
        return code if is_our_reply and code != _SUCCESS else None

    def _send(self, message: bytes) -> bytes:
        assert self._connection
        self._connection.send_data(message)
        return self._connection.receive_data()

    def _parse(self, answer: bytes) -> dict[str, Any]:
        """Take a reply apart, and check that it belongs to the last request."""
        reply = self._protocol.parse_response(answer)
        if reply["sequence"] != self._protocol.sequence:
            raise self._failed(FaultKind.NO_REPLY)
        return reply

    @contextmanager
    def _closing_on_error(self, if_hung_up: FaultKind = FaultKind.CONNECTION_CLOSED) -> Iterator[None]:
        """Turn the library's errors into `Silent`."""
        try:
            yield
        except S7ConnectionError:
            raise self._failed(if_hung_up) from None
        except _GARBLED as error:
            not_allowed = isinstance(error, S7Error) and error.error_code == _SERVICE_NOT_ALLOWED
            raise self._failed(FaultKind.PUT_GET_NOT_PERMITTED if not_allowed else FaultKind.NO_REPLY) from None

    def _failed(self, kind: FaultKind) -> Silent:
        """Close the connection, so that a late reply is never taken for the next one. Return the error to raise."""
        self.close()
        settings = self._settings
        text = _TEXTS[kind].format(where=f"{settings.host}:{settings.port}", rack=settings.rack, slot=settings.slot)
        return Silent(Fault(kind, text, of_link=True))
