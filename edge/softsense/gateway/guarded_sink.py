"""The wrapper that owns a sink's failures, retries and counters, so that no sink can stop the scan or another sink."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from msgspec.structs import replace

from softsense.arrays import Floats
from softsense.backoff import MAX_BACKOFF, backoff
from softsense.errors import InputError
from softsense.gateway.loss_count import LossCount
from softsense.gateway.system.logging import about
from softsense.sensor.correction.references import ReferenceResult
from softsense.settings.record import Record
from softsense.sinks import MAX_WAITING_FORECASTS, Context, Message, Sink
from softsense.sinks.health import GatewayHealth, SinkHealth
from softsense.sinks.kinds import SINKS

log = logging.getLogger(__name__)

MAX_WAITING = 100_000  # A sink may never open again, so only this many of the newest estimates wait for it.
HAND_OVER_SECONDS = 1.0  # By then a sink has delivered or stored what it was given.


class GuardedSink(Sink):
    """Passes events on to a sink while it works. When it fails, closes it, keeps what it misses, and opens it anew.

    Only the scan loop changes this object. Closing and opening may wait, so a worker thread does them, in turn.
    """

    def __init__(self, kind: str, settings: Record, context: Context) -> None:
        self.kind = kind
        self.settings = settings
        self._context = context
        self._sink: Sink | None = None
        self._failure = "it is not open"  # why there is no sink
        self._failures = 0  # in a row
        self._logged_problem: str | None = None

        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix=f"{kind} opener")
        self._opening: Future[Sink] | None = None
        self._retry_at: float | None = 0.0  # in seconds on `time.monotonic()`; None while a reload has released it

        self._messages: deque[Message] = deque(maxlen=MAX_WAITING)
        self._references: deque[tuple[str, ReferenceResult]] = deque(maxlen=MAX_WAITING)
        self._status: GatewayHealth | None = None
        self._loss_count = LossCount(context.state_dir / f"lost-{kind}.count") if SINKS[kind].keeps_history else None
        self._dropped = self._loss_count.at_start if self._loss_count else 0
        self._saved_losses = self._dropped
        self._handed_over = 0  # the estimates that had waited, and that the sink was given at `_adopted_at`
        self._adopted_at = 0.0
        self._saving: Future[None] | None = None

    # Opening and closing

    def adopt(self, sink: Sink, settings: Record, context: Context) -> None:
        """Put an open sink to work, and give it what has been waiting."""
        self.settings = settings
        self._context = context
        self._sink = sink
        messages = [message for message in self._messages if SINKS[self.kind].keeps_history or context.fits(message)]
        self._messages.clear()
        self._adopted_at = time.monotonic()
        self._handed_over = len(messages)
        if messages and not self._tell(lambda sink: sink.publish(messages)):
            self._dropped += len(messages)  # They may be the cause, and must not make every later sink fail too.
            self._handed_over = 0
        references = list(self._references)
        self._references.clear()
        for sensor, result in references:
            self.on_references(sensor, [result])
        if self._status:
            self.on_status(self._status)

    def note_failure(self, error: Exception) -> None:
        """Close the sink if it is open, and try again after a while."""
        expected = isinstance(error, InputError)
        failure = str(error) if expected else f"it failed unexpectedly: {error!r}"
        if not expected and failure != self._failure:
            log.error("%s failed; it is being opened again", self.kind, exc_info=error, extra=about(self.kind))
        self._failure = failure
        now = time.monotonic()
        if self._sink and now - self._adopted_at > MAX_BACKOFF:  # It has worked since it last failed.
            self._failures = 0
        self._let_go()
        self._retry_at = now + backoff(self._failures)
        self._failures += 1

    def release(self) -> Future[None]:
        """Close the sink, and open none until told. The future is done once its port and its files are free."""
        if self._sink:
            self._failure = "it is being opened again"
        self._retry_at = None
        return self._let_go()

    def resume(self) -> None:
        """Open the sink again as it was, after a reload that released it has been refused."""
        self._retry_at = 0.0

    def close(self) -> None:
        self.release()
        self._handed_over = 0
        self._save_losses()
        self._worker.shutdown()
        if SINKS[self.kind].keeps_history and self._messages:
            log.warning("%s never got the last %d estimates: %s", self.kind, len(self._messages), self._failure)

    def _let_go(self) -> Future[None]:
        closing = self._worker.submit(self._close, self._sink, self._opening)
        self._sink = None
        self._opening = None
        return closing

    def _close(self, sink: Sink | None, opening: Future[Sink] | None) -> None:
        if opening and not opening.exception():
            sink = opening.result()
        try:
            if sink:
                sink.close()
        except Exception:  # It has most likely failed already, and nothing more can be done for it.
            log.exception("%s could not be closed properly", self.kind, extra=about(self.kind))

    def _reopen_if_due(self) -> None:
        opening = self._opening
        if opening is None:
            if self._retry_at is not None and time.monotonic() >= self._retry_at:
                self._opening = self._worker.submit(SINKS[self.kind].open, self.settings, self._context)
        elif opening.done():
            self._opening = None
            try:
                sink = opening.result()
            except Exception as error:
                self.note_failure(error)
            else:
                self.adopt(sink, self.settings, self._context)

    # The events of a sink

    def publish(self, messages: list[Message]) -> None:
        if not self._tell(lambda sink: sink.publish(messages)):
            self._keep(messages)

    def on_references(self, sensor: str, results: list[ReferenceResult]) -> None:
        if not self._tell(lambda sink: sink.on_references(sensor, results)) and SINKS[self.kind].keeps_history:
            self._references.extend((sensor, result) for result in results)

    def on_scan(self, stamp: int, values: Floats) -> None:
        if self._sink is None:
            self._reopen_if_due()
        self._tell(_require_alive)
        self._tell(lambda sink: sink.on_scan(stamp, values))
        self._tell(lambda sink: self._log_problem(sink.health().problem))
        if self._sink is None and self._retry_at:
            self._log_problem(self._failure)
        if self._saving is None or self._saving.done():
            self._save_losses()

    def on_status(self, health: GatewayHealth) -> None:
        self._status = health
        self._tell(lambda sink: sink.on_status(health))

    def can_keep(self, context: Context) -> bool:
        sink = self._sink
        return sink is None or sink.can_keep(context)

    def on_reload(self, context: Context) -> None:
        self._context = context
        if self._opening:  # That sink is being made for the old context.
            self._let_go()
        self._tell(lambda sink: sink.on_reload(context))

    def flush(self) -> Future[None] | None:
        return self._sink.flush() if self._sink else None

    def health(self) -> SinkHealth:
        reports: list[SinkHealth] = []
        self._tell(lambda sink: reports.append(sink.health()))
        if reports:
            (health,) = reports
            return replace(health, dropped=(health.dropped or 0) + self._dropped) if self._dropped else health
        if SINKS[self.kind].keeps_history:
            backlog = len(self._messages)
            return SinkHealth(connected=False, backlog=backlog, dropped=self._dropped, problem=self._failure)
        return SinkHealth(connected=False, problem=self._failure)

    def _tell(self, event: Callable[[Sink], object]) -> bool:
        """Pass an event to the sink, and tell whether there was one that took it."""
        if self._sink is None:
            return False
        try:
            event(self._sink)
        except Exception as error:
            self.note_failure(error)
            return False
        return True

    def _keep(self, messages: list[Message]) -> None:
        if SINKS[self.kind].keeps_history:
            self._dropped += max(len(self._messages) + len(messages) - MAX_WAITING, 0)
            if len(self._messages) >= MAX_WAITING_FORECASTS:
                messages = [message.without_forecast() for message in messages]
            self._messages.extend(messages)
        else:
            newest = {message.sensor: message for message in (*self._messages, *messages)}
            self._messages = deque(newest.values(), MAX_WAITING)

    def _save_losses(self) -> None:
        """The estimates that wait in memory count too, since they would be lost if the gateway stopped now."""
        if time.monotonic() > self._adopted_at + HAND_OVER_SECONDS:
            self._handed_over = 0
        losses = self._dropped + len(self._messages) + self._handed_over
        if self._loss_count and losses != self._saved_losses:
            self._saved_losses = losses
            self._saving = self._worker.submit(self._loss_count.save, losses)

    def _log_problem(self, problem: str | None) -> None:
        if problem == self._logged_problem:
            return
        self._logged_problem = problem
        if problem:
            log.warning("%s: %s", self.kind, problem, extra=about(self.kind))
        else:
            log.info("%s is working", self.kind, extra=about(self.kind))


def _require_alive(sink: Sink) -> None:
    if not sink.is_alive():
        raise InputError("one of its threads has stopped, so it is being opened again")
