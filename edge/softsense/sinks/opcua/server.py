"""Sets up asyncua's server for anonymous, read-only sessions within the gateway's limits."""

import logging
import socket
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from asyncua import Server, ua
from asyncua.server.internal_server import InternalServer

from softsense import __version__
from softsense.settings.limits import IDLE_SECONDS, MAX_MESSAGE_BYTES
from softsense.sinks.opcua.session import MAX_SUBSCRIPTIONS, MAX_UNACKNOWLEDGED, ReadOnlySession
from softsense.sinks.opcua.settings import Settings
from softsense.sinks.opcua.trust import Identity
from softsense.times import SECOND

logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # It logs every request, and a traceback for each bad one.

PRODUCT = "softsense"
MAX_NODES_PER_REQUEST = 1_000  # Clients are told this, so that their requests stay within the listener's limit.


class _Services(InternalServer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.allow_remote_admin = False  # By default, whoever gives the name "admin" may change every node.
        self.supported_tokens = (ua.AnonymousIdentityToken,)
        self.max_session_timeout_ms = IDLE_SECONDS * SECOND
        self.max_subscriptions = MAX_SUBSCRIPTIONS
        self.max_unacked_messages_per_subscription = MAX_UNACKNOWLEDGED

    def create_session(self, name: str, external: bool = True) -> Any:
        return ReadOnlySession(self, name)


class ReadOnlyServer(Server):  # type: ignore[misc]
    """It opens no port itself. After `prepare`, each client needs a `Connection`."""

    def __init__(self) -> None:
        super().__init__(_Services())
        self.application_type = ua.ApplicationType.Server
        self.product_uri = f"urn:{PRODUCT}"
        self.limits.max_message_size = MAX_MESSAGE_BYTES

    @property
    def policies(self) -> Any:
        return self._policies

    async def prepare(self, settings: Settings, identity: Identity | None, gateway: str) -> None:
        await self.init()
        self.set_server_name(f"{PRODUCT} {gateway}")
        await self.set_build_info(self.product_uri, PRODUCT, PRODUCT, __version__, "", datetime.now(UTC))
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.set_endpoint(f"opc.tcp://{host}:{settings.port}")
        if identity:
            await self.set_application_uri(identity.uri)
            await self.load_certificate(identity.certificate, "der")
            await self.load_private_key(identity.key, format="der")
            self.set_security_policy([ua.SecurityPolicyType[f"{settings.security}_{settings.mode}"]])
        else:
            await self.set_application_uri(f"urn:{quote(socket.gethostname())}:{PRODUCT}:{quote(gateway)}")
            self.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        for limit in await self.get_node(ua.ObjectIds.Server_ServerCapabilities_OperationLimits).get_properties():
            await limit.write_value(MAX_NODES_PER_REQUEST, ua.VariantType.UInt32)
        await self._setup_server_nodes()
        await self.iserver.start()
