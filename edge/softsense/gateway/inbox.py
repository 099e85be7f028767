"""Other threads reach the scan loop only through its inbox: with readings, with jobs, and with the word to stop."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from softsense.errors import InputError
from softsense.gateway.poller import Reading

T = TypeVar("T")

MAX_WAIT_SECONDS = 1.0  # On Windows, Ctrl-C does not interrupt a wait on the queue.
STOP_CHECK_SECONDS = 0.1  # A loop that has stopped runs no more jobs, so whoever waits for one looks this often.


class Inbox:
    """Only the scan loop may call `receive` and `run_next_job`. The rest is safe in any thread."""

    def __init__(self) -> None:
        self._readings: SimpleQueue[Reading | None] = SimpleQueue()  # None only wakes the loop.
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self.stopping = False

    def deliver(self, reading: Reading) -> None:
        self._readings.put(reading)

    def stop(self) -> None:
        """This is safe in a signal handler too."""
        self.stopping = True
        self._readings.put(None)

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Have the loop run a job between two scans, when it may touch the sensors and the sinks."""
        outcome = Future[T]()
        self._jobs.append((job, outcome))
        self._readings.put(None)
        return outcome

    def run_between_scans(self, job: Callable[[], T]) -> T:
        """Submit a job, and wait for what it gives or raises."""
        outcome = self.submit(job)
        while not outcome.done():
            if self.stopping:
                raise InputError("the gateway is stopping")
            with suppress(TimeoutError):
                outcome.exception(STOP_CHECK_SECONDS)
        return outcome.result()

    @property
    def has_jobs(self) -> bool:
        return bool(self._jobs)

    def run_next_job(self) -> None:
        if not self._jobs:
            return
        job, outcome = self._jobs.popleft()
        try:
            outcome.set_result(job())
        except Exception as error:
            outcome.set_exception(error)

    def receive(self, seconds: float) -> Reading | None:
        """Wait for a reading. This may give None before the time is up, as when a job has come."""
        try:
            return self._readings.get(timeout=min(max(seconds, 0), MAX_WAIT_SECONDS))
        except Empty:
            return None
