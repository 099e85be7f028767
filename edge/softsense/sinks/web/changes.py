"""What a person may change through the page. Each change is logged with the name that came with it."""

import logging
import math
from typing import Annotated

from msgspec import Meta, Struct

from softsense.errors import InputError
from softsense.sinks import Context
from softsense.sinks.web.events import Events
from softsense.text.table import format_cell
from softsense.times import parse_stamp

log = logging.getLogger(__name__)

MAX_NAME_LENGTH = 60  # of a person; it must fit a line of the log


class Change(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    sensor: str
    by: Annotated[str, Meta(pattern=r"\S", max_length=MAX_NAME_LENGTH)]
    password: str

    def words(self) -> str:
        """Say what the person did."""
        raise NotImplementedError

    def request(self) -> tuple[object, ...]:
        """Give the gateway's request that makes the change, with its arguments."""
        raise NotImplementedError


class LabResult(Change, frozen=True, kw_only=True):
    time: str
    value: float

    def words(self) -> str:
        return f"entered the lab result {self.value:.15g} for {self.time}"

    def request(self) -> tuple[object, ...]:
        return "lab", self.sensor, parse_stamp(self.time), self.value


class Retraction(Change, frozen=True, kw_only=True):
    time: str

    def words(self) -> str:
        return f"retracted the lab result for {self.time}"

    def request(self) -> tuple[object, ...]:
        return "lab", self.sensor, parse_stamp(self.time), math.nan


class AcceptedStep(Change, frozen=True, kw_only=True):
    tag: str

    def words(self) -> str:
        return f"accepted the step of {self.tag}"

    def request(self) -> tuple[object, ...]:
        return "accept_step", self.sensor, self.tag


CHANGES: dict[str, type[Change]] = {"/api/lab": LabResult, "/api/retract": Retraction, "/api/accept": AcceptedStep}


def make_change(change: Change, context: Context, events: Events) -> dict[str, object]:
    """Give the gateway's answer, or raise `InputError`. This waits for the scan loop."""
    request = change.request()
    deed = f"{change.by} {change.words()}"
    try:
        answer = context.ask(*request)
    except InputError as error:
        log.warning("web: %s", format_cell(f"{change.sensor}: {deed}, which was refused: {error}"))
        raise
    log.info("web: %s", format_cell(f"{change.sensor}: {deed}"))
    events.add(change.sensor, f"{deed}.")
    return {"message": answer}
