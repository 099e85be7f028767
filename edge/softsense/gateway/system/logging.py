"""The gateway's log: it never holds up a scan, and a flapping fault cannot fill the disk."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener
from queue import Full, Queue

MAX_A_MINUTE = 20  # of one kind of line
MAX_WAITING = 1_000


class LimitedHandler(QueueHandler):
    def __init__(self, queue: "Queue[logging.LogRecord]") -> None:
        super().__init__(queue)
        self._counts, self._left_out, self._since = Counter[object](), 0, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() - self._since > 60:
            self._counts, self._since = Counter(), time.monotonic()
        self._counts[record.pathname, record.lineno] += 1
        if self._counts[record.pathname, record.lineno] > MAX_A_MINUTE:
            self._left_out += 1
            return
        record = self.prepare(record)
        record.msg += f" (and {self._left_out} repeated lines were left out)" if self._left_out else ""
        with suppress(Full):
            self.enqueue(record)
            self._left_out = 0


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    queue: Queue[logging.LogRecord] = Queue(MAX_WAITING)
    writer = logging.StreamHandler()
    writer.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.raiseExceptions = False  # a full disk is no reason for more output
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[LimitedHandler(queue)])
    listener = QueueListener(queue, writer)
    listener.start()
    try:
        yield
    finally:
        with suppress(Full):
            listener.stop()
