"""A thread that keeps one connection to a broker, for ever."""

import logging
import socket
import threading
import time
from contextlib import suppress

from paho.mqtt.client import MQTTMessage

from softsense.backoff import MAX_BACKOFF, backoff
from softsense.mqtt.connection import Connection, Publication
from softsense.mqtt.dialler import Dialler
from softsense.mqtt.failures import Failure, FailureKind, classify
from softsense.mqtt.settings import BrokerSettings

log = logging.getLogger(__name__)

GOODBYE_TIME = 2.0  # seconds for the broker to acknowledge the last messages
THREAD_EXIT_TIME = 0.5  # further seconds for the thread to end after that
MAX_WAKE_BYTES = 65_536  # each call of `wake` sends one byte, and one read should clear them all


class Reconnect(Exception):
    """Raised by `send_pending` to end this connection in good order, and start another."""


class Withdraw(Exception):
    """Raised by `send_pending` to leave for good, with no last message and no will. Its text says why."""


class ClientThread:
    """Connects to a broker, and connects again after every failure.

    A subclass starts `_thread`, and overrides the hooks from `will` to `on_disconnect`. They all run in the thread.
    """

    leaves_with_will = False  # whether an MQTT 5 broker is asked to publish the will even after a clean disconnect

    def __init__(self, settings: BrokerSettings, client_id: str) -> None:
        # Read these files once now, so that a mistake in them is reported as the config's and not as the link's.
        settings.tls_context()
        settings.password()
        self._broker = settings
        self._dialler = Dialler(settings, client_id, self.will, self.receive, self.on_attempt_ended)
        self._connection: Connection | None = None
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

    def refused_subscriptions(self) -> dict[str, str]:
        """Give the broker's reason for each topic that it refuses to send. Any thread may call this."""
        connection = self._connection
        refused = connection.refused_subscriptions if connection else {}
        return {subscription.topic: reason for subscription, reason in refused.items()}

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

    def on_attempt_ended(self, connection: Connection) -> None:
        """Note the end of every connection, also one that was never accepted."""

    def on_disconnect(self) -> None:
        """Clean up after a connection that the broker had accepted, however it ended."""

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
            began = time.monotonic()
            try:
                self._use(self._dialler.connect())
            except Withdraw as reason:
                self.failure = Failure(FailureKind.OTHER, str(reason))
                self._closing.wait()
            except Exception as error:  # whatever it was, this thread must outlive it
                self._report_failure(error)
            # An attempt that lasted longer than any backoff cannot flood the broker, so the next one starts at once.
            short_lived = time.monotonic() - began < MAX_BACKOFF
            failures = failures + 1 if short_lived else 0
            self._closing.wait(backoff(failures))

    def _use(self, connection: Connection) -> None:
        self._connection = connection
        try:
            self._report_connected(connection)
            self._serve(connection)
            self._leave(connection)
        except Withdraw:
            with suppress(OSError):
                connection.disconnect()
            raise
        finally:
            connection.close()
            self._connection = None
            self.on_attempt_ended(connection)
            self.on_disconnect()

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
            connection.disconnect(with_will=self.leaves_with_will)

    def _report_connected(self, connection: Connection) -> None:
        log.info("connected to the broker at %s:%d, by MQTT %s", *self._broker.address, connection.version)
        self.failure = None

    def _report_failure(self, error: Exception) -> None:
        """Record the failure, and log it unless that would repeat the last line."""
        failure = Failure(classify(error), str(error) or repr(error))
        if failure != self.failure:
            log.warning("the broker at %s:%d: %s; trying again", *self._broker.address, failure.text)
        self.failure = failure
