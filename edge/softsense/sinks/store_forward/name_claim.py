"""Decides which of two gateways keeps a name that both use on one broker.

Each sends its claim when it connects: in its status, or in its Sparkplug birth. The one that started first answers
with its own claim, and the other withdraws. That one stays away, since a topic must never change plants by itself.
"""

import math
import socket
import time
import uuid
from hashlib import sha256
from pathlib import Path

from softsense.mqtt.client_thread import Withdraw
from softsense.times import SECOND

ANSWER_SECONDS = 0.5  # Estimates wait this long for another gateway's answer, which is a few round trips.
SHOW_SECONDS = 600.0  # The gateway that keeps the name shows the clash this long, as SCADA cannot hear the other.
INSTALLATION_DIGITS = 8
WEAKEST_CLAIM = "z"  # Claims are compared as text, and a real one starts with a digit.

_STARTED = round(time.time() * SECOND)  # A sink that is opened again at a reload keeps its place.


class NameClaim:
    """`name` is the name as the broker's users know it, and `setting` is the key in the config that changes it."""

    def __init__(self, name: str, setting: str, state_dir: Path) -> None:
        self._name = name
        self._setting = setting
        # The network address tells apart two gateways whose cards were copied from one image.
        place = f"{socket.gethostname()} {uuid.getnode()} {state_dir.resolve()}"
        self.installation = sha256(place.encode(errors="replace")).hexdigest()[:INSTALLATION_DIGITS]
        self.text = f"{_STARTED:015d}-{self.installation}"
        self.is_lost = False
        self._contested_at = -math.inf
        self._wait_until = 0.0

    @property
    def problem(self) -> str | None:
        if self.is_lost or time.monotonic() - self._contested_at > SHOW_SECONDS:
            return None
        return (
            f"another gateway is also called {self._name}, and has stopped publishing; give it another {self._setting}"
        )

    def is_own(self, claim: str) -> bool:
        return claim.endswith(self.installation)

    def contest(self, claim: str) -> None:
        """Weigh the claim of another gateway that is alive. An empty one is of a program that cannot yield."""
        if claim < self.text:
            self.is_lost = True
        elif claim != WEAKEST_CLAIM:
            self._contested_at = time.monotonic()

    def await_answer(self) -> None:
        self._wait_until = time.monotonic() + ANSWER_SECONDS

    def seconds_to_wait(self) -> float:
        """Give how long estimates must still wait for an answer."""
        return max(self._wait_until - time.monotonic(), 0.0)

    def withdraw_if_lost(self) -> None:
        if self.is_lost:
            raise Withdraw(
                f"another gateway is online as {self._name}, so this one publishes nothing; "
                f"change {self._setting}, or stop the other and run `softsense reload`"
            )
