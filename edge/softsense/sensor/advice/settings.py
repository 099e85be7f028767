"""The settings of a sensor's advice."""

import math
from typing import Annotated

from msgspec import Meta

from softsense.errors import InputError
from softsense.settings.record import Record


class AdviceSettings(Record, frozen=True, kw_only=True):
    input: Annotated[str, Meta(description="The tag that was trained with --manipulated.")]
    low: Annotated[float, Meta(description="The lowest dose that may be advised.")]
    high: Annotated[float, Meta(description="The highest.")]
    rate: Annotated[float, Meta(gt=0, description="How far the dose may move in one minute.")]
    confidence: Annotated[float, Meta(ge=0.5, lt=1, description="The chance of staying inside the limit.")] = 0.95

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise InputError(f"the dose would range from {self.low:g} to {self.high:g}; fix low or high")
