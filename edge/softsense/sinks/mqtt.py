"""Estimates and health as JSON over MQTT, at QoS 1."""

import logging
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta
from msgspec.json import encode

from softsense.addresses import Host, Port
from softsense.sensor.spec import Record
from softsense.sinks import Message
from softsense.sinks.mqtt_connection import Connection
from softsense.sinks.outbox import Outbox
from softsense.times import SECOND, Interval

log = logging.getLogger(__name__)

RESTS = (0.1, 0.25, 0.5, 1.0, 2.0)  # seconds between tries to connect; the last repeats for ever
GOODBYE_TIME = 2.0
OFFLINE = b'{"online": false}'


class Settings(Record, frozen=True):
    host: Host
    port: Port = 1883
    heartbeat: Annotated[Interval, Meta(description="Repeat the current estimate this often.")] = Interval(30 * SECOND)


class MqttSink:
    def __init__(self, settings: Settings, gateway: str) -> None:
        self._settings, self._gateway = settings, gateway
        self._status_topic = f"softsense/{gateway}/status"
        self._outbox = Outbox()
        self._current: dict[str, tuple[float, Message]] = {}  # when each is to be repeated, soonest first
        self._status: Mapping[str, Any] = {"online": True}
        self._problem: str | None = "not connected yet"
        self._closing = threading.Event()
        self._woken, self._waker = socket.socketpair()
        self._woken.setblocking(False)
        self._waker.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)
        self._thread.start()

    def publish(self, messages: list[Message]) -> None:
        self._outbox.put(messages)
        self._wake()

    def announce(self, status: Mapping[str, Any]) -> None:
        self._status = status
        self._wake()

    def health(self) -> Mapping[str, Any]:
        return {"connected": self._problem is None, "dropped": self._outbox.dropped}

    def close(self) -> None:
        self._closing.set()
        self._wake()
        self._thread.join(GOODBYE_TIME + 0.5)
        self._waker.close()
        self._woken.close()

    def _wake(self) -> None:
        with suppress(BlockingIOError):
            self._waker.send(b"!")

    def _run(self) -> None:
        failures = 0
        while not self._closing.is_set():
            connection = Connection(f"softsense-{self._gateway}", self._status_topic, OFFLINE)
            began = time.monotonic()
            try:
                connection.open(self._settings.host, self._settings.port)
                self._report(None)
                self._serve(connection)
                self._say_goodbye(connection)
            except Exception as error:  # whatever it was, this thread must outlive it
                self._report(str(error) or repr(error))
            connection.close()
            self._outbox.keep_current([message for _, message in connection.unacknowledged.values() if message])
            failures = failures + 1 if time.monotonic() - began < RESTS[-1] else 0
            self._closing.wait(RESTS[min(failures, len(RESTS) - 1)])

    def _serve(self, connection: Connection) -> None:
        self._outbox.keep_current()
        announced = None
        while not self._closing.is_set():
            with suppress(BlockingIOError):
                self._woken.recv(65_536)
            if announced is not self._status:
                announced = self._status
                connection.send(self._status_topic, encode(announced), retain=True)
            self._send_waiting(connection)
            connection.exchange(self._repeat_current(connection), self._woken)

    def _send_waiting(self, connection: Connection) -> None:
        while connection.has_room and (message := self._outbox.take()):
            self._send(connection, message, repeat=False)

    def _repeat_current(self, connection: Connection) -> float:
        """Send the heartbeats that are due; give the seconds until the next."""
        while self._current and connection.has_room:
            due, message = next(iter(self._current.values()))
            if (now := time.monotonic()) < due:
                return due - now
            del self._current[message.sensor]
            if now < message.expires:
                self._send(connection, message, repeat=True)
        return self._settings.heartbeat / SECOND

    def _send(self, connection: Connection, message: Message, repeat: bool) -> None:
        self._current.pop(message.sensor, None)
        self._current[message.sensor] = (time.monotonic() + self._settings.heartbeat / SECOND, message)
        topic = f"softsense/{self._gateway}/sensors/{message.sensor}"
        connection.send(topic, encode(message.payload), message=None if repeat else message)

    def _say_goodbye(self, connection: Connection) -> None:
        deadline = time.monotonic() + GOODBYE_TIME
        self._send_waiting(connection)
        connection.send(self._status_topic, OFFLINE, retain=True)
        while connection.unacknowledged and (left := deadline - time.monotonic()) > 0:
            connection.exchange(left)
            self._send_waiting(connection)
        if not connection.unacknowledged:
            connection.disconnect()

    def _report(self, problem: str | None) -> None:
        where = f"{self._settings.host}:{self._settings.port}"
        if problem is None:
            log.info("connected to the broker at %s", where)
        elif problem != self._problem:
            log.warning("the broker at %s: %s; trying again", where, problem)
        self._problem = problem


open_sink = MqttSink
