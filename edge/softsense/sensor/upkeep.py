"""What a site may change about a trained sensor: its checks, its correction, its forecast, its limit and its advice."""

import math
from collections.abc import Collection
from typing import Annotated, Any, Self

from msgspec import Meta, field
from msgspec.structs import replace

from softsense.errors import InputError, choose_from
from softsense.sensor.advice.settings import AdviceSettings
from softsense.sensor.expression import condition_tags
from softsense.sensor.limit.settings import LimitSettings
from softsense.sensor.spec import Input, Relation, Spec
from softsense.settings.record import Record
from softsense.times import DAY, MINUTE, Duration, Interval

Positive = Annotated[float, Meta(gt=0)]
Condition = Annotated[str, Meta(description="A condition on tags, such as load > 200.")]


class InputOverrides(Record, frozen=True):
    """What is left out stays as it was learned."""

    low: float | None = None
    high: float | None = None
    spike: Annotated[Positive, Meta(description="The longest real step between rows; inf for no check.")] | None = None
    frozen_after: Annotated[Duration, Meta(description="0s for no check.")] | None = None
    unusual: Annotated[bool, Meta(description="Whether to check it against the other tags.")] = True


class CorrectionSettings(Record, frozen=True):
    enabled: Annotated[bool, Meta(description="If not, references are only compared and logged.")] = True
    adapt_weights: Annotated[bool, Meta(description="If not, references move only the level.")] = True
    max_step: Annotated[Positive, Meta(description="What one reference may change.")] | None = None
    max_total: Annotated[Positive, Meta(description="What all of them may.")] | None = None
    drift_limit: Annotated[Positive, Meta(description="A lasting bias beyond this is drift.")] | None = None
    overdue_after: Annotated[Duration, Meta(description="Without a reference; 0s for never.")] | None = None
    max_late: Annotated[Interval, Meta(description="From a sample to its result.")] = Interval(7 * DAY)


class AnalyserSettings(Record, frozen=True):
    tag: str
    delay: Annotated[Duration, Meta(description="How far it trails the target that was trained on.")] = Duration(0)
    valid_when: Condition = ""
    hold_off: Annotated[Duration, Meta(description="Ignored after it was not valid; by default 3 rows.")] | None = None
    longest_calibration: Annotated[Duration, Meta(description="A sudden change is believed after this.")] = Duration(
        30 * MINUTE
    )

    def __post_init__(self) -> None:
        condition_tags(self.valid_when)


class Upkeep(Record, frozen=True, kw_only=True):
    running_when: Condition | None = None
    inputs: dict[str, InputOverrides] = field(default_factory=dict)
    correction: CorrectionSettings = field(default_factory=CorrectionSettings)
    analyser: AnalyserSettings | None = None
    leads: Annotated[tuple[Interval, ...], Meta(description="Of the forecast; by default, up to 30.")] | None = None
    limit: LimitSettings | None = None
    advice: AdviceSettings | None = None
    modes: Annotated[dict[str, dict[str, int]], Meta(description="For a tag of codes, the code of each mode.")] = field(
        default_factory=dict
    )

    def __post_init__(self) -> None:
        condition_tags(self.running_when)
        if self.advice and not self.limit:
            raise InputError("advice needs a limit to keep; add a limit table to the sensor")
        for tag, codes in self.modes.items():
            if len(set(codes.values())) < len(codes):
                raise InputError(f"two modes of {tag!r} have the same code; give each its own")

    def for_now_only(self) -> Self:
        """Give the same settings for a sensor of which only the estimate is read."""
        return replace(self, leads=(), limit=None, advice=None)

    def applied(self, spec: Spec, absent: Collection[str] = ()) -> Spec:
        """Give the spec with the overrides in it, and without those of its guards and spares that are `absent`."""
        known = [entry.tag for entry in spec.inputs]
        for tag in self.inputs:
            if tag not in known:
                raise InputError(f"inputs names {tag!r}, which the model does not use; {choose_from(known, tag)}")
        unwired = {tag for tag in (*spec.guards, *spec.spares) if tag in absent}
        inputs = [_overridden(entry, self.inputs.get(entry.tag)) for entry in spec.inputs if entry.tag not in unwired]
        running_when = spec.running_when
        if self.running_when is not None:
            running_when = self.running_when or None  # An empty condition switches the trained one off.
        named = [*condition_tags(running_when), *condition_tags(self.analyser.valid_when if self.analyser else None)]
        for mode in spec.modes:
            if mode.tag in named:
                raise InputError(
                    f"{mode.tag!r} is a mode; in a condition, put its word in quotes: == '{mode.words[0]}'"
                )
        return replace(spec, inputs=tuple(inputs), relations=self._relations(spec, unwired), running_when=running_when)

    def _relations(self, spec: Spec, unwired: Collection[str]) -> tuple[Relation, ...]:
        """Give the relations among the tags that are wired, without the limit of any whose check is switched off."""
        unchecked = {tag for tag, overrides in self.inputs.items() if not overrides.unusual}
        places = [place for place, relation in enumerate(spec.relations) if relation.tag not in unwired]
        relations = []
        for place in places:
            relation = spec.relations[place]
            correlations = tuple(relation.correlations[other] for other in places)
            limit = None if relation.tag in unchecked else relation.limit
            relations.append(replace(relation, correlations=correlations, limit=limit))
        return tuple(relations)


def _overridden(entry: Input, overrides: InputOverrides | None) -> Input:
    if overrides is None:
        return entry
    given: dict[str, Any] = {name: getattr(overrides, name) for name in ("low", "high", "spike", "frozen_after")}
    changed = replace(entry, **{name: value for name, value in given.items() if value is not None})
    if not -math.inf < changed.low <= changed.high < math.inf:
        raise InputError(f"{entry.tag!r} would range from {changed.low:g} to {changed.high:g}; fix low or high")
    if overrides.spike is not None:  # The engineer knows the longest real step better than the history did.
        changed = replace(changed, longest_steps=None)
    if overrides.frozen_after is not None:
        changed = replace(changed, quiet_ranges=())
    if (changed.low, changed.high) != (entry.low, entry.high):
        return replace(changed, limits=None)  # They were learned around the old range.
    return changed
