"""One OPC UA session: secured, under a deadline, and closed properly. Its event loop runs only while it is asked."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from asyncua.crypto.truststore import TrustStore
from cryptography import x509
from msgspec import Meta

from softsense.backoff import backoff
from softsense.errors import InputError
from softsense.settings.credentials import Login
from softsense.settings.toml import Location
from softsense.times import SECOND, Interval

logging.getLogger("asyncua").setLevel(logging.CRITICAL)
logging.getLogger("asyncuagds").setLevel(logging.CRITICAL)

T = TypeVar("T")

SESSION_TIMEOUT = 60 * SECOND  # how long a server keeps a session that a broken link left behind
CONNECT_TIMEOUTS = 3  # connecting takes several round trips, and on a small board, slow cryptography


class Settings(Login, frozen=True, kw_only=True):
    protocol: str
    url: Annotated[
        str, Meta(pattern=r"^opc\.tcp://[^@\s]+$", description="a URL like opc.tcp://host:4840, with no login in it")
    ]
    security: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss", "none"] = "Basic256Sha256"
    cert_file: Annotated[Location, Meta(description="Ours, from `softsense certificate`.")] = Location()
    key_file: Location = Location()
    server_cert_file: Annotated[Location, Meta(description="The one server certificate to accept.")] = Location()
    trusted_dir: Annotated[Location, Meta(description="Or a folder of authorities' certificates.")] = Location()
    user_cert_file: Annotated[Location, Meta(description="To log in by certificate.")] = Location()
    user_key_file: Location = Location()
    timeout: Interval = Interval(2 * SECOND)
    max_nodes: Annotated[int, Meta(ge=1, description="In one request.")] = 500

    def __post_init__(self) -> None:
        encrypted = self.security != "none"
        if encrypted and not (self.cert_file and self.key_file and (self.server_cert_file or self.trusted_dir)):
            raise InputError(
                "encryption needs cert_file and key_file (`softsense certificate` makes them) and server_cert_file or "
                'trusted_dir; or else set security = "none"'
            )
        if bool(self.user_cert_file) != bool(self.user_key_file):
            raise InputError("user_cert_file and user_key_file go together")
        self.check_login(encrypted, "choose a security policy")


class Unreachable(Exception):
    pass


class Session:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._loop = settings, asyncio.new_event_loop()
        self._client: Any = None
        self._failures, self._rest_until, self._problem = 0, 0.0, ""
        settings.password()
        try:  # a mistake in the files is one of the config, not of the link
            self._loop.run_until_complete(self._check_files())
        except (OSError, ValueError, TypeError, x509.ExtensionNotFound) as error:
            self._loop.close()
            raise InputError(f"a certificate or key cannot be used: {error}") from None

    def ask(self, request: Callable[[Any], Awaitable[T]]) -> T:
        """Run a request on the client, connecting first if need be."""
        if time.monotonic() < self._rest_until:
            raise Unreachable(self._problem)
        timeout, reused = self._settings.timeout / SECOND, self._client is not None
        try:
            if not reused:
                self._loop.run_until_complete(asyncio.wait_for(self._connect(), CONNECT_TIMEOUTS * timeout))
            answer = self._loop.run_until_complete(asyncio.wait_for(request(self._client), timeout))
        except (Exception, asyncio.CancelledError) as error:
            self._disconnect()
            if reused and not isinstance(error, TimeoutError):  # the server may just have ended an idle session
                return self.ask(request)
            self._problem = f"{self._settings.url}: {str(error) or 'no answer in time'}"
            self._rest_until, self._failures = time.monotonic() + backoff(self._failures), self._failures + 1
            raise Unreachable(self._problem) from None
        self._failures = 0
        return answer

    def close(self) -> None:
        self._disconnect()

    async def _check_files(self) -> None:
        own = self._settings
        for path in filter(None, (own.cert_file, own.server_cert_file, own.user_cert_file)):
            await uacrypto.load_certificate(path)
        for path in filter(None, (own.key_file, own.user_key_file)):
            await uacrypto.load_private_key(path)
        if own.cert_file:
            await _application_uri(own.cert_file)

    async def _connect(self) -> None:
        own = self._settings
        # Each scan shows whether the link is alive, so the library's own watchdog is put to sleep.
        client = self._client = Client(own.url, own.timeout / SECOND, watchdog_intervall=1e6)
        client.name = client.description = "softsense"
        client.session_timeout = SESSION_TIMEOUT
        if own.security != "none":
            client.application_uri = await _application_uri(own.cert_file)
            policy = getattr(security_policies, f"SecurityPolicy{own.security}")
            await client.set_security(
                policy, str(own.cert_file), str(own.key_file), None, str(own.server_cert_file) or None
            )
            # Left to itself, asyncua trusts whichever certificate the server offers.
            if not own.server_cert_file:
                store = TrustStore([Path(own.trusted_dir)], [])
                await store.load()
                if not store.is_trusted(x509.load_der_x509_certificate(client.security_policy.peer_certificate)):
                    raise ua.UaError(f"the server's certificate is not vouched for by any in {own.trusted_dir}")
        if own.user_cert_file:
            await client.load_client_certificate(own.user_cert_file)
            await client.load_private_key(own.user_key_file)
        elif own.username:
            client.set_user(own.username)
            client.set_password(own.password() or "")
        await client.connect()

    def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client is None:
            return
        with suppress(Exception, asyncio.CancelledError):
            self._loop.run_until_complete(asyncio.wait_for(client.disconnect(), self._settings.timeout / SECOND / 2))
        with suppress(Exception):
            client.disconnect_socket()
        for task in (left := asyncio.all_tasks(self._loop)):
            task.cancel()
        self._loop.run_until_complete(asyncio.wait(left, timeout=1) if left else asyncio.sleep(0))


async def _application_uri(cert_file: str) -> str:
    """A server insists that a client calls itself what its certificate does."""
    names = (await uacrypto.load_certificate(cert_file)).extensions.get_extension_for_class(x509.SubjectAlternativeName)
    for uri in names.value.get_values_for_type(x509.UniformResourceIdentifier):
        return str(uri)
    raise ValueError(f"{cert_file} names no application URI")
