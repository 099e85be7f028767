"""A thread that keeps one connection to a broker, for ever."""

import logging
import socket
import threading
import time
from contextlib import suppress

from paho.mqtt.client import MQTTMessage

from softsense.backoff import RESTS, backoff
from softsense.mqtt.connection import Connection, Publication
from softsense.mqtt.settings import BrokerSettings

log = logging.getLogger(__name__)

GOODBYE_TIME = 2.0


class Reconnect(Exception):
    """Raised by `work` to end this connection in good order, and start another."""


class ClientThread:
    """A subclass says what to do with the connection. All its hooks run in the thread."""

    def __init__(self, settings: BrokerSettings, client_id: str) -> None:
        settings.tls_context(), settings.password()  # a mistake in these is one of the config, not of the link
        self._broker, self._client_id = settings, client_id
        self.problem: str | None = "not connected yet"
        self._closing = threading.Event()
        self._woken, self._waker = socket.socketpair()
        self._woken.setblocking(False)
        self._waker.setblocking(False)
        self._thread = threading.Thread(target=self._run, name=client_id, daemon=True)

    def will(self) -> Publication | None:
        return None

    def on_connect(self, connection: Connection) -> None: ...

    def send_pending(self, connection: Connection) -> float:
        """Send what is due, and give the seconds until more will be."""
        return float("inf")

    def receive(self, message: MQTTMessage) -> None: ...

    def before_disconnect(self, connection: Connection) -> None: ...

    def on_disconnect(self, connection: Connection) -> None: ...

    def wake(self) -> None:
        with suppress(OSError):
            self._waker.send(b"!")

    def stop(self) -> None:
        self._closing.set()
        self.wake()
        if self._thread.is_alive():
            self._thread.join(GOODBYE_TIME + 0.5)
        self._waker.close()
        self._woken.close()

    def _run(self) -> None:
        failures = 0
        while not self._closing.is_set():
            connection, began = Connection(self._broker, self._client_id, self.will(), self.receive), time.monotonic()
            try:
                connection.open()
                self._report(None)
                self._serve(connection)
            except Exception as error:  # whatever it was, this thread must outlive it
                self._report(str(error) or repr(error))
            connection.close()
            self.on_disconnect(connection)
            failures = failures + 1 if time.monotonic() - began < RESTS[-1] else 0
            self._closing.wait(backoff(failures))

    def _serve(self, connection: Connection) -> None:
        self.on_connect(connection)
        with suppress(Reconnect):
            while not self._closing.is_set():
                with suppress(BlockingIOError):
                    self._woken.recv(65_536)
                with connection.together():
                    wait = self.send_pending(connection)
                connection.exchange(wait, self._woken)
        self.before_disconnect(connection)
        deadline = time.monotonic() + GOODBYE_TIME
        while connection.unacknowledged and (left := deadline - time.monotonic()) > 0:
            connection.exchange(left)
        if not connection.unacknowledged:
            connection.disconnect()

    def _report(self, problem: str | None) -> None:
        if problem is None:
            log.info("connected to the broker at %s:%d", *self._broker.address)
        elif problem != self.problem:
            log.warning("the broker at %s:%d: %s; trying again", *self._broker.address, problem)
        self.problem = problem
