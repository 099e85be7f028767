"""Learns how large a packet the broker takes, where it does not say: it just hangs up, or drops the message."""

import math


class SizeLimit:
    """A failure halves the limit, unless the broker has taken a packet of that size before. Sizes are in bytes."""

    def __init__(self) -> None:
        self.max_bytes = math.inf
        self._largest_taken = 0
        self._largest_sent = 0  # on this connection

    def on_sent(self, size: int) -> None:
        self._largest_sent = max(self._largest_sent, size)

    def on_settled(self, size: int, *, taken: bool) -> None:
        if taken:
            self._largest_taken = max(self._largest_taken, size)
        else:
            self._suspect(size)

    def on_disconnect(self) -> None:
        self._suspect(self._largest_sent)
        self._largest_sent = 0

    def _suspect(self, size: int) -> None:
        if size > self._largest_taken > 0:
            self.max_bytes = min(self.max_bytes, max(size // 2, self._largest_taken))
