"""Cuts the bytes from a broker into packets of a bounded size, before paho sees them.

paho reads a packet of any size into memory, and MQTT 3.1.1 has no way to ask a broker for small packets only.
"""

import time

from softsense.settings.limits import MAX_MESSAGE_BYTES

MAX_TOPIC_BYTES = 65_535
# A message that is cut to this size is still over `MAX_MESSAGE_BYTES`, so whoever receives it refuses it.
MAX_PACKET_BYTES = MAX_MESSAGE_BYTES + 2 * MAX_TOPIC_BYTES
MAX_LENGTH_BYTES = 4  # A packet's length has seven bits in each byte. The eighth says that another byte follows.

PUBACK = 0x40
PUBREC = 0x50
PINGRESP = b"\xd0\x00"


class IncomingPackets:
    """Bytes go in by `feed`, and whole packets come out by `take`. The end of an oversized packet is thrown away."""

    def __init__(self) -> None:
        self._unframed = bytearray()
        self._bytes_to_discard = 0
        self.ready = bytearray()
        self.discarded_at = 0.0  # seconds of `time.monotonic`

    def feed(self, chunk: bytes) -> None:
        self._unframed += chunk
        while self._unframed:
            if self._bytes_to_discard:
                self._discard()
            elif not self._frame_packet():
                return

    def take(self, count: int) -> bytes:
        """Act as the `recv` of a socket that does not block."""
        if not self.ready:
            raise BlockingIOError
        taken = bytes(self.ready[:count])
        del self.ready[:count]
        return taken

    def _discard(self) -> None:
        count = min(self._bytes_to_discard, len(self._unframed))
        del self._unframed[:count]
        self._bytes_to_discard -= count
        self.discarded_at = time.monotonic()
        self.ready += PINGRESP  # The real one may wait behind this packet, and paho must not take the link for dead.

    def _frame_packet(self) -> bool:
        """Move the first packet to `ready`. Give False if too little of it has come."""
        header = _read_header(self._unframed)
        if header is None:
            return False
        start, length = header
        kept = min(length, MAX_PACKET_BYTES)
        if len(self._unframed) < start + kept:
            return False
        # Only `Connection.ask_leave` sends at QoS 2. paho must take the first answer as the last, and send no PUBREL.
        self.ready.append(PUBACK if self._unframed[0] == PUBREC else self._unframed[0])
        self.ready += _encode_length(kept)
        self.ready += self._unframed[start : start + kept]
        del self._unframed[: start + kept]
        self._bytes_to_discard = length - kept
        return True


def _read_header(content: bytearray) -> tuple[int, int] | None:
    """Give where the first packet's body starts and its length, or None if the header is not complete."""
    length = 0
    for place, byte in enumerate(content[1 : 1 + MAX_LENGTH_BYTES]):
        length |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return place + 2, length
    if len(content) > MAX_LENGTH_BYTES:
        raise ConnectionError("the answer is not MQTT")
    return None


def _encode_length(length: int) -> bytearray:
    encoded = bytearray()
    while length >= 0x80:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    encoded.append(length)
    return encoded
