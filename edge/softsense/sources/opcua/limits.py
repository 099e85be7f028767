"""Keeps each request within the number of nodes that a server takes (OPC 10000-5, 6.3.11)."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from asyncua import ua

_CODES = ua.StatusCodes
_TOO_LARGE = {
    _CODES.BadTooManyOperations,
    _CODES.BadRequestTooLarge,
    _CODES.BadResponseTooLarge,
    _CODES.BadEncodingLimitsExceeded,
    _CODES.BadTcpMessageTooLarge,
}


class OperationLimit:
    """The most nodes in one request of one service. It falls to what the server states, or is found to refuse."""

    def __init__(self, max_nodes: int) -> None:
        self._max_nodes = max_nodes

    def lower_to(self, stated: object) -> None:
        """Take the server's own figure. One that has no limit, or does not say, gives 0 or nothing."""
        if isinstance(stated, int) and stated > 0:
            self._max_nodes = min(self._max_nodes, stated)

    async def send(self, items: Sequence[Any], request: Callable[[list[Any]], Awaitable[list[Any]]]) -> list[Any]:
        """Send the items in as many requests as it takes, one after another, and return a result for each item."""
        all_results: list[Any] = []
        while len(all_results) < len(items):
            batch = list(items[len(all_results) : len(all_results) + self._max_nodes])
            try:
                results = await request(batch) or []
            except ua.UaStatusCodeError as error:
                if error.code not in _TOO_LARGE or len(batch) == 1:
                    raise
                self._max_nodes = len(batch) // 2
                continue
            if len(results) != len(batch):
                raise ua.UaError("the server answered for other nodes than were asked for")
            # Some servers accept the request, and refuse the nodes that are beyond their limit.
            if len(batch) > 1 and results[-1].StatusCode.value == _CODES.BadTooManyOperations:
                self._max_nodes = len(batch) // 2
                continue
            all_results += results
        return all_results
