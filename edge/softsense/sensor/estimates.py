"""What a sensor gives: values with an interval, a quality and its reasons, and what else was asked of it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import IntEnum
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from softsense.arrays import Bools, Codes, Floats, Ints
from softsense.errors import InputError, choose_from
from softsense.times import format_duration


class Quality(IntEnum):
    GOOD = 0
    UNCERTAIN = 1
    BAD = 2


class Alarm(IntEnum):
    """0 is kept for "unknown", so that an output which was never written does not read as normal."""

    UNKNOWN = 0
    NORMAL = 1
    PRE_ALARM = 2
    ALARM = 3


class AdviceState(IntEnum):
    """0 is kept for "withheld", so that an output which was never written does not read as advice."""

    WITHHELD = 0  # The estimate, or its forecast, is not good.
    ADVISED = 1
    AT_BOUND = 2  # No dose within the bounds is enough, so the advice goes to the bound.
    AT_RATE_LIMIT = 3  # The dose that is needed is further than the rate limit lets it go at once.


QUALITY_WORDS = tuple(quality.name.lower() for quality in Quality)
ALARM_WORDS = tuple(state.name.lower() for state in Alarm)
ADVICE_WORDS = tuple(state.name.lower() for state in AdviceState)


@dataclass(slots=True)
class Forecast:
    """Where each estimate is going. The arrays are (rows, leads), and NaN where the estimate is bad."""

    leads: Ints  # (leads,) in ms, shortest first
    value: Floats
    low: Floats
    high: Floats
    raw: Floats
    is_unfamiliar: Bools  # The inputs on their way are unlike the fitted ones, so that lead is not good.
    effects: Floats | None = None  # (rows, leads, inputs)

    def __getitem__(self, rows: slice) -> "Forecast":
        return _rows_of(self, rows)


@dataclass(slots=True)
class LimitStatus:
    """Each field has one entry a row. A figure that is not known, or does not apply to the limit, is NaN."""

    state: Ints  # an `Alarm` each
    chance: Floats  # that the limit is passed now, or at any lead of the forecast
    average: Floats  # so far
    availability: Floats  # the share of that time, while the plant ran, for which there was a value
    good_share: Floats  # and for which it read good
    projection: Floats  # the average when its period ends; else the judged value when the forecast does
    allowance: Floats  # the level that the time until then may average without passing the limit

    def __getitem__(self, rows: slice) -> "LimitStatus":
        return _rows_of(self, rows)


@dataclass(slots=True)
class Advice:
    """Each field has one entry a row. Doses are in the unit of the manipulated input."""

    state: Ints  # an `AdviceState` each
    dose: Floats  # to set now; NaN where it is withheld
    present: Floats  # the dose as it was measured; NaN where the model could not run

    def __getitem__(self, rows: slice) -> "Advice":
        return _rows_of(self, rows)


# Every file and message gives a limit's state as `alarm`, and then these figures under the same names.
LIMIT_FIGURES = tuple(field.name for field in fields(LimitStatus) if field.name != "state")
ADVICE_COLUMNS = ("advice", "advised_dose", "present_dose")  # what a table calls the fields of `Advice`


@dataclass(slots=True)
class Estimates:
    """Each field has one entry a row, oldest first. The four numbers are NaN exactly where the quality is bad."""

    time: Ints  # ms since 1970 UTC, where the newest row of inputs ends; a forecast is for `time + horizon`
    value: Floats
    low: Floats  # the ends of the 95% interval
    high: Floats
    raw: Floats  # before correction by references
    quality: Codes  # a `Quality` each
    reasons: list[tuple[str, ...]]
    forecast: Forecast | None = None
    limit: LimitStatus | None = None
    advice: Advice | None = None
    effects: Floats | None = None  # (rows, inputs); `raw` is a constant plus their sum
    inputs: tuple[str, ...] = ()  # the tags of those columns

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "Estimates":
        return _rows_of(self, rows)

    def at_lead(self, lead: int) -> "Estimates":
        """Give the forecasts for one lead as estimates. Each keeps the `time` at which it was made."""
        forecast = self.forecast
        if not lead or not len(self):
            return self
        leads = forecast.leads.tolist() if forecast else []
        if forecast is None or lead not in leads:
            raise InputError(
                f"no forecast is {format_duration(lead)} ahead; {choose_from(map(format_duration, leads))}"
            )
        column = leads.index(lead)
        quality = self.quality.copy()
        reasons = list(self.reasons)
        for row in np.flatnonzero(forecast.is_unfamiliar[:, column] & (quality != Quality.BAD)).tolist():
            quality[row] = Quality.UNCERTAIN
            reasons[row] = tuple(dict.fromkeys((*reasons[row], "unfamiliar")))
        return Estimates(
            time=self.time,
            value=forecast.value[:, column],
            low=forecast.low[:, column],
            high=forecast.high[:, column],
            raw=forecast.raw[:, column],
            quality=quality,
            reasons=reasons,
            limit=self.limit,
            advice=self.advice,
            effects=None if forecast.effects is None else forecast.effects[:, column],
            inputs=self.inputs,
        )


_Record = TypeVar("_Record", bound=Any)
_SHARED_FIELDS = ("leads", "inputs")  # All rows share these.


def joined_estimates(blocks: Sequence[_Record]) -> _Record:
    """Join one sensor's `Estimates`, or one of the records in them, from blocks that each have some rows."""
    whole = {}
    for name, first in _by_row(blocks[0]).items():
        parts = [getattr(block, name) for block in blocks]
        if is_dataclass(first):
            whole[name] = joined_estimates(parts)
        else:
            whole[name] = list(chain(*parts)) if isinstance(first, list) else np.concatenate(parts)
    return replace(blocks[0], **whole)


def _rows_of(record: _Record, rows: slice) -> _Record:
    return replace(record, **{name: value[rows] for name, value in _by_row(record).items()})


def _by_row(record: Any) -> dict[str, Any]:
    """Give those of a record's fields that have an entry for each row."""
    given = {field.name: getattr(record, field.name) for field in fields(record) if field.name not in _SHARED_FIELDS}
    return {name: value for name, value in given.items() if value is not None}


NO_ESTIMATES = Estimates(
    time=np.empty(0, np.int64),
    value=np.empty(0),
    low=np.empty(0),
    high=np.empty(0),
    raw=np.empty(0),
    quality=np.empty(0, np.uint8),
    reasons=[],
)
