"""Finds out whether the broker has really taken each message, and pauses the topics that it refuses.

An MQTT 5 broker answers a message at QoS 1 with a reason code. On MQTT 3.1.1, and at QoS 0, a broker drops what its
access list forbids and says nothing. There the proof is the echo: the gateway subscribes to its own topics.

A client that may write but not read never hears an echo. Until the first echo, a missing one therefore proves nothing.
The gateway then turns to reason codes, and only if the broker has no MQTT 5 does it trust the bare acknowledgement.
"""

import logging
import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from softsense.mqtt.client_thread import Reconnect
from softsense.mqtt.connection import Connection, Publication
from softsense.mqtt.dialler import Dialler

log = logging.getLogger(__name__)

ECHO_TIME = 1.0  # seconds from the acknowledgement to the echo; they share a link, so they come almost together
PAUSE_TIME = 1.0  # seconds between two trials of a refused topic
MAX_TOPICS_NAMED = 3  # in one line of the status
NO_ECHO = "it did not come back"

Settled = Callable[[bool], object]  # It is told whether the broker took the message.


class _Awaited(NamedTuple):
    """A message whose echo has not come."""

    publication: Publication
    then: Settled


class Deliveries:
    """Only the connection's thread may call the methods, except `problem`."""

    def __init__(self, dialler: Dialler) -> None:
        self._dialler = dialler
        self._has_heard_echo = False
        self._cannot_read = False  # An echo was missed on this connection, and none has ever come.
        self._awaited: dict[tuple[str, bytes], _Awaited] = {}  # by topic and payload
        self._echo_deadlines: dict[tuple[str, bytes], float] = {}  # of those that were acknowledged, soonest first
        self._refusals: dict[str, str] = {}  # each paused topic's reason; replaced, because other threads read it
        self._trial_at: dict[str, float] = {}  # when each paused topic may be tried again

    @property
    def problem(self) -> str | None:
        return describe_refusals("messages on", self._refusals)

    @property
    def awaits_echo(self) -> bool:
        return bool(self._awaited)

    def reset(self) -> None:
        """Forget a connection that has ended. Its open messages are never settled, and paused topics stay paused."""
        self._cannot_read = False
        self._awaited.clear()
        self._echo_deadlines.clear()

    def may_send(self, topic: str) -> bool:
        """Tell whether the topic is open, or is paused and due for its next trial."""
        return topic not in self._trial_at or time.monotonic() >= self._trial_at[topic]

    def is_paused(self, topic: str) -> bool:
        return topic in self._trial_at

    def send(self, connection: Connection, publication: Publication, then: Settled, *, echoes: bool = True) -> None:
        """Publish a message, and call `then` once its fate is known. `echoes` says that its topic is subscribed to."""
        topic = publication.topic
        if topic in self._trial_at:
            self._trial_at[topic] = time.monotonic() + PAUSE_TIME
        if self._cannot_read and connection.version == "5":
            publication = publication._replace(qos=1)
        gets_reason_code = connection.version == "5" and publication.qos > 0
        if gets_reason_code or self._cannot_read or not echoes:
            connection.send(publication, partial(self._settle, topic, then))
            return
        key = (topic, publication.payload)
        twin = self._awaited.get(key)
        self._awaited[key] = _Awaited(publication, partial(_tell_both, twin.then, then) if twin else then)
        connection.send(publication, partial(self._on_acknowledged, key))

    def send_and_wait(self, connection: Connection, publication: Publication) -> bool:
        """Publish a message, and handle the traffic until its fate is known. Tell whether the broker took it."""
        outcome: list[bool] = []
        self.send(connection, publication, outcome.append)
        while not outcome:
            connection.exchange(self.seconds_to_check())
            self.check_echoes(connection)
        return outcome[0]

    def on_echo(self, topic: str, payload: bytes) -> None:
        """Take a new message that came on one of the gateway's own topics."""
        self._has_heard_echo = True
        self._cannot_read = False
        self._settle_awaited((topic, payload), refusal=None)

    def check_echoes(self, connection: Connection) -> None:
        """Settle the messages whose echo is overdue. This raises `Reconnect` if it is time to turn to MQTT 5."""
        while self._echo_deadlines:
            key, deadline = next(iter(self._echo_deadlines.items()))
            if time.monotonic() < deadline:
                return
            if self._has_heard_echo:
                self._settle_awaited(key, NO_ECHO)
            else:
                self._do_without_echo(connection, key)

    def seconds_to_check(self) -> float:
        """Give how long the thread may sleep before an echo is overdue, or a paused topic is due for a trial."""
        if not self._echo_deadlines and not self._trial_at:
            return math.inf
        now = time.monotonic()
        trials = [moment for moment in self._trial_at.values() if moment > now]
        return min([next(iter(self._echo_deadlines.values()), math.inf), *trials]) - now

    def _do_without_echo(self, connection: Connection, key: tuple[str, bytes]) -> None:
        if connection.version == "5":
            self._cannot_read = True
            del self._echo_deadlines[key]
            self.send(connection, *self._awaited.pop(key))
            return
        if self._dialler.may_have_version_5:
            self._dialler.prefer_version_5()
            log.info("%s did not come back, so MQTT 5 is tried: it says whether a topic is allowed", key[0])
            raise Reconnect
        if not self._cannot_read:
            log.warning("this user cannot read %s, so a refused estimate would go unnoticed; let it read", key[0])
        self._cannot_read = True
        self._settle_awaited(key, refusal=None)

    def _on_acknowledged(self, key: tuple[str, bytes], refusal: str | None) -> None:
        if refusal:
            self._settle_awaited(key, refusal)
        elif key in self._awaited:
            self._echo_deadlines.setdefault(key, time.monotonic() + ECHO_TIME)

    def _settle_awaited(self, key: tuple[str, bytes], refusal: str | None) -> None:
        self._echo_deadlines.pop(key, None)
        awaited = self._awaited.pop(key, None)
        if awaited:
            self._settle(awaited.publication.topic, awaited.then, refusal)

    def _settle(self, topic: str, then: Settled, refusal: str | None) -> None:
        if refusal and topic not in self._refusals:
            self._refusals = self._refusals | {topic: refusal}
            self._trial_at[topic] = time.monotonic() + PAUSE_TIME
        elif not refusal and topic in self._refusals:
            self._refusals = {other: reason for other, reason in self._refusals.items() if other != topic}
            del self._trial_at[topic]
        then(not refusal)


def describe_refusals(what: str, reasons: dict[str, str]) -> str | None:
    """Name the first few refused topics, each with the broker's reason. Give None if there are none."""
    if not reasons:
        return None
    named = ", ".join(f"{topic} ({reasons[topic]})" for topic in sorted(reasons)[:MAX_TOPICS_NAMED])
    others = f" and {len(reasons) - MAX_TOPICS_NAMED} more" if len(reasons) > MAX_TOPICS_NAMED else ""
    return f"the broker refuses {what} {named}{others}; check its access list and its limits"


def _tell_both(first: Settled, second: Settled, taken: bool) -> None:
    first(taken)
    second(taken)
