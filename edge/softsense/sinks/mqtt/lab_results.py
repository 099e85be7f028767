"""Lab results that arrive as MQTT messages, and the answer to each."""

import logging
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

import msgspec

from softsense.errors import InputError
from softsense.sinks import Context
from softsense.times import parse_stamp

log = logging.getLogger(__name__)

MAX_BYTES, MAX_WAITING = 4_096, 1_000


class Result(msgspec.Struct):
    """Other fields, which a laboratory's system may add, are ignored."""

    time: str
    value: float | None = None
    unit: str | None = None
    retract: bool = False


class LabResultHandler:
    def __init__(self, context: Context, wake: Callable[[], None]) -> None:
        self.context, self._wake = context, wake
        self._waiting: deque[tuple[str, str | None, Future[str]]] = deque()

    def receive(self, sensor: str, content: bytes) -> None:
        if len(self._waiting) >= MAX_WAITING:
            log.warning("a lab result for %s was dropped: over %d are waiting", sensor, MAX_WAITING)
            return
        time, answer = None, Future[str]()
        try:
            if len(content) > MAX_BYTES:
                raise InputError(f"it is over {MAX_BYTES:,} bytes")
            result = msgspec.json.decode(content, type=Result)
            time, unit = result.time, self.context.sensors[sensor].spec.output.unit
            if result.retract == (result.value is not None):
                raise InputError('give either a value or "retract": true')
            if unit and result.unit not in (None, unit):
                raise InputError(f"its unit is {result.unit!r}, and the sensor's is {unit!r}")
            answer = self.context.lab(sensor, parse_stamp(time), math.nan if result.value is None else result.value)
        except (msgspec.MsgspecError, InputError, UnicodeError, RecursionError) as error:
            answer.set_exception(InputError(str(error)))
        self._waiting.append((sensor, time, answer))
        answer.add_done_callback(lambda _: self._wake())

    def next_answer(self) -> tuple[str, bytes] | None:
        """The sensor, and what to publish."""
        if not self._waiting or not self._waiting[0][2].done():
            return None
        sensor, time, answer = self._waiting.popleft()
        if error := answer.exception():
            log.warning("a lab result for %s was refused: %s", sensor, error)
        return sensor, msgspec.json.encode({"time": time, "taken": not error, "message": str(error or answer.result())})
