"""Takes lab results that arrive as MQTT messages, and makes the answer to each."""

import logging
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

import msgspec

from softsense.errors import InputError
from softsense.sinks import Context
from softsense.times import parse_stamp

log = logging.getLogger(__name__)

MAX_RESULT_BYTES = 4_096  # A result is one short line of JSON, so anything longer is not parsed.
MAX_UNANSWERED = 1_000  # A flood of messages must not use up the memory.


class LabMessage(msgspec.Struct):
    """A lab result as it is sent. Other fields, which a laboratory's system may add, are ignored."""

    time: str
    value: float | None = None
    unit: str | None = None
    retract: bool = False


class Answer(NamedTuple):
    sensor: str
    content: bytes  # JSON


class _Unanswered(NamedTuple):
    sensor: str
    time: str | None  # as the sender wrote it; None if the message could not be read
    outcome: Future[str]


class LabResultHandler:
    """Passes results on to the scan loop, and gives their answers in the order in which the results came.

    `wake` is called whenever an answer may be ready.
    """

    def __init__(self, context: Context, wake: Callable[[], None]) -> None:
        self.context = context
        self._wake = wake
        self._unanswered: deque[_Unanswered] = deque()

    def receive(self, sensor: str, content: bytes) -> None:
        if len(self._unanswered) >= MAX_UNANSWERED:
            log.warning("a lab result for %s was dropped: over %d are waiting", sensor, MAX_UNANSWERED)
            return
        time = None
        try:
            message = _decode(content)
            time = message.time
            outcome = self._pass_on(sensor, message)
        except (msgspec.MsgspecError, InputError, UnicodeError, RecursionError) as error:
            outcome = Future[str]()
            outcome.set_exception(InputError(str(error)))
        self._unanswered.append(_Unanswered(sensor, time, outcome))
        outcome.add_done_callback(lambda _: self._wake())

    def take_answer(self) -> Answer | None:
        """Take the answer to the oldest result, if that answer is ready."""
        if not self._unanswered or not self._unanswered[0].outcome.done():
            return None
        sensor, time, outcome = self._unanswered.popleft()
        error = outcome.exception()
        if error:
            log.warning("a lab result for %s was refused: %s", sensor, error)
        text = str(error) if error else outcome.result()
        return Answer(sensor, msgspec.json.encode({"time": time, "taken": not error, "message": text}))

    def _pass_on(self, sensor: str, message: LabMessage) -> Future[str]:
        unit = self.context.sensors[sensor].spec.output.unit
        if message.retract == (message.value is not None):
            raise InputError('give either a value or "retract": true')
        if unit and message.unit not in (None, unit):
            raise InputError(f"its unit is {message.unit!r}, and the sensor's is {unit!r}")
        value = math.nan if message.value is None else message.value
        return self.context.add_lab_result(sensor, parse_stamp(message.time), value)


def _decode(content: bytes) -> LabMessage:
    if len(content) > MAX_RESULT_BYTES:
        raise InputError(f"it is over {MAX_RESULT_BYTES:,} bytes")
    return msgspec.json.decode(content, type=LabMessage)
