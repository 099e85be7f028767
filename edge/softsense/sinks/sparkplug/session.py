"""A Sparkplug B 3.0 edge node's session. It touches no socket or clock: events and the time go in, publications out."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from softsense.mqtt.connection import Publication
from softsense.sinks import Payload
from softsense.sinks.sparkplug.payload import BOOLEAN, DOUBLE, INT32, INT64, STRING, VALUE_FIELDS, SparkplugPayload
from softsense.times import SECOND

REBIRTH = "Node Control/Rebirth"
# Sparkplug knows bad, good and stale. An uncertain estimate must not pass as good, so it goes as stale.
QUALITY_CODES = {"good": 192, "uncertain": 500, "bad": 0}
MAX_COMMAND_BYTES = 65_536


class HostState(msgspec.Struct):
    online: bool
    timestamp: int


class Session:
    """`units` has every sensor's. Times are ms since 1970."""

    def __init__(self, group: str, node: str, primary_host: str | None, units: Mapping[str, str]) -> None:
        self._group, self._node = group, node
        self._units, self._state_topic = units, f"spBv1.0/STATE/{primary_host}" if primary_host else None
        self.topics = [self._topic_of("NCMD"), *filter(None, [self._state_topic])]
        self._bd_seq = self._seq = self._host_time = 0
        self.born = self.birth_due = self.host_left = False

    def death(self) -> Publication:
        """The will, and what to publish before leaving."""
        payload = SparkplugPayload()
        _add(payload, "bdSeq", INT64, self._bd_seq, None)
        return Publication(self._topic_of("NDEATH"), payload.SerializeToString())

    def subscribed(self) -> None:
        self.birth_due = self.birth_due or self._state_topic is None

    def ended(self) -> None:
        """A connection for which CONNECT was sent is over."""
        self._bd_seq = (self._bd_seq + 1) % 256
        self.born = self.birth_due = self.host_left = False

    def receive(self, topic: str, content: bytes) -> None:
        """Anything but a rebirth request or the primary host's state is ignored."""
        if len(content) > MAX_COMMAND_BYTES:
            return
        try:
            if topic == self._state_topic:
                self._host_says(msgspec.json.decode(content, type=HostState))
            elif topic == self._topic_of("NCMD") and self.born:
                metrics = SparkplugPayload.FromString(content).metrics
                self.birth_due |= any(metric.name == REBIRTH and metric.boolean_value for metric in metrics)
        except (msgspec.MsgspecError, DecodeError, RecursionError, UnicodeError):
            return

    def birth(self, current: Mapping[str, Payload], now: int) -> Publication:
        self.born, self.birth_due, self._seq = True, False, 0
        payload = SparkplugPayload(timestamp=now, seq=0)
        _add(payload, "bdSeq", INT64, self._bd_seq, now)
        _add(payload, REBIRTH, BOOLEAN, False, now)
        for sensor, unit in self._units.items():
            _add_estimate(payload, sensor, current.get(sensor), now, unit)
        return Publication(self._topic_of("NBIRTH"), payload.SerializeToString(), qos=0)

    def data(self, estimates: Iterable[tuple[str, Payload]], now: int, historical: bool = False) -> Publication:
        self._seq = (self._seq + 1) % 256
        payload = SparkplugPayload(timestamp=now, seq=self._seq)
        for sensor, estimate in estimates:
            if sensor in self._units:  # the spool may hold one that has since left the config, and so the birth
                _add_estimate(payload, sensor, estimate, now)
        for metric in payload.metrics if historical else ():
            metric.is_historical = True
        return Publication(self._topic_of("NDATA"), payload.SerializeToString(), qos=0)

    def _host_says(self, state: HostState) -> None:
        if state.timestamp >= self._host_time:
            self._host_time = state.timestamp
            self.host_left |= self.born and not state.online
            self.birth_due = state.online and (self.birth_due or not self.born)

    def _topic_of(self, verb: str) -> str:
        return f"spBv1.0/{self._group}/{verb}/{self._node}"


def _add_estimate(payload: Any, sensor: str, estimate: Payload | None, now: int, unit: str | None = None) -> None:
    quality = estimate.quality if estimate else "bad"
    stamp = round(datetime.fromisoformat(estimate.time).timestamp() * SECOND) if estimate else now
    for name in ("value", "low", "high"):
        metric = _add(payload, f"{sensor}/{name}", DOUBLE, getattr(estimate, name, None), stamp)
        metric.properties.keys.append("Quality")
        metric.properties.values.add(type=INT32, int_value=QUALITY_CODES[quality])
        if unit:
            metric.properties.keys.append("engUnit")
            metric.properties.values.add(type=STRING, string_value=unit)
    _add(payload, f"{sensor}/quality", STRING, quality, stamp)
    _add(payload, f"{sensor}/reasons", STRING, ";".join(estimate.reasons) if estimate else "warming_up", stamp)
    _add(payload, f"{sensor}/seq", INT64, estimate.seq if estimate else None, stamp)


def _add(payload: Any, name: str, kind: int, value: object, stamp: int | None) -> Any:
    """The type goes with data too, though the specification would rather not: common decoders need it."""
    content = {"is_null": True} if value is None else {VALUE_FIELDS[kind]: value}
    return payload.metrics.add(name=name, timestamp=stamp and max(stamp, 0), datatype=kind, **content)
