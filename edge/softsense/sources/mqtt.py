"""MQTT topics as tags."""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta
from paho.mqtt.client import MQTTMessage

from softsense.arrays import Floats
from softsense.mqtt.client_thread import ClientThread
from softsense.mqtt.connection import Connection
from softsense.mqtt.failures import CERTIFICATE_FAILURES
from softsense.mqtt.settings import BrokerSettings
from softsense.settings.network import Topic
from softsense.sources import DeviceIdentity, Source, TagSettings, as_number
from softsense.sources.faults import Fault, FaultKind
from softsense.times import SECOND, Interval, format_duration

MAX_MESSAGE_BYTES = 256 * 1_024  # a larger message is not parsed, so that it cannot use up the gateway's memory
GOOD_QUALITIES = ("good", "192", "true")  # 192 is "good" in classic OPC
DEFAULT_MAX_AGE = Interval(10 * SECOND)

_NO_NUMBER = Fault(FaultKind.NO_NUMBER_IN_MESSAGE, "the message holds no good number there", of_link=False)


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

    def __post_init__(self) -> None:
        self.check_scaling(self.scale, self.offset)

    @property
    def origins(self) -> list[Hashable]:
        return [(self.source, self.topic, self.field)]

    @property
    def max_wait(self) -> int:
        return self.max_age


def number_in(content: bytes, field: str) -> float:
    """Return the number at the dotted path `field` of a JSON message. An empty path means the message itself.

    The result is NaN if there is no number there, or if an object on the way has a `quality` other than good.
    """
    if len(content) > MAX_MESSAGE_BYTES:
        return math.nan
    try:
        item = msgspec.json.decode(content)
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        return math.nan
    keys = field.split(".") if field else []
    for key in keys:
        if not isinstance(item, dict) or str(item.get("quality", "good")).lower() not in GOOD_QUALITIES:
            return math.nan
        item = item.get(key)
    return as_number(item)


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
        self._newest: dict[str, tuple[float, float]] = {}  # each tag's value, and when it expires in monotonic seconds

    def read(self) -> Iterator[tuple[int, Floats]]:
        if not self._tags:
            return
        if self._thread.ident is None:
            self._thread.start()
        now = time.monotonic()
        values = np.full(len(self._tags), np.nan)
        faults = {}
        for i, (name, tag) in enumerate(self._tags.items()):
            value, expires = self._newest.get(name, (math.nan, 0.0))
            if now >= expires:
                faults[name] = self._why_silent(tag)
            elif not math.isfinite(value):
                faults[name] = _NO_NUMBER
            else:
                values[i] = value
        self._faults = faults
        yield 0, values

    def describe(self) -> list[str]:
        return [f"{len(self._names_by_topic)} topics"]

    def close(self) -> None:
        self.stop()

    def on_connect(self, connection: Connection) -> None:
        connection.subscribe(list(self._names_by_topic))

    def receive(self, message: MQTTMessage) -> None:
        if message.retain:  # nothing says how old a retained message is
            return
        for name in self._names_by_topic.get(message.topic, ()):
            tag = self._tags[name]
            value = number_in(bytes(message.payload), tag.field) * tag.scale + tag.offset
            expires = time.monotonic() + tag.max_age / SECOND
            self._newest[name] = (value, expires)

    def on_disconnect(self, connection: Connection) -> None:
        self._newest = {}

    def _why_silent(self, tag: Tag) -> Fault:
        failure = self.failure
        if failure is None:
            return Fault(FaultKind.NO_NEW_MESSAGE, f"nothing new within {format_duration(tag.max_age)}", of_link=False)
        kind = FaultKind.CERTIFICATE if failure.kind in CERTIFICATE_FAILURES else FaultKind.OTHER
        return Fault(kind, failure.text, of_link=True)


open_source = MqttSource
