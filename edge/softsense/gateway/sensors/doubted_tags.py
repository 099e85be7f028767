"""What a sensor makes of a value that its device calls good, but also forced or limited."""

from collections.abc import Mapping, Sequence

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.sensor.expression import condition_tags
from softsense.sensor.spec import Spec
from softsense.sensor.validation.harmless import harmless_errors
from softsense.sources import Doubt


class DoubtedTags:
    """An input in doubt is still used, and gives a reason while any window holds it. An analyser in doubt is not used.

    `tags` are the columns of a sample. Stamps are on the sensor's clock.
    """

    def __init__(self, spec: Spec, tags: Sequence[str], analyser_tag: str | None) -> None:
        self._reaches = _reaches(spec)
        self._analyser_tag = analyser_tag
        self._tags = tags
        self._ends: dict[str, int] = {}  # by reason, the stamp of the first estimate that is free of it

    def screen(self, stamp: int, sample: Floats, doubts: Mapping[str, Doubt]) -> None:
        """Note the doubts of one (tags,) sample, and blank the analyser's reading in it if that is in doubt."""
        for tag, reach in self._reaches.items():
            if tag in doubts:
                self._ends[f"{doubts[tag]}:{tag}"] = stamp + reach
        if self._analyser_tag is not None and self._analyser_tag in doubts:
            sample[self._tags.index(self._analyser_tag)] = np.nan

    def reasons_at(self, stamp: int) -> tuple[str, ...]:
        if not self._ends:
            return ()
        return tuple(reason for reason, end in self._ends.items() if stamp < end)

    def export_state(self) -> Arrays:
        if not self._ends:
            return {}
        return {"doubts": np.array(list(self._ends)), "doubt_ends": np.array(list(self._ends.values()))}

    def restore_state(self, state: Arrays) -> None:
        if "doubts" in state:
            self._ends = dict(zip(state["doubts"].tolist(), state["doubt_ends"].tolist(), strict=True))


def _reaches(spec: Spec) -> dict[str, int]:
    """Give for each measured tag that can move the estimate how many ms its oldest window reaches back."""
    reaches: dict[str, int] = {}
    inputs = {entry.tag: entry for entry in spec.inputs}
    harmless = dict(zip(inputs, harmless_errors(spec.inputs, spec.output.interval), strict=True))

    def extend(tag: str, reach: int) -> None:
        expression = inputs[tag].expression
        if expression is None:
            wired = spec.wired_as(tag)
            reaches[wired] = max(reaches.get(wired, 0), reach)
        for term in condition_tags(expression):
            extend(term, reach)

    for feature in spec.features:
        entry = inputs[feature.tag]
        can_move_estimate = not 0 < entry.high - entry.low < harmless[entry.tag]
        if can_move_estimate:
            extend(feature.tag, feature.delay + feature.width)
    return reaches
