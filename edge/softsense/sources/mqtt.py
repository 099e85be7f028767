"""MQTT topics as tags."""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta
from paho.mqtt.client import MQTTMessage

from softsense.arrays import Floats
from softsense.mqtt.client_thread import ClientThread
from softsense.mqtt.connection import Connection, Subscription
from softsense.mqtt.json_tags import QualityCode, Reading, decode, read_field
from softsense.mqtt.settings import BrokerSettings
from softsense.settings.network import Topic
from softsense.sources import DeviceIdentity, Doubt, Source, TagSettings
from softsense.sources.faults import Fault, FaultKind
from softsense.times import SECOND, Interval, format_duration

DEFAULT_MAX_AGE = Interval(10 * SECOND)

_NO_NUMBER = Fault(FaultKind.NO_NUMBER_IN_MESSAGE, "the message holds no good number there", of_link=False)
_BAD_QUALITY = Fault(FaultKind.BAD_QUALITY, "its publisher says that it has no good value", of_link=False)
_NO_VALUE = Fault(FaultKind.BAD_QUALITY, "the message holds a code from no_value", of_link=False)


class Settings(BrokerSettings, frozen=True, kw_only=True):
    protocol: str

    @property
    def identity(self) -> DeviceIdentity:
        return DeviceIdentity(host=self.host, port=self.port)


class Tag(TagSettings, frozen=True):
    """A number that is published on a topic, alone or inside a JSON object."""

    topic: Topic
    field: Annotated[str, Meta(description="Where the number is in a JSON object, such as data.flow.")] = ""
    max_age: Annotated[Interval, Meta(description="How long a message counts as the tag's value.")] = DEFAULT_MAX_AGE
    scale: float = 1.0
    offset: float = 0.0
    quality_field: Annotated[
        str | bool, Meta(description="Where its quality is, if not at a usual key such as q; false to heed none.")
    ] = True
    good_quality: Annotated[tuple[QualityCode, ...], Meta(description="The codes for good, if not the usual.")] = ()
    no_value: Annotated[tuple[float, ...], Meta(description="The raw numbers that stand for no value.")] = ()

    def __post_init__(self) -> None:
        self.check_scaling(self.scale, self.offset)

    @property
    def origins(self) -> list[Hashable]:
        return [(self.source, self.topic, self.field)]

    @property
    def max_wait(self) -> int:
        return self.max_age


class _Heard(NamedTuple):
    """What is known of a tag. Its times are seconds of `time.monotonic`."""

    value: float | Fault = _NO_NUMBER
    expires: float = 0.0
    bad_until: float = 0.0  # A publisher that sends only changes does not repeat a bad quality with each number.
    says_good: bool = False  # Such a publisher has been heard to name a good quality, so it will name the next too.
    doubt: Doubt | None = None
    doubt_until: float = 0.0  # It lasts as a bad quality does.

    def updated(self, tag: Tag, reading: Reading, now: float) -> "_Heard":
        """Add what a message says. What it leaves out stays as it was, until that is too old."""
        expires = now + tag.max_age / SECOND
        lasts_until = math.inf if self.says_good else expires
        if reading.verdict == "bad":
            return self._replace(value=_BAD_QUALITY, expires=expires, bad_until=lasts_until)
        heard = self
        if reading.verdict == "good":
            heard = self._replace(bad_until=0.0, says_good=True, doubt=None)
        elif reading.verdict is not None:
            heard = self._replace(bad_until=0.0, doubt=reading.verdict, doubt_until=lasts_until)
        elif reading.number is not None and now >= self.doubt_until:
            heard = self._replace(doubt=None)
        if reading.number is None:
            return heard if now < self.expires else heard._replace(value=_NO_NUMBER, expires=expires)
        value = _BAD_QUALITY if now < heard.bad_until else _scaled(tag, reading.number)
        return heard._replace(value=value, expires=expires)


def _scaled(tag: Tag, number: float) -> float | Fault:
    if number in tag.no_value:
        return _NO_VALUE
    value = number * tag.scale + tag.offset
    return value if math.isfinite(value) else _NO_NUMBER


class MqttSource(ClientThread, Source):
    """Keeps each tag's newest message until it is too old. All the tags are one group.

    Messages arrive in the client's thread, which the first `read` starts.
    """

    def __init__(self, settings: Settings, tags: Mapping[str, Tag]) -> None:
        super().__init__(settings, f"softsense-{uuid.uuid4().hex[:12]}")
        self.groups = [list(tags)] if tags else []
        self._tags = tags
        self._names_by_topic = defaultdict(list)
        for name, tag in tags.items():
            self._names_by_topic[tag.topic].append(name)
        self._newest: dict[str, _Heard] = {}

    def read(self) -> Iterator[tuple[int, Floats]]:
        if not self._tags:
            return
        if self._thread.ident is None:
            self._thread.start()
        now = time.monotonic()
        values = np.full(len(self._tags), np.nan)
        faults = {}
        doubts = {}
        refused = self.refused_subscriptions()
        for i, (name, tag) in enumerate(self._tags.items()):
            heard = self._newest.get(name)
            if heard is None or now >= heard.expires:
                faults[name] = self._why_silent(tag, refused.get(tag.topic))
            elif isinstance(heard.value, Fault):
                faults[name] = heard.value
            else:
                values[i] = heard.value
                if heard.doubt:
                    doubts[name] = heard.doubt
        self._faults = faults
        self._doubts = doubts
        yield 0, values

    def describe(self) -> list[str]:
        return [f"{len(self._names_by_topic)} topics"]

    def close(self) -> None:
        self.stop()

    def on_connect(self, connection: Connection) -> None:
        connection.subscribe([Subscription(topic) for topic in self._names_by_topic])

    def receive(self, message: MQTTMessage) -> None:
        if message.retain:  # nothing says how old a retained message is
            return
        content = decode(bytes(message.payload))
        now = time.monotonic()
        for name in self._names_by_topic.get(message.topic, ()):
            tag = self._tags[name]
            reading = read_field(content, tag.field, tag.quality_field, tag.good_quality)
            self._newest[name] = self._newest.get(name, _Heard()).updated(tag, reading, now)

    def on_disconnect(self) -> None:
        self._newest = {}

    def _why_silent(self, tag: Tag, refusal: str | None) -> Fault:
        """`refusal` is the broker's reason, if it refuses to send the tag's topic."""
        problem = self.problem
        if problem:
            return Fault(FaultKind.BROKER_FAILED, problem, of_link=True)
        if refusal:
            text = f"the broker refuses a subscription to {tag.topic} ({refusal})"
            return Fault(FaultKind.SUBSCRIPTION_REFUSED, text, of_link=False)
        return Fault(FaultKind.NO_NEW_MESSAGE, f"nothing new within {format_duration(tag.max_age)}", of_link=False)


open_source = MqttSource
