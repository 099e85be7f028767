"""The session of a Sparkplug B 3.0 edge node.

It touches no socket or clock. Events and the time go in, and publications come out. Times are ms since 1970 UTC.
"""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from softsense.mqtt.connection import Publication
from softsense.sensor.estimates import LIMIT_FIGURES
from softsense.settings.limits import MAX_MESSAGE_BYTES
from softsense.sinks import ForecastPoint, Offer, Payload
from softsense.sinks.sparkplug.payload import BOOLEAN, DOUBLE, INT32, INT64, STRING, VALUE_FIELDS, SparkplugPayload
from softsense.times import SECOND, format_duration

REBIRTH = "Node Control/Rebirth"
# Sparkplug knows bad, good and stale. An uncertain estimate must not pass as good, so it goes as stale.
QUALITY_CODES = {"good": 192, "uncertain": 500, "bad": 0}
SHARES = ("chance", "availability", "good_share")  # These figures of a limit have no unit.
SEQUENCE_LENGTH = 256  # The specification has both `seq` and `bdSeq` count from 0 to 255, and then start again.


class TooLarge(Exception):
    """These estimates do not fit in one message, but fewer might."""


class HostState(msgspec.Struct):
    """What a primary host publishes on its STATE topic."""

    online: bool
    timestamp: int


class Session:
    """`units` has the unit of every sensor. With a `primary_host`, the node is born only while that host is online."""

    def __init__(
        self,
        group: str,
        node: str,
        primary_host: str | None,
        units: Mapping[str, str],
        offers: Mapping[str, Offer] | None = None,
    ) -> None:
        self._group = group
        self._node = node
        self._units = units
        self._offers = offers or {}
        self.command_topic = self._topic_of("NCMD")
        self.state_topic = f"spBv1.0/STATE/{primary_host}" if primary_host else None
        self.birth_topic = self._topic_of("NBIRTH")
        self.death_topic = self._topic_of("NDEATH")
        self.data_topic = self._topic_of("NDATA")
        self._bd_seq = 0  # This numbers the connections, so that a host can match a death to its birth.
        self._seq = 0  # This numbers the messages since the last birth.
        self._newest_host_time = 0
        self.born = False  # A birth has been sent on this connection.
        self.birth_due = False
        self.host_left = False  # The primary host has gone since the birth, so this connection must end.

    def death(self) -> Publication:
        """Give the will, which is also what to publish before leaving."""
        payload = SparkplugPayload()
        _add_metric(payload, "bdSeq", INT64, self._bd_seq, stamp=None)
        return Publication(self.death_topic, payload.SerializeToString())

    def on_subscribed(self) -> None:
        if self.state_topic is None:
            self.birth_due = True

    def end(self) -> None:
        """Note that a connection for which CONNECT was sent is over."""
        self._bd_seq = (self._bd_seq + 1) % SEQUENCE_LENGTH
        self.born = False
        self.birth_due = False
        self.host_left = False

    def receive(self, topic: str, content: bytes, *, retained: bool = False) -> None:
        """Heed a new rebirth request, the primary host's state, or a late will. Anything else is ignored."""
        if len(content) > MAX_MESSAGE_BYTES:
            return
        try:
            if topic == self.state_topic:
                self._on_host_state(msgspec.json.decode(content, type=HostState))
            elif self.born and not retained:
                is_late_will = topic == self.death_topic  # The host may now take this node for dead.
                if is_late_will or (topic == self.command_topic and _asks_for_rebirth(content)):
                    self.birth_due = True
        except (msgspec.MsgspecError, DecodeError, RecursionError, UnicodeError):
            return

    def birth(self, current: Mapping[str, Payload], now: int, claim: str | None = None) -> Publication:
        """Start a new life, and give its NBIRTH. A sensor that has no `current` estimate is born as warming up.

        The `claim` tells this node from another of the same name.
        """
        self.born = True
        self.birth_due = False
        self._seq = 0
        payload = SparkplugPayload(timestamp=now, seq=self._seq, uuid=claim)
        _add_metric(payload, "bdSeq", INT64, self._bd_seq, now)
        _add_metric(payload, REBIRTH, BOOLEAN, value=False, stamp=now)
        for sensor, unit in self._units.items():
            _add_estimate(payload, sensor, current.get(sensor), self._offers.get(sensor), now, unit)
        _sort_by_time(payload)
        return Publication(self.birth_topic, payload.SerializeToString(), qos=0)

    def next_data(
        self,
        estimates: Sequence[tuple[str, Payload]],
        now: int,
        *,
        historical: bool = False,
        max_bytes: float = math.inf,
    ) -> Publication:
        """Number and give the next NDATA. Each estimate comes with its sensor's name.

        If several estimates make a packet of over `max_bytes`, raise `TooLarge` and use up no number.
        """
        payload = SparkplugPayload(timestamp=now, seq=(self._seq + 1) % SEQUENCE_LENGTH)
        for sensor, estimate in sorted(estimates, key=lambda named: named[1].time):
            if sensor in self._units:  # The specification allows no metric that was not in the birth.
                _add_estimate(payload, sensor, estimate, self._offers.get(sensor), now)
        if historical:
            for metric in payload.metrics:
                metric.is_historical = True
        if not payload.metrics:  # A host may stumble over an empty message.
            _add_metric(payload, REBIRTH, BOOLEAN, value=False, stamp=now)
        data = Publication(self.data_topic, payload.SerializeToString(), qos=0)
        if data.packet_bytes > max_bytes and len(estimates) > 1:
            raise TooLarge
        self._seq = payload.seq
        return data

    def _on_host_state(self, state: HostState) -> None:
        if state.timestamp < self._newest_host_time:  # This is the late will of one of the host's earlier sessions.
            return
        self._newest_host_time = state.timestamp
        if not state.online:
            self.birth_due = False
            if self.born:
                self.host_left = True
        elif not self.born:
            self.birth_due = True

    def _topic_of(self, message_type: str) -> str:
        return f"spBv1.0/{self._group}/{message_type}/{self._node}"


