"""One name in `[sensors]` has a live model, and may have a shadow that is scored beside it but never published."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import asdict

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import Scan
from softsense.gateway.sensors.running_sensor import RunningSensor
from softsense.sensor.correction.references import ReferenceResult, ReferenceStatus
from softsense.sinks import Message
from softsense.sinks.health import SensorStatus, ShadowStatus
from softsense.sources import NO_DOUBTS, Doubt
from softsense.times import format_stamp

log = logging.getLogger(__name__)

MAX_UNPAIRED_REFERENCES = 100  # Some references are only ever compared by one model, so the oldest are forgotten.


class RootMeanSquare:
    def __init__(self) -> None:
        self.count = 0
        self._sum_of_squares = 0.0

    def add(self, difference: float) -> None:
        self.count += 1
        self._sum_of_squares += difference**2

    @property
    def value(self) -> float | None:
        return math.sqrt(self._sum_of_squares / self.count) if self.count else None


class _Miss(NamedTuple):
    """How one model did on one reference."""

    error: float
    doubted: bool


class ShadowScores:
    """Scores both models on the same references, each by what it had estimated before it knew the reference."""

    def __init__(self) -> None:
        self.difference = RootMeanSquare()  # between the estimates of the two models
        self.live_error = RootMeanSquare()
        self.shadow_error = RootMeanSquare()
        # The models may deal with a reference in different scans. The first one waits here, by time and value.
        self._unpaired: dict[tuple[int, float], _Miss] = {}

    def add_references(self, live_results: list[ReferenceResult], shadow_results: list[ReferenceResult]) -> None:
        for result in live_results:
            self._pair(result, this_model=self.live_error, other_model=self.shadow_error)
        for result in shadow_results:
            self._pair(result, this_model=self.shadow_error, other_model=self.live_error)
        while len(self._unpaired) > MAX_UNPAIRED_REFERENCES:
            oldest = next(iter(self._unpaired))
            del self._unpaired[oldest]

    def _pair(self, result: ReferenceResult, *, this_model: RootMeanSquare, other_model: RootMeanSquare) -> None:
        if math.isnan(result.estimate) or result.status is ReferenceStatus.STUCK:
            return
        reference = result.reference
        key = (reference.time, reference.value)
        miss = _Miss(error=result.estimate - reference.value, doubted=result.status is ReferenceStatus.DOUBTED)
        other_miss = self._unpaired.pop(key, None)
        if other_miss is None:
            self._unpaired[key] = miss
        elif not (miss.doubted and other_miss.doubted):  # A reference that both doubt is taken to be a mistake.
            this_model.add(miss.error)
            other_model.add(other_miss.error)


class SensorWithShadow:
    """Gives the same scans and lab results to both models. Only the live model's output leaves it."""

    def __init__(self, live: RunningSensor, shadow: RunningSensor | None = None) -> None:
        self.name = live.name
        self.live = live
        self.shadow = shadow
        self.running_sensors = [live, shadow] if shadow else [live]
        self._scores = ShadowScores()
        self._analyser_is_stuck = False

    def process(
        self, scan: Scan, values: Floats, take_seq: Callable[[str], int], doubts: Mapping[str, Doubt] = NO_DOUBTS
    ) -> tuple[list[Message], list[ReferenceResult]]:
        """Give the live model's estimates for this scan, and what became of any references."""
        messages = self.live.process(scan, values, take_seq, doubts)
        results = self.live.lab_results.take_results()
        for result in results:
            _log_reference(self.name, result)
            self._log_stuck_analyser(result)
        if self.shadow:
            self._scores.add_references(results, [])
        return messages, results

    def process_shadow(self, scan: Scan, values: Floats, doubts: Mapping[str, Doubt] = NO_DOUBTS) -> None:
        """Run and score any shadow, on a scan that the live model has had."""
        if self.shadow is None:
            return
        live_value = _newest_value(self.live)
        # It must not use up the live numbers.
        for message in self.shadow.process(scan, values, take_seq=lambda _: 0, doubts=doubts):
            if live_value is not None and message.payload.value is not None:
                self._scores.difference.add(message.payload.value - live_value)
        self._scores.add_references([], self.shadow.lab_results.take_results())

    def add_lab_result(self, sample_time: int, value: float) -> str:
        """Give the live model's answer, or raise its refusal.

        On a refusal the shadow is skipped. Its sender is told that the result corrects nothing, and both models must
        be corrected by the same results, or their scores could not be compared.
        """
        answer = self.live.lab_results.add(sample_time, value)
        if self.shadow:
            with suppress(InputError):
                self.shadow.lab_results.add(sample_time, value)
        return answer

    def accept_step(self, tag: str) -> str:
        self._accept(lambda sensor: sensor.accept_step(tag))
        log.info("%s: a person has accepted the step of %s", self.name, tag)
        return f"The step of {tag} is accepted, and no longer makes {self.name} uncertain."

    def accept_lost_state(self) -> str:
        self._accept(RunningSensor.accept_lost_state)
        log.info("%s: a person has accepted that its state was lost", self.name)
        return f"The lost state is accepted, and no longer makes {self.name} uncertain."

    def status(self, problem: str | None) -> SensorStatus:
        return self.live.status(problem, self._shadow_status())

    def _accept(self, accept: Callable[[RunningSensor], None]) -> None:
        accept(self.live)
        if self.shadow:
            with suppress(InputError):  # The shadow need not have the same doubt.
                accept(self.shadow)

    def _log_stuck_analyser(self, result: ReferenceResult) -> None:
        """Log when the analyser sticks and when it moves again, and not each reading between."""
        is_stuck = result.status is ReferenceStatus.STUCK
        was_compared = not math.isnan(result.estimate)
        if not (result.from_analyser and was_compared) or is_stuck == self._analyser_is_stuck:
            return
        self._analyser_is_stuck = is_stuck
        if is_stuck:
            log.warning("%s: the analyser is stuck at %g, and is no reference", self.name, result.reference.value)
        else:
            log.info("%s: the analyser follows the plant again", self.name)

    def _shadow_status(self) -> ShadowStatus | None:
        if self.shadow is None:
            return None
        return ShadowStatus(
            **asdict(self.shadow.health()),
            value=_newest_value(self.shadow),
            rms_difference=self._scores.difference.value,
            references=self._scores.shadow_error.count,
            rmse=self._scores.shadow_error.value,
            live_rmse=self._scores.live_error.value,
        )


def _newest_value(sensor: RunningSensor) -> float | None:
    return sensor.last_payload.value if sensor.last_payload else None


def _log_reference(sensor: str, result: ReferenceResult) -> None:
    """Log every lab result. An analyser gives many readings, so only its doubted ones are logged."""
    if result.from_analyser and result.status is not ReferenceStatus.DOUBTED:
        return
    origin = "analyser reading" if result.from_analyser else "lab result"
    when = format_stamp(result.reference.time)
    if result.status is ReferenceStatus.RETRACTED:
        log.info("%s: %s for %s: retracted", sensor, origin, when)
        return
    value = result.reference.value
    fate = f"{result.status.value}, and far outside the interval" if result.disagrees else result.status.value
    log.info(
        "%s: %s %g for %s, beside the corrected estimate %.4g: %s", sensor, origin, value, when, result.estimate, fate
    )
