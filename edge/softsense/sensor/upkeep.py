"""What a site may change about a trained sensor: its checks, and how references correct it."""

import math
from collections.abc import Collection
from typing import Annotated, Any

from msgspec import Meta, field
from msgspec.structs import replace

from softsense.errors import InputError, choose_from
from softsense.sensor.expression import condition_tags
from softsense.sensor.spec import Input, Spec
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

    def __post_init__(self) -> None:
        condition_tags(self.running_when)

    def applied(self, spec: Spec, absent: Collection[str] = ()) -> Spec:
        """The spec with the overrides in it, and without those of its guards and spares that are `absent`."""
        for tag in self.inputs.keys() - set(known := [entry.tag for entry in spec.inputs]):
            raise InputError(f"inputs names {tag!r}, which the model does not use; {choose_from(known, tag)}")
        inputs = [own for own in spec.inputs if not ((own.guard or own.spare) and own.tag in absent)]
        kept = [i for i, own in enumerate(spec.relations) if own.tag not in absent or own.tag not in spec.spares]
        unchecked = {tag for tag, own in self.inputs.items() if not own.unusual}
        return replace(
            spec,
            inputs=tuple(_overridden(own, self.inputs.get(own.tag)) for own in inputs),
            relations=tuple(
                replace(
                    own := spec.relations[i],
                    correlations=tuple(own.correlations[j] for j in kept),
                    limit=None if own.tag in unchecked else own.limit,
                )
                for i in kept
            ),
            running_when=spec.running_when if self.running_when is None else self.running_when or None,
        )


def _overridden(entry: Input, overrides: InputOverrides | None) -> Input:
    if overrides is None:
        return entry
    given: dict[str, Any] = {name: getattr(overrides, name) for name in ("low", "high", "spike", "frozen_after")}
    changed = replace(entry, **{name: own for name, own in given.items() if own is not None})
    if not -math.inf < changed.low <= changed.high < math.inf:
        raise InputError(f"{entry.tag!r} would range from {changed.low:g} to {changed.high:g}; mend low or high")
    return changed if (changed.low, changed.high) == (entry.low, entry.high) else replace(changed, limits=None)
