"""The newest events, in plain words. They are kept in memory; the gateway's log is the lasting record."""

import time
from collections import deque

from msgspec import Struct

from softsense.sensor.correction.references import ReferenceResult, ReferenceStatus
from softsense.sinks import Payload
from softsense.sinks.health import GatewayHealth
from softsense.text.reasons import in_plain_words
from softsense.text.table import format_cell
from softsense.times import SECOND, format_stamp

MAX_EVENTS = 200  # Nobody scrolls further on a phone.
MAX_REASONS_TOLD = 2  # A dead link gives a reason for every tag.
ALARM_SENTENCES = {
    "unknown": "It is not known whether the limit is kept.",
    "normal": "The value is inside its limit.",
    "pre_alarm": "Pre-alarm: the limit is likely to be passed.",
    "alarm": "Alarm: the limit is passed.",
}


class Event(Struct, frozen=True):
    time: str
    subject: str  # a sensor, a source, an output or the gateway
    text: str


def now_stamp() -> int:
    return round(time.time() * SECOND)


class Events:
    def __init__(self) -> None:
        self._events: deque[Event] = deque(maxlen=MAX_EVENTS)

    def newest_first(self) -> list[Event]:
        return list(self._events)

    def add(self, subject: str, text: str) -> None:
        self._events.appendleft(Event(format_stamp(now_stamp()), subject, text))

    def note_estimate(self, sensor: str, before: Payload | None, now: Payload) -> None:
        if before is None or now.quality != before.quality:
            meanings = [in_plain_words(reason).meaning for reason in now.reasons[:MAX_REASONS_TOLD]]
            self.add(sensor, " ".join([f"The estimate is {now.quality}.", *meanings]))
        if now.alarm != (before.alarm if before else "unknown"):
            self.add(sensor, ALARM_SENTENCES[now.alarm])
        if before and now.model != before.model:
            self.add(sensor, f"Model {now.model} has replaced model {before.model}.")

    def note_lab_result(self, sensor: str, result: ReferenceResult) -> None:
        if result.status is ReferenceStatus.RETRACTED:
            self.add(sensor, "A lab result is retracted.")
        else:
            self.add(sensor, f"The lab result {format_cell(result.reference.value)} is {result.status.value}.")

    def note_health(self, before: GatewayHealth | None, now: GatewayHealth) -> None:
        earlier_problems = link_problems(before) if before else {}
        for link, problem in link_problems(now).items():
            if problem != earlier_problems.get(link):
                self.add(link[1], f"The link has a problem: {problem}." if problem else "The link works again.")


def link_problems(health: GatewayHealth) -> dict[tuple[str, str], str | None]:
    sources = {("source", name): next(iter(source.problems), None) for name, source in health.sources.items()}
    return sources | {("sink", kind): sink.failure for kind, sink in health.sinks.items()}