def claim_in(birth: bytes) -> str | None:
    """Give the claim in an NBIRTH, which is empty if it has none. Give None if this is no Sparkplug payload."""
    try:
        return str(SparkplugPayload.FromString(birth).uuid)
    except (DecodeError, UnicodeError):
        return None


def _sort_by_time(payload: Any) -> None:
    """The specification wants the metrics of a message in the order of their times."""
    payload.metrics.sort(key=lambda metric: metric.timestamp)


def _asks_for_rebirth(command: bytes) -> bool:
    metrics = SparkplugPayload.FromString(command).metrics
    return any(metric.name == REBIRTH and metric.boolean_value for metric in metrics)


def _add_estimate(
    payload: Any, sensor: str, estimate: Payload | None, offer: Offer | None, now: int, unit: str | None = None
) -> None:
    """Add the six metrics of one sensor, and those of its `offer`. Only a birth gives the `unit`."""
    if estimate:
        stamp = round(datetime.fromisoformat(estimate.time).timestamp() * SECOND)
        quality = estimate.quality
        reasons = ";".join(estimate.reasons)
        seq = estimate.seq if estimate.seq >= 0 else None  # A loop test has -1, which some hosts would read as 2**64.
    else:
        stamp = now
        quality = "bad"
        reasons = "warming_up"
        seq = None
    _add_interval(payload, sensor, estimate, stamp, unit)
    _add_metric(payload, f"{sensor}/quality", STRING, quality, stamp)
    _add_metric(payload, f"{sensor}/reasons", STRING, reasons, stamp)
    _add_metric(payload, f"{sensor}/seq", INT64, seq, stamp)
    if offer is None:
        return
    # The birth decides which metrics there are. An estimate from the spool may have had other leads, or no limit.
    for lead in offer.leads:
        point = estimate.forecast_at(lead) if estimate else None
        _add_interval(payload, f"{sensor}/forecast/{format_duration(lead)}", point, stamp, unit)
    if offer.limit:
        _add_limit(payload, f"{sensor}/limit", estimate, stamp, unit)
    if offer.dose_tag:
        _add_advice(payload, f"{sensor}/advice", estimate, stamp, None if unit is None else offer.dose_unit)


def _add_interval(
    payload: Any, folder: str, estimate: Payload | ForecastPoint | None, stamp: int, unit: str | None
) -> None:
    for name in ("value", "low", "high"):
        metric = _add_metric(payload, f"{folder}/{name}", DOUBLE, getattr(estimate, name, None), stamp)
        _add_properties(metric, estimate.quality if estimate else "bad", unit)


def _add_limit(payload: Any, folder: str, estimate: Payload | None, stamp: int, unit: str | None) -> None:
    """A host may hide a metric that is not good. So a raised alarm is always good, and `unknown` never is."""
    alarm = estimate.alarm if estimate else "unknown"
    quality = estimate.quality if estimate else "bad"
    alarm_quality = {"unknown": "bad", "normal": quality}.get(alarm, "good")
    _add_properties(_add_metric(payload, f"{folder}/alarm", STRING, alarm, stamp), alarm_quality, unit=None)
    for name in LIMIT_FIGURES:
        figure = getattr(estimate.limit, name) if estimate and estimate.limit else None
        metric = _add_metric(payload, f"{folder}/{name}", DOUBLE, figure, stamp)
        _add_properties(metric, "bad" if figure is None else quality, None if name in SHARES else unit)


def _add_advice(payload: Any, folder: str, estimate: Payload | None, stamp: int, unit: str | None) -> None:
    advice = estimate.advice if estimate and estimate.advice else None
    _add_metric(payload, f"{folder}/state", STRING, advice.state if advice else "withheld", stamp)
    dose = advice.dose if advice else None
    _add_properties(
        _add_metric(payload, f"{folder}/dose", DOUBLE, dose, stamp), "bad" if dose is None else "good", unit
    )


def _add_properties(metric: Any, quality: str, unit: str | None) -> None:
    metric.properties.keys.append("Quality")
    metric.properties.values.add(type=INT32, int_value=QUALITY_CODES[quality])
    if unit:
        metric.properties.keys.append("engUnit")
        metric.properties.values.add(type=STRING, string_value=unit)


def _add_metric(payload: Any, name: str, datatype: int, value: object, stamp: int | None) -> Any:
    """Add a metric, and give it. The specification advises against a type in NDATA, but common decoders need one."""
    content = {"is_null": True} if value is None else {VALUE_FIELDS[datatype]: value}
    timestamp = None if stamp is None else max(stamp, 0)  # The field is unsigned.
    return payload.metrics.add(name=name, timestamp=timestamp, datatype=datatype, **content)
