"""When to ask a silent device again."""

import time

from softsense.backoff import backoff

# Waiting for a silent unit holds up the other units on its link. So while they answer, its backoff is a multiple
# of the wait that it cost them. The multiple grows by this much with each silence, up to a limit.
BACKOFF_GROWTH = 4
MAX_BACKOFF_PER_WAIT = 32


class SilenceBackoff:
    """Counts how many times in a row a unit has been silent, and says when to ask it again."""

    def __init__(self) -> None:
        self.silences = 0
        self._retry_at = 0.0

    def waiting(self) -> bool:
        return self.silences > 0 and time.monotonic() < self._retry_at

    def record_answer(self) -> None:
        self.silences = 0

    def record_silence(self, began: float, *, holds_up_others: bool) -> None:
        """Start a wait. `began` is when the unanswered try started, in seconds of `time.monotonic`."""
        now = time.monotonic()
        wait = backoff(self.silences)
        if holds_up_others:
            wait = max(wait, (now - began) * min(BACKOFF_GROWTH * self.silences, MAX_BACKOFF_PER_WAIT))
        self._retry_at = now + wait
        self.silences += 1
