"""The demo's limit, and what it says when the pre-alarm comes and when the analyser follows."""

from collections.abc import Iterator

import numpy as np

from softsense.arrays import Floats
from softsense.times import format_duration
from softsense_train.simulator import PERIOD
from softsense_train.tools.demo.services import Payload

LIMIT_QUANTILE = 0.9  # of the history, so that the limit is passed now and then
CALM_ROWS = 170  # before the rise: enough for a slow computer to start the gateway and warm it up
RISE_ROWS = 12  # A rise stays over the limit for this long, so it is no mere noise.


def demo_limit(history: Floats) -> float:
    return float(round(np.quantile(history, LIMIT_QUANTILE)))


def start_before_a_rise(analyser: Floats, limit: float) -> int:
    """Give the first row from which the analyser is calm and then passes the limit. The model has no say in this."""
    pattern = bytes([False] * CALM_ROWS + [True] * RISE_ROWS)
    return max((analyser > limit).tobytes().find(pattern), 0)


class AlarmCommentary:
    """Follows the gateway's alarm beside the (rows,) readings of the analyser, which the gateway does not see."""

    def __init__(self, analyser: Floats, limit: float) -> None:
        self._analyser = analyser
        self._limit = limit
        self._raised_at: int | None = None
        self._has_passed = False  # since the alarm was last normal

    def events(self, row: int, payload: Payload) -> Iterator[str]:
        """Take the next estimate, and say what has changed."""
        state = payload["limit"]["alarm"]
        reading = self._analyser[row]
        if state in ("pre_alarm", "alarm") and self._raised_at is None:
            self._raised_at = row
            name = "Pre-alarm" if state == "pre_alarm" else "Alarm"
            chance = payload["limit"]["chance"]
            yield f">> {name}: a {chance:.0%} chance of passing {self._limit:g}. The analyser reads {reading:.1f}."
        if reading > self._limit and not self._has_passed:
            self._has_passed = True
            if self._raised_at is None or self._raised_at == row:
                yield ">> The analyser passes the limit, with no earlier warning."
            else:
                warning = format_duration((row - self._raised_at) * PERIOD)
                yield f">> The analyser passes the limit only now, {warning} of the plant's time later."
        if state == "normal" and reading <= self._limit:
            if self._raised_at is not None:
                yield ">> The alarm is back to normal."
            self._raised_at = None
            self._has_passed = False
