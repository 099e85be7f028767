"""A client's session. It can write nothing, and its subscriptions are bounded and belong to it alone."""

from collections.abc import Sequence
from typing import Any

from asyncua import ua
from asyncua.common.utils import ServiceError
from asyncua.server.internal_session import InternalSession
from asyncua.server.subscription_service import SubscriptionService

from softsense.settings.limits import IDLE_SECONDS
from softsense.times import SECOND

MAX_SUBSCRIPTIONS = 20  # of one session; a DCS makes one for each of its scan rates
MAX_MONITORED_ITEMS = 5_000  # of one session; every node of forty sensors that have thirty leads each
MAX_QUEUED_VALUES = 10  # of one item, between two publications
MAX_UNACKNOWLEDGED = 10  # publications of one subscription
MIN_INTERVAL = 50  # ms between publications; a shorter time would take the processor from the scan
# A subscriber speaks only when it is answered, so it must be answered well before it counts as idle.
MAX_QUIET = IDLE_SECONDS * SECOND / 4


class ReadOnlySession(InternalSession):  # type: ignore[misc]
    def __init__(self, server: Any, name: str) -> None:
        """`server` is asyncua's `InternalServer`."""
        super().__init__(server, server.aspace, _Subscriptions(server.aspace, iserver=server), name, external=True)

    async def write(self, params: Any) -> list[Any]:
        return [ua.StatusCode(ua.StatusCodes.BadNotWritable) for _ in params.NodesToWrite]

    async def close_session(self, delete_subs: bool = True) -> None:
        """No other session could take the subscriptions over, so they always go."""
        await super().close_session(delete_subs=True)


class _Subscriptions(SubscriptionService):  # type: ignore[misc]
    async def create_subscription(self, params: Any, *others: Any, **named: Any) -> Any:
        return await super().create_subscription(_with_bounded_timing(params), *others, **named)

    def modify_subscription(self, params: Any) -> Any:
        return super().modify_subscription(_with_bounded_timing(params))

    async def create_monitored_items(self, params: Any, *others: Any) -> Any:
        count = sum(len(entry.monitored_item_srv._monitored_items) for entry in self.subscriptions.values())
        if count + len(params.ItemsToCreate) > MAX_MONITORED_ITEMS:
            raise ServiceError(ua.StatusCodes.BadTooManyMonitoredItems)
        _revise(params.ItemsToCreate)
        return await super().create_monitored_items(params, *others)

    def modify_monitored_items(self, params: Any) -> Any:
        _revise(params.ItemsToModify)
        return super().modify_monitored_items(params)


def _with_bounded_timing(params: Any) -> Any:
    interval = min(max(MIN_INTERVAL, params.RequestedPublishingInterval), MAX_QUIET)
    params.RequestedPublishingInterval = interval
    params.RequestedMaxKeepAliveCount = min(max(params.RequestedMaxKeepAliveCount, 1), int(MAX_QUIET // interval))
    return params


def _revise(items: Sequence[Any]) -> None:
    """Bound each queue, and drop any deadband. With one, asyncua reports no change of status, not even to Bad."""
    for item in items:
        wanted = item.RequestedParameters
        wanted.QueueSize = min(max(wanted.QueueSize, 1), MAX_QUEUED_VALUES)
        if hasattr(wanted.Filter, "DeadbandType"):  # asyncua decodes it as another class than `ua` exports.
            wanted.Filter.DeadbandType = ua.DeadbandType.None_
