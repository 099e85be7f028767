"""One OPC UA session, which is secured, keeps to a deadline, and is closed properly."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from asyncua import Client
from asyncua.crypto import security_policies, uacrypto
from asyncua.crypto.truststore import TrustStore
from cryptography import x509

from softsense.backoff import backoff
from softsense.errors import InputError
from softsense.sources.faults import Fault, ReadFailed
from softsense.sources.opcua.faults import UntrustedServer, kind_of_error
from softsense.sources.opcua.settings import Settings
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


class Unreachable(ReadFailed):
    """There is no session, or it broke during the request."""


class Session:
    """Gives a blocking interface to asyncua's client. Its event loop runs only while a request is under way."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._timeout = settings.timeout / SECOND
        self._loop = asyncio.new_event_loop()
        self._client: Any = None
        self._failures = 0  # in a row
        self._retry_at = 0.0
        self._fault: Fault | None = None
        # Read the files once now, so that a mistake in them is reported as the config's and not as the link's.
        settings.password()
        try:
            self._loop.run_until_complete(_check_files(settings))
        except (OSError, ValueError, TypeError, x509.ExtensionNotFound) as error:
            self._loop.close()
            raise InputError(f"a certificate or key cannot be used: {error}") from None

    def ask(self, request: Callable[[Any], Awaitable[T]]) -> T:
        """Run a request on the client, connecting first if need be. Raise `Unreachable` if that fails."""
        if self._fault and time.monotonic() < self._retry_at:
            raise Unreachable(self._fault)
        was_connected = self._client is not None
        try:
            if not was_connected:
                self._run(self._connect(), CONNECT_TIMEOUTS * self._timeout)
            answer = self._run(request(self._client), self._timeout)
        except (Exception, asyncio.CancelledError) as error:
            self.close()
            if was_connected and not isinstance(error, TimeoutError):  # the server may just have ended an idle session
                return self.ask(request)
            text = f"{self._settings.url}: {str(error) or 'no answer in time'}"
            self._fault = Fault(kind_of_error(error), text, of_link=True)
            self._retry_at = time.monotonic() + backoff(self._failures)
            self._failures += 1
            raise Unreachable(self._fault) from None
        self._failures = 0
        return answer

    def close(self) -> None:
        """End the session, politely if the server still listens. The next `ask` starts a new one."""
        client = self._client
        if client is None:
            return
        self._client = None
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

    async def _connect(self) -> None:
        settings = self._settings
        client = Client(settings.url, self._timeout, watchdog_intervall=WATCHDOG_INTERVAL)
        self._client = client  # already now, so that `close` cleans up after a failure below
        client.name = "softsense"
        client.description = "softsense"
        client.session_timeout = SESSION_TIMEOUT
        if settings.encrypted:
            await _secure(client, settings)
        if settings.user_cert_file:
            await client.load_client_certificate(settings.user_cert_file)
            await client.load_private_key(settings.user_key_file)
        elif settings.username:
            client.set_user(settings.username)
            client.set_password(settings.password() or "")
        await client.connect()


async def _check_files(settings: Settings) -> None:
    for path in filter(None, settings.certificate_files):
        await uacrypto.load_certificate(path)
    for path in filter(None, (settings.key_file, settings.user_key_file)):
        await uacrypto.load_private_key(path)
    if settings.cert_file:
        await _application_uri(settings.cert_file)


async def _secure(client: Any, settings: Settings) -> None:
    """Set up encryption, and make sure that the server is one that the config trusts."""
    client.application_uri = await _application_uri(settings.cert_file)
    policy = getattr(security_policies, f"SecurityPolicy{settings.security}")
    await client.set_security(
        policy,
        certificate=str(settings.cert_file),
        private_key=str(settings.key_file),
        server_certificate=str(settings.server_cert_file) or None,
    )
    # Left to itself, asyncua trusts whichever certificate the server offers.
    if not settings.server_cert_file:
        await _check_trust(client.security_policy.peer_certificate, settings.trusted_dir)


async def _check_trust(server_certificate: bytes, trusted_dir: str) -> None:
    store = TrustStore([Path(trusted_dir)], [])
    try:
        await store.load()
        trusted = store.is_trusted(x509.load_der_x509_certificate(server_certificate))
    except ValueError as error:  # one of the certificates cannot be used
        raise UntrustedServer(str(error)) from None
    if not trusted:
        raise UntrustedServer(f"the server's certificate is not vouched for by any in {trusted_dir}")


async def _application_uri(cert_file: str) -> str:
    """Read the URI in our certificate. A server insists that a client calls itself by that."""
    certificate = await uacrypto.load_certificate(cert_file)
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    uris = names.get_values_for_type(x509.UniformResourceIdentifier)
    if not uris:
        raise ValueError(f"{cert_file} names no application URI")
    return str(uris[0])
