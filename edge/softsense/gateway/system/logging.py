"""The gateway's log never holds up a scan, and a flapping fault cannot fill the disk with it."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener
from queue import Full, Queue

MAX_LINES_A_MINUTE = 20  # Each place in the code that logs has this allowance, for each thing that it logs about.
MINUTE_SECONDS = 60
MAX_WAITING_LINES = 1_000  # When standard error is blocked, further lines are lost rather than waited for.
MAX_NAMES_LOGGED = 5  # A dead device may fail thousands of tags, and the line must stay readable.


def about(subject: str) -> dict[str, str]:
    """Give the `extra` of a line about one sensor or sink, so that another that flaps cannot use up its allowance."""
    return {"subject": subject}


def shortened(names: Sequence[str]) -> str:
    listed = ", ".join(names[:MAX_NAMES_LOGGED])
    return f"{listed} and {len(names) - MAX_NAMES_LOGGED} more" if len(names) > MAX_NAMES_LOGGED else listed


class LimitedHandler(QueueHandler):
    """Queues lines for another thread to write. It leaves out repeats, and says so in the next line that it passes."""

    def __init__(self, queue: Queue[logging.LogRecord]) -> None:
        super().__init__(queue)
        self._minute_start = time.monotonic()
        self._lines_this_minute = Counter[tuple[str, int, str]]()
        self._left_out = 0

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() - self._minute_start > MINUTE_SECONDS:
            self._minute_start = time.monotonic()
            self._lines_this_minute.clear()
        place = (record.pathname, record.lineno, getattr(record, "subject", ""))
        self._lines_this_minute[place] += 1
        if self._lines_this_minute[place] > MAX_LINES_A_MINUTE:
            self._left_out += 1
            return
        record = self.prepare(record)
        if self._left_out:
            record.msg += f" (and {self._left_out} repeated lines were left out)"
        with suppress(Full):
            self.enqueue(record)
            self._left_out = 0


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Inside this block, the log goes through a `LimitedHandler` to a thread that writes it to standard error."""
    queue: Queue[logging.LogRecord] = Queue(MAX_WAITING_LINES)
    writer = logging.StreamHandler()
    writer.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.raiseExceptions = False  # A full disk is no reason for more output.
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[LimitedHandler(queue)])
    listener = QueueListener(queue, writer)
    listener.start()
    try:
        yield
    finally:
        with suppress(Full):
            listener.stop()
