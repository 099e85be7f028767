"""One OPC UA session, which is secured, keeps to a deadline, and is closed properly."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from asyncua import Client, ua

from softsense.backoff import backoff
from softsense.sources.faults import Fault, FaultKind, ReadFailed
from softsense.sources.opcua.endpoints import Endpoint, discover
from softsense.sources.opcua.faults import fault_of_error, link_failure
from softsense.sources.opcua.limits import OperationLimit
from softsense.sources.opcua.security import check_files, secure
from softsense.sources.opcua.settings import Settings, with_port
from softsense.times import SECOND

# asyncua logs every failed try. The gateway reports each problem once, with the tags that it affects.
logging.getLogger("asyncua").setLevel(logging.CRITICAL)
logging.getLogger("asyncuagds").setLevel(logging.CRITICAL)

T = TypeVar("T")

SESSION_TIMEOUT = 60 * SECOND  # how long a server keeps a session that a broken link left behind
CONNECT_TIMEOUTS = 3  # connecting takes several round trips, and on a small board, slow cryptography
DISCONNECT_TIMEOUTS = 0.5  # the link is often dead by then, and the next try should not be held up for long
CANCEL_TIME = 1.0  # seconds for the library's tasks to end once they are cancelled
WATCHDOG_INTERVAL = 1e6  # seconds; each scan shows whether the link is alive, so the library's watchdog can sleep


def read_item(node: Any, attribute: Any = ua.AttributeIds.Value) -> Any:
    return ua.ReadValueId(node, attribute)


_MAX_NODES_PER_READ = read_item(ua.NodeId(ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead))
_SERVER_ITEMS = [
    read_item(ua.NodeId(ua.ObjectIds.Server_NamespaceArray)),
    read_item(ua.NodeId(ua.ObjectIds.Server_ServerStatus_State)),
]


class Unreachable(ReadFailed):
    """There is no session, or it broke during the request."""


class Session:
    """Gives a blocking interface to asyncua's client. Its event loop runs only while a request is under way.

    `client` and the coroutines are for the job that is given to `ask`.
    """

    def __init__(self, settings: Settings) -> None:
        check_files(settings)  # now, so that a mistake in them is reported as the config's and not as the link's
        self.client: Any = None
        self.namespaces: Sequence[str] = ()  # the server's URIs by index, as they last were
        self._settings = settings
        self._timeout = settings.timeout / SECOND
        self._loop = asyncio.new_event_loop()
        self._read_limit = OperationLimit(settings.max_nodes)
        self._abandoned: Any = None  # the client of a session that the server may still hold
        self._failures = 0  # in a row
        self._retry_at = 0.0
        self._fault: Fault | None = None

    def ask(self, job: Callable[[], Awaitable[T]]) -> T:
        """Run a job, connecting first if need be. Raise `Unreachable` if that fails.

        The client gives each request of the job `timeout` to be answered.
        """
        if self._fault and time.monotonic() < self._retry_at:
            raise Unreachable(self._fault)
        was_connected = self.client is not None
        try:
            if not was_connected:
                self._connect()
            answer = self._loop.run_until_complete(job())
        except (Exception, asyncio.CancelledError) as error:
            self.close()
            if was_connected and not isinstance(error, TimeoutError):  # the server may just have ended an idle session
                return self.ask(job)
            self._fault = fault_of_error(error, self._settings.url)
            self._retry_at = time.monotonic() + backoff(self._failures)
            self._failures += 1
            raise Unreachable(self._fault) from None
        self._failures = 0
        return answer

    async def read(self, items: Sequence[Any]) -> list[Any]:
        """Return a `DataValue` for each `ReadValueId`."""
        return await self._read_limit.send(items, self._read_batch)

    async def read_and_check(self, items: Sequence[Any] = ()) -> list[Any]:
        """Read the items, and in the same breath renew `namespaces` and make sure that the server is running.

        A PLC that is given a new program may change its namespaces without ending the session.
        """
        *answers, namespaces, state = await self.read([*items, *_SERVER_ITEMS])
        if state.StatusCode.is_good() and isinstance(state.Value.Value, int) and state.Value.Value:
            state_name = ua.ServerState(state.Value.Value).name
            raise link_failure(FaultKind.SERVER_UNREACHABLE, f"the server's state is {state_name}, and not Running")
        if not (namespaces.StatusCode.is_good() and isinstance(namespaces.Value.Value, list)):
            text = f"the server does not list its namespaces ({namespaces.StatusCode.name}); let this user read them"
            raise link_failure(FaultKind.ACCESS_DENIED, text)
        self.namespaces = tuple(uri or "" for uri in namespaces.Value.Value)
        return answers

    def close(self) -> None:
        """End the session, politely if the server still listens. The next `ask` starts a new one."""
        client = self.client
        self.client = None
        if client is not None:
            self._disconnect(client)

    async def _read_batch(self, items: list[Any]) -> list[Any]:
        """Ask for fresh values, and for no timestamps, which take longer to decode than the values."""
        parameters = ua.ReadParameters(MaxAge=0, TimestampsToReturn=ua.TimestampsToReturn.Neither, NodesToRead=items)
        answers: list[Any] = await self.client.uaclient.read(parameters)
        return answers

    def _connect(self) -> None:
        deadline = CONNECT_TIMEOUTS * self._timeout
        endpoints = self._run(self._discover(), deadline)
        abandoned = self._abandoned
        self._abandoned = None
        if abandoned is not None:
            with suppress(Exception, asyncio.CancelledError):  # The server has usually forgotten it.
                self._run(self._take_back(abandoned), deadline)
            self._disconnect(abandoned)
        self._run(self._open(endpoints), deadline)
        self._abandoned = self.client  # Whatever ends this session, the server may not hear our goodbye.
        self._loop.run_until_complete(self._ask_about_server())

    async def _discover(self) -> list[Endpoint] | None:
        """Return None if the server refuses to list its endpoints, and we need no certificate from them."""
        try:
            return await discover(self._settings.url, self._timeout)
        except ConnectionRefusedError:
            raise
        except (ua.UaError, ConnectionError):
            if self._settings.server_cert_file or not self._settings.is_secured:
                return None
            raise

    async def _take_back(self, client: Any) -> None:
        """Move a session to a new channel so that it can be closed (OPC 10000-4, 5.7.3). A server has only a few."""
        await client.connect_sessionless()
        await client.activate_session(self._settings.username, self._settings.password(), client.user_certificate)

    async def _open(self, endpoints: Sequence[Endpoint] | None) -> None:
        client = Client(with_port(self._settings.url), self._timeout, watchdog_intervall=WATCHDOG_INTERVAL)
        self.client = client  # already now, so that `close` cleans up after a failure below
        client.name = "softsense"
        client.description = "softsense"
        client.session_timeout = SESSION_TIMEOUT
        await secure(client, self._settings, endpoints)
        await client.connect()

    async def _ask_about_server(self) -> None:
        (stated,) = await self.read([_MAX_NODES_PER_READ])
        self._read_limit.lower_to(stated.Value.Value)
        await self.read_and_check()

    def _disconnect(self, client: Any) -> None:
        with suppress(Exception, asyncio.CancelledError):
            self._run(client.disconnect(), DISCONNECT_TIMEOUTS * self._timeout)
        with suppress(Exception):
            client.disconnect_socket()
        tasks = asyncio.all_tasks(self._loop)
        for task in tasks:
            task.cancel()
        # Even with no task left, the loop must turn once more to close the socket.
        self._loop.run_until_complete(asyncio.wait(tasks, timeout=CANCEL_TIME) if tasks else asyncio.sleep(0))

    def _run(self, job: Awaitable[T], timeout: float) -> T:
        return self._loop.run_until_complete(asyncio.wait_for(job, timeout))
