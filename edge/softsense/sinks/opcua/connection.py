"""One client's connection, which may only look, and only with the configured security.

Left to itself, asyncua gives a session on a plain channel even if it offers no plain endpoint, and never checks the
certificate of a channel. It lets anyone register servers, and take over a session by a token that is a mere count.
"""

import asyncio
from typing import Any

from asyncua import ua
from asyncua.crypto import uacrypto
from asyncua.server.binary_server_asyncio import OPCUAProtocol
from asyncua.server.uaprocessor import UaProcessor
from asyncua.ua.ua_binary import nodeid_from_binary, struct_from_binary

from softsense.settings.limits import MAX_MESSAGE_BYTES
from softsense.sinks.opcua.trust import TrustedClients


def _requests(*services: str) -> frozenset[Any]:
    return frozenset(ua.NodeId(getattr(ua.ObjectIds, f"{name}Request_Encoding_DefaultBinary")) for name in services)


_DISCOVERY = _requests("FindServers", "GetEndpoints", "CloseSecureChannel")
_NEW_SESSION = _requests("CreateSession")
_IN_SESSION = _requests(
    *("ActivateSession", "CloseSession"),
    *("Browse", "BrowseNext", "TranslateBrowsePathsToNodeIds", "RegisterNodes", "UnregisterNodes", "Read"),
    *("CreateSubscription", "ModifySubscription", "DeleteSubscriptions", "TransferSubscriptions"),
    *("SetPublishingMode", "Publish", "Republish"),
    *("CreateMonitoredItems", "ModifyMonitoredItems", "DeleteMonitoredItems", "SetMonitoringMode"),
    "Write",  # The session refuses each item, which is the answer that clients expect.
)


class _Gate(UaProcessor):  # type: ignore[misc]
    """Passes on only the listed requests. A connection has one session at most, which ends with it."""

    trusted_clients: TrustedClients | None  # None for a server without security

    async def process(self, header: Any, body: Any) -> bool:
        """Give False to hang up. After a message that it cannot read, asyncua would leave the client waiting."""
        try:
            return bool(await super().process(header, body))
        except Exception:
            return False

    async def process_message(self, sequence_header: Any, body: Any) -> Any:
        request = body.copy()
        service = nodeid_from_binary(request)
        refusal = self._refusal(service)
        if refusal:
            fault = ua.ServiceFault()
            fault.ResponseHeader.ServiceResult = ua.StatusCode(refusal)
            self.send_response(struct_from_binary(ua.RequestHeader, request).RequestHandle, sequence_header, fault)
            return True
        if service in _NEW_SESSION and self.session:
            await self.close()
        return await super().process_message(sequence_header, body)

    def _refusal(self, service: Any) -> Any:
        """Give the status code with which to refuse a request, or None."""
        if service in _DISCOVERY:
            return None
        if service in _NEW_SESSION:
            return self._refusal_of_channel()
        if service not in _IN_SESSION:
            return ua.StatusCodes.BadServiceUnsupported
        return None if self.session else ua.StatusCodes.BadSessionIdInvalid

    def _refusal_of_channel(self) -> Any:
        if not self._connection.is_open():
            return ua.StatusCodes.BadSecureChannelIdInvalid
        if self.trusted_clients is None:
            return None
        policy = self._connection.security_policy
        if policy.Mode == ua.MessageSecurityMode.None_:
            return ua.StatusCodes.BadSecurityPolicyRejected
        certificate = uacrypto.x509_from_der(policy.peer_certificate)
        if self.trusted_clients.trusts(certificate):
            return None
        self.trusted_clients.note_rejected(certificate)
        return ua.StatusCodes.BadSecurityChecksFailed


class Connection(OPCUAProtocol):  # type: ignore[misc]
    """The protocol for one client of an asyncua `Server`. The gateway's listener counts the clients."""

    def __init__(self, server: Any, closing_tasks: list[Any], trusted_clients: TrustedClients | None) -> None:
        super().__init__(server.iserver, server.policies, [], closing_tasks, server.limits)
        self._trusted_clients = trusted_clients

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.closing_tasks[:] = [task for task in self.closing_tasks if not task.done()]
        super().connection_made(transport)
        self.processor = _Gate(self.iserver, transport, self.limits)
        self.processor.trusted_clients = self._trusted_clients
        self.processor.set_policies(self.policies)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if len(self._buffer) > MAX_MESSAGE_BYTES:  # asyncua would collect a chunk of whatever size its header claims.
            self.transport.abort()
