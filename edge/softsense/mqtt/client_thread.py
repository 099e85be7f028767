"""A thread that keeps one connection to a broker, for ever."""

import logging
import socket
import threading
import time
from contextlib import suppress

from paho.mqtt.client import MQTTMessage

from softsense.backoff import MAX_BACKOFF, backoff
from softsense.mqtt.connection import Connection, Publication
from softsense.mqtt.failures import Failure, FailureKind, classify
from softsense.mqtt.settings import BrokerSettings

log = logging.getLogger(__name__)

GOODBYE_TIME = 2.0  # seconds for the broker to acknowledge the last messages
THREAD_EXIT_TIME = 0.5  # further seconds for the thread to end after that
MAX_WAKE_BYTES = 65_536  # each call of `wake` sends one byte, and one read should clear them all


class Reconnect(Exception):
    """Raised by `send_pending` to end this connection in good order, and start another."""


class ClientThread:
    """Connects to a broker, and connects again after every failure.

    A subclass starts `_thread`, and overrides the hooks from `will` to `on_disconnect`. They all run in the thread.
    """

    def __init__(self, settings: BrokerSettings, client_id: str) -> None:
        # Read these files once now, so that a mistake in them is reported as the config's and not as the link's.
        settings.tls_context()
        settings.password()
        self._broker = settings
        self._client_id = client_id
        self.failure: Failure | None = Failure(FailureKind.OTHER, "not connected yet")  # None while connected
        self._closing = threading.Event()
        # The thread waits in `select`, so it is woken through a socket.
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_reader.setblocking(False)
        self._wake_writer.setblocking(False)
        self._thread = threading.Thread(target=self._run, name=client_id, daemon=True)

    @property
    def problem(self) -> str | None:
        """Why there is no connection, in words for people. It is None while there is one."""
        failure = self.failure
        return failure.text if failure else None

    def will(self) -> Publication | None:
        """Return the message that the broker should publish if the next connection breaks."""
        return None

    def on_connect(self, connection: Connection) -> None:
        """Start using a connection that the broker has just accepted."""

    def send_pending(self, connection: Connection) -> float:
        """Send what is due, and return the seconds until more will be."""
        return float("inf")

    def receive(self, message: MQTTMessage) -> None:
        """Handle a message on a subscribed topic."""

    def before_disconnect(self, connection: Connection) -> None:
        """Send the last messages of a connection that ends in good order."""

    def on_disconnect(self, connection: Connection) -> None:
        """Clean up after every connection, also one that broke or was never accepted."""

    def wake(self) -> None:
        """Have the thread call `send_pending` soon. Any thread may call this."""
        with suppress(OSError):
            self._wake_writer.send(b"!")

    def stop(self) -> None:
        self._closing.set()
        self.wake()
        if self._thread.is_alive():
            self._thread.join(GOODBYE_TIME + THREAD_EXIT_TIME)
        self._wake_writer.close()
        self._wake_reader.close()

    def _run(self) -> None:
        failures = 0
        while not self._closing.is_set():
            connection = Connection(self._broker, self._client_id, self.will(), self.receive)
            began = time.monotonic()
            try:
                connection.open()
                self._report_connected()
                self._serve(connection)
                self._leave(connection)
            except Exception as error:  # whatever it was, this thread must outlive it
                self._report_failure(error)
            connection.close()
            self.on_disconnect(connection)
            # An attempt that lasted longer than any backoff cannot flood the broker, so the next one starts at once.
            short_lived = time.monotonic() - began < MAX_BACKOFF
            failures = failures + 1 if short_lived else 0
            self._closing.wait(backoff(failures))

    def _serve(self, connection: Connection) -> None:
        """Send and receive until the thread is stopped, or the subclass asks for a new connection."""
        self.on_connect(connection)
        with suppress(Reconnect):
            while not self._closing.is_set():
                with suppress(BlockingIOError):
                    self._wake_reader.recv(MAX_WAKE_BYTES)
                with connection.batched():
                    wait = self.send_pending(connection)
                connection.exchange(wait, self._wake_reader)

    def _leave(self, connection: Connection) -> None:
        """Disconnect once the last messages are acknowledged. If they are not, the broker publishes the will."""
        self.before_disconnect(connection)
        connection.exchange_until(lambda: not connection.unacknowledged, GOODBYE_TIME)
        if not connection.unacknowledged:
            connection.disconnect()

    def _report_connected(self) -> None:
        log.info("connected to the broker at %s:%d", *self._broker.address)
        self.failure = None

    def _report_failure(self, error: Exception) -> None:
        """Record the failure, and log it unless that would repeat the last line."""
        failure = Failure(classify(error), str(error) or repr(error))
        if failure != self.failure:
            log.warning("the broker at %s:%d: %s; trying again", *self._broker.address, failure.text)
        self.failure = failure
