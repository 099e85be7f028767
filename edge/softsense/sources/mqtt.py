"""MQTT topics as tags."""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta
from paho.mqtt.client import MQTTMessage

from softsense.arrays import Floats
from softsense.mqtt.client_thread import ClientThread
from softsense.mqtt.connection import Connection
from softsense.mqtt.settings import BrokerSettings
from softsense.settings.network import Topic
from softsense.sources import Source, TagSettings, as_number
from softsense.times import SECOND, Interval, format_duration

MAX_BYTES = 256 * 1_024


class Settings(BrokerSettings, frozen=True, kw_only=True):
    protocol: str


class Tag(TagSettings, frozen=True):
    topic: Topic
    field: Annotated[str, Meta(description="Where the number is in a JSON object, such as data.flow.")] = ""
    max_age: Annotated[Interval, Meta(description="How long a message counts as the tag's value.")] = Interval(
        10 * SECOND
    )
    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        self.check_scaling(self.scale, self.offset)


def number_in(content: bytes, field: str) -> float:
    """NaN unless the JSON holds a number there, and no object on the way has a `quality` other than good."""
    try:
        found = msgspec.json.decode(content) if len(content) <= MAX_BYTES else None
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        return math.nan
    for key in field.split(".") if field else ():
        if not isinstance(found, dict) or str(found.get("quality", "good")).lower() not in ("good", "192", "true"):
            return math.nan
        found = found.get(key)
    return as_number(found)


class MqttSource(ClientThread, Source):
    def __init__(self, settings: Settings, tags: Mapping[str, Tag]) -> None:
        super().__init__(settings, f"softsense-{uuid.uuid4().hex[:12]}")
        self._tags, self.groups = tags, [list(tags)] if tags else []
        self._by_topic = defaultdict(list)
        for name, tag in tags.items():
            self._by_topic[tag.topic].append(name)
        self._heard: dict[str, tuple[float, float]] = {}  # each tag's value, and when that expires

    def read(self) -> Iterator[tuple[int, Floats]]:
        if not self._tags:
            return
        if self._thread.ident is None:
            self._thread.start()
        now, values, problems = time.monotonic(), np.full(len(self._tags), np.nan), {}
        for i, (name, tag) in enumerate(self._tags.items()):
            value, expires = self._heard.get(name, (math.nan, 0.0))
            if now >= expires:
                problems[name] = self.problem or f"nothing new within {format_duration(tag.max_age)}"
            elif not math.isfinite(value):
                problems[name] = "the message holds no good number there"
            else:
                values[i] = value
        self._problems = problems
        yield 0, values

    def describe(self) -> list[str]:
        return [f"{len(self._by_topic)} topics"]

    def close(self) -> None:
        self.stop()

    def on_connect(self, connection: Connection) -> None:
        connection.subscribe(list(self._by_topic))

    def receive(self, message: MQTTMessage) -> None:
        if not message.retain:  # nothing says how old a retained one is
            for name in self._by_topic.get(message.topic, ()):
                tag = self._tags[name]
                value = number_in(bytes(message.payload), tag.field) * tag.scale + tag.offset
                self._heard[name] = value, time.monotonic() + tag.max_age / SECOND

    def on_disconnect(self, connection: Connection) -> None:
        self._heard = {}


open_source = MqttSource
